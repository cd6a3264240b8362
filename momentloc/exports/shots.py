"""Moments counted in frames and laid end to end, which is what every format of timeline is written from."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer

from momentloc.kinds import PHOTO, PHOTO_SECONDS, RECORDING, VIDEO
from momentloc.media import decoder, photos, sound_tracks
from momentloc.media.container import open_media, open_video, sound_track
from momentloc.media.frame_grid import EDGE_SECONDS, USUAL_RATES, FrameGrid
from momentloc.media.recordings import Recording
from momentloc.media.timecode import Timebase
from momentloc.moments import Moment

FALLBACK_RATE = Fraction(25)  # A format that needs timecode counts at this rate if timecode cannot express a source's.
NEARLY_EQUAL_RATES = Fraction(1001, 1000)  # as 30 is to 29.97
SIZE_WITHOUT_VIDEO = (1920, 1080)  # of a timeline that holds only recordings and photos


@dataclass(frozen=True)
class Sound:
    """The sound of a video file. An editor numbers the channels from 1, through all of the file's tracks."""

    sample_rate: int
    played_channels: tuple[int, ...]  # those of the tracks that a clip would mix
    channel_count: int
    track_count: int

    @classmethod
    def of(cls, container: InputContainer) -> "Sound | None":
        played = sound_track(container)
        if played is None or not played.channels:
            return None
        tracks = [track for track in container.streams.audio if track.codec_context]
        heard = {container.streams.audio[track.number].index for track in sound_tracks.programmes(container)[0]}
        track_of_channel = [track.index for track in tracks for _ in range(track.channels)]
        return cls(
            sample_rate=played.sample_rate,
            played_channels=tuple(number for number, track in enumerate(track_of_channel, 1) if track in heard),
            channel_count=sum(track.channels for track in tracks),
            track_count=len(tracks),
        )


@dataclass(frozen=True)
class SourceFile:
    """A video, a recording or a photo, as a timeline describes it."""

    path: Path
    timebase: Timebase
    frame_count: int
    width: int  # of the upright picture, in square pixels; 0 for a recording
    height: int
    sound: Sound | None
    uses_fallback_rate: bool
    clock_rate: Fraction | None  # as in `FrameGrid`; None if the video's frames fall between the counted ones
    kind: str = VIDEO

    @classmethod
    def of(cls, path: Path, moments: Sequence[Moment], needs_timecode: bool) -> "SourceFile":
        """Describe the video in which these moments lie."""
        timebase = Timebase.of(path)
        uses_fallback_rate = needs_timecode and timebase.rate not in USUAL_RATES
        if uses_fallback_rate:
            timebase = Timebase(FALLBACK_RATE)
        with open_video(path) as (container, _):
            sound = Sound.of(container)
        first = next(decoder.decode(path, threads=1, on_loss=decoder.ignore_loss))
        seconds = first.header.declared_seconds or 0
        # A header may understate the length, but a moment shows that the video reaches at least its start.
        if any(moment.start >= seconds for moment in moments):
            seconds = max(moment.end for moment in moments)
        return cls(
            path=path,
            timebase=timebase,
            frame_count=max(round(seconds * timebase.rate), 1),
            width=first.geometry.width,
            height=first.geometry.height,
            sound=sound,
            uses_fallback_rate=uses_fallback_rate,
            clock_rate=None if uses_fallback_rate else FrameGrid.of(path).clock_rate,
        )

    @classmethod
    def of_recording(cls, path: Path, timebase: Timebase) -> "SourceFile":
        """It has no frames of its own, so it is counted in those of `timebase`."""
        with open_media(path) as container:
            sound = Sound.of(container)
        return cls(
            path=path,
            timebase=timebase,
            frame_count=max(math.floor(Recording.of(path).duration_seconds * timebase.rate), 1),
            width=0,
            height=0,
            sound=sound,
            uses_fallback_rate=False,
            clock_rate=timebase.rate,
            kind=RECORDING,
        )

    @classmethod
    def of_photo(cls, path: Path, moments: Sequence[Moment], timebase: Timebase) -> "SourceFile":
        """A still can be held for as long as any of its moments asks."""
        width, height = photos.read(path).size
        seconds = max(PHOTO_SECONDS, *(moment.end for moment in moments))
        return cls(
            path=path,
            timebase=timebase,
            frame_count=math.ceil(seconds * timebase.rate),
            width=width,
            height=height,
            sound=None,
            uses_fallback_rate=False,
            clock_rate=timebase.rate,
            kind=PHOTO,
        )

    @property
    def has_picture(self) -> bool:
        return self.kind != RECORDING

    @property
    def name(self) -> str:
        return one_line(self.path.name)

    @property
    def url(self) -> str:
        return self.path.as_uri()


@dataclass(frozen=True)
class Shot:
    """A moment, counted in the frames of its source."""

    source: SourceFile
    first_frame: int  # Counted from the source's first frame, not in its timecode.
    end_frame: int  # Exclusive.
    moment: Moment
    sentence: str

    @classmethod
    def of(cls, moment: Moment, source: SourceFile, sentence: str) -> "Shot":
        """Take the frames that are on show during the moment, and at least one."""
        rate = source.clock_rate or source.timebase.rate
        if source.clock_rate:
            first_frame = math.floor((moment.start + EDGE_SECONDS) * rate)
        else:
            # A counted frame that begins before the moment could show the picture before the chosen one.
            first_frame = math.ceil((moment.start - EDGE_SECONDS) * rate)
        first_frame = min(first_frame, source.frame_count - 1)
        end_frame = min(math.ceil((moment.end - EDGE_SECONDS) * rate), source.frame_count)
        return cls(source, first_frame, max(end_frame, first_frame + 1), moment, one_line(sentence))

    @property
    def frame_count(self) -> int:
        return self.end_frame - self.first_frame

    def notes(self) -> list[str]:
        """What was asked and what was found, as lines for the editor to read."""
        moment = self.moment
        facts = {
            "Sentence": self.sentence,
            "Track": one_line(moment.track),
            "Line": one_line(moment.line or ""),
            "Score": f"{moment.score:.5g}",
            "Confidence": "" if moment.confidence is None else f"{moment.confidence:.5g}",
        }
        return [f"{name}: {value}" for name, value in facts.items() if value]


@dataclass(frozen=True)
class Place:
    """Where a shot lies on a timeline, in the timeline's frames."""

    shot: Shot
    first_frame: int
    end_frame: int  # Exclusive.


@dataclass(frozen=True)
class Timeline:
    """Shots one after another."""

    title: str
    shots: Sequence[Shot]

    @property
    def timebase(self) -> Timebase:
        return shared_timebase(self.sources)

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height, which are the first video's, as in an editor."""
        sizes = ((source.width, source.height) for source in self.sources if source.kind == VIDEO)
        return next(sizes, SIZE_WITHOUT_VIDEO)

    @property
    def sources(self) -> list[SourceFile]:
        return list(dict.fromkeys(shot.source for shot in self.shots))

    @property
    def frame_count(self) -> int:
        return max(place.end_frame for place in self.places())

    def places(self) -> Iterator[Place]:
        rate = self.timebase.rate
        first_frame = 0
        for shot in self.shots:
            stretch = rate / shot.source.timebase.rate
            # Rounding up keeps a slower shot's last frame, but no shot may run past the end of its source.
            wanted_frames = math.ceil(shot.frame_count * stretch)
            if stretch <= NEARLY_EQUAL_RATES:  # a sliver of a frame must not become a whole one
                wanted_frames = round(shot.frame_count * stretch)
            available_frames = math.floor((shot.source.frame_count - shot.first_frame) * stretch)
            end_frame = first_frame + min(wanted_frames, available_frames)
            yield Place(shot, first_frame, end_frame)
            first_frame = end_frame


def shared_timebase(sources: Iterable[SourceFile]) -> Timebase:
    """It starts at zero and has the fastest source's rate, at which no source loses frames."""
    timebases = (source.timebase for source in sources)
    fastest = max(timebases, key=lambda timebase: timebase.rate, default=Timebase(FALLBACK_RATE))
    return Timebase(fastest.rate, "00:00:00;00" if fastest.drops_frames else "00:00:00:00")


def one_line(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return " ".join(printable.split())
