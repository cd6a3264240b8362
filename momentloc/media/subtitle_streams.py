"""Reads the cues that are inside a file: its text streams, and the closed captions in its picture."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

from momentloc.media import closed_captions, decoder, languages
from momentloc.media.container import is_default, open_media, picture_track
from momentloc.media.lines import Line

CAPTION_CODEC = "cc_dec"
TEXT_CODECS = ("subrip", "srt", "ass", "ssa", "webvtt", "mov_text", "text", CAPTION_CODEC)
ASS_FIELDS_BEFORE_TEXT = 8  # in a cue as FFmpeg decodes it


def ranked(container: InputContainer, language: str) -> list[SubtitleStream]:
    """The text streams, best first: in the language, with no language, then the rest. Forced ones are left out."""
    streams = [
        stream
        for stream in container.streams.subtitles
        if stream.codec_context and stream.codec_context.name in TEXT_CODECS
        if not stream.disposition & Disposition.forced
    ]
    return sorted(streams, key=lambda stream: (languages.mismatch(tags(stream), language), not is_default(stream)))


def tags(stream: SubtitleStream) -> str:
    """A stream's language or, failing that, the first word of its title, which is often the language's name."""
    title_word = stream.metadata.get("title", "").partition(" ")[0]
    is_name = len(title_word) > 3  # Shorter words, such as "No", would pass for codes.
    return languages.named(stream.language or "") or (title_word if is_name else "")


def stream_cues(path: Path, index: int) -> Iterator[Line]:
    """The cues of one stream, with their ASS markup."""
    with open_media(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, SubtitleStream)
        yield from _cues(container, stream, _origin_seconds(path, container))


def caption_cues(path: Path) -> Iterator[Line]:
    """The closed captions of a video's picture, with their ASS markup."""
    if captions := closed_captions.extract(path):
        with av.open(captions, "r", "rcwt") as container:
            yield from _cues(container, container.streams.subtitles[0], Fraction(0))


def _origin_seconds(path: Path, container: InputContainer) -> Fraction:
    """The time on the file's clock that counts as 0: that of its first frame, or else that of the file's start."""
    if picture_track(container) is not None:
        return next(decoder.decode(path, threads=1, on_loss=decoder.ignore_loss)).origin_seconds
    return Fraction(container.start_time or 0, av.time_base) if container.streams.audio else Fraction(0)


def _cues(container: InputContainer, stream: SubtitleStream, origin_seconds: Fraction) -> Iterator[Line]:
    is_captions = stream.codec_context.name == CAPTION_CODEC
    # An error in the file only ends the cues, and one in a cue costs only that cue.
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            try:
                decoded = stream.decode2(packet) if is_captions or packet.size else None
            except av.FFmpegError:
                continue
            if not decoded:
                continue
            if is_captions:  # A caption is built up over many packets, so only the decoder knows its times.
                start = float(Fraction(decoded.pts, av.time_base) - origin_seconds)
                end = start + decoded.end_display_time / 1000
            elif packet.pts is not None:
                start = float(packet.pts * packet.time_base - origin_seconds)
                end = start + float((packet.duration or 0) * packet.time_base)
            else:
                continue
            for subtitle in decoded:
                assert isinstance(subtitle, AssSubtitle)
                fields = subtitle.ass.decode(errors="replace").split(",", ASS_FIELDS_BEFORE_TEXT)
                yield Line(start, end, fields[-1])
