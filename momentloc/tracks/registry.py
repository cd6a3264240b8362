"""The tracks that a store may have, by name. Of two hits that stand equal, the earlier track's comes first."""

from momentloc.tracks.base import Track
from momentloc.tracks.pictures import PictureTrack
from momentloc.tracks.speech import SpeechTrack
from momentloc.tracks.text import TextTrack

TRACKS: dict[str, type[Track]] = {track.name: track for track in (PictureTrack, SpeechTrack, TextTrack)}
