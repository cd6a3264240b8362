"""Sorts a file's sound tracks into programmes, by what the file says of them.

A programme is the tracks that are meant to be heard together, such as a camera's microphones, or a game and its
player's voice. A dub or a commentary is another programme.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.stream import Disposition

from momentloc.media import languages
from momentloc.media.container import is_default

EXTRA_MARKS = Disposition.comment | Disposition.visual_impaired | Disposition.hearing_impaired | Disposition.dub
EXTRA_TITLE = re.compile(r"(?i)comment|kommentar|comentario|descri[pb]|deskription|\bdub(bed)?\b")


@dataclass(frozen=True)
class SoundTrack:
    number: int  # among the file's sound tracks, from 0
    channels: int
    language: str  # its shortest code, or empty if it is not known
    is_default: bool
    is_extra: bool  # a commentary, a description for the blind, or a dub
    is_surround: bool  # a finished mix for several loudspeakers

    @classmethod
    def of(cls, number: int, stream: av.AudioStream) -> "SoundTrack":
        title = " ".join(stream.metadata.get(key, "") for key in ("title", "name", "handler_name"))
        # Recorders put a microphone on each channel, uncompressed, and the layout that they name means nothing.
        is_from_recorder = stream.codec_context.name.startswith(("pcm_s", "pcm_f", "flac"))
        return cls(
            number=number,
            channels=stream.channels,
            language=languages.named(stream.language or ""),
            is_default=is_default(stream),
            is_extra=bool(stream.disposition & EXTRA_MARKS or EXTRA_TITLE.search(title)),
            is_surround=stream.channels > 2 and not is_from_recorder,
        )


Programme = tuple[SoundTrack, ...]


def programmes(container: InputContainer, language: str = "") -> list[Programme]:
    """The best comes first: that in `language`, or else the one that a player would choose."""
    wanted = languages.named(language)

    def rank(track: SoundTrack) -> tuple[bool, bool, bool]:
        is_wanted = bool(wanted) and track.language == wanted
        return not is_wanted, track.is_extra, not track.is_default

    streams = enumerate(container.streams.audio)
    tracks = [SoundTrack.of(number, stream) for number, stream in streams if stream.codec_context]
    found: list[list[SoundTrack]] = []
    for track in sorted(tracks, key=rank):
        programme = next((others for others in found if _belongs(track, others, wanted)), None)
        if programme is None:
            found.append([track])
        else:
            programme.append(track)
    return [tuple(programme) for programme in found]


def _belongs(track: SoundTrack, others: Sequence[SoundTrack], wanted: str) -> bool:
    together = [*others, track]
    if any(member.is_extra or member.is_surround for member in together):
        return False
    if wanted and others[0].language == wanted:
        return track.language == wanted  # An unmarked track may be the original, in another language.
    named = {member.language for member in together} - {""}
    return len(named) <= 1
