"""Reads subtitles as plain lines, from SRT, WebVTT and ASS files and from text streams inside a video."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import av
import pysubs2
from av.stream import Disposition

from momentloc import files
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media import sound
from momentloc.media.container import is_default, open_video
from momentloc.media.lines import Line

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
TEXT_CODECS = ("subrip", "srt", "ass", "ssa", "webvtt", "mov_text", "text")
MAX_BYTES = 20_000_000  # of a subtitle file
MAX_CUE_CHARACTERS = 2000  # A longer cue is cut short.
TOUCHING_SECONDS = 0.2  # A cue that follows another within this time may be repeating its rows.
# Unprintable characters become spaces, except these. Persian, Indic scripts and emoji need the two joiners.
KEPT_UNPRINTABLE = "\n\u200c\u200d"
ASS_FIELDS_BEFORE_TEXT = 8  # in a cue as FFmpeg decodes it

TIME = r"(?:(\d+):)?(\d\d?):(\d\d?)(?:[.,:](\d{1,3}))?"  # hours, minutes, seconds and a fraction
TIMING = re.compile(rf"{TIME} *-+> *{TIME}(?:\s.*)?")
ADJACENT_ROWS = re.compile(r"\S[^\S\n]*\n[^\S\n]*\S")  # two rows of text with no blank row between them
WEBVTT_BLOCK = re.compile(r"\n\n+(?:NOTE|STYLE|REGION)\b")  # the start of a block that is not speech
LINE_BREAK = re.compile(r"(?i)<br ?/?>|\\N")
RUBY = re.compile(r"<rt>[^<]*(</rt>)?")  # a guide to pronunciation, which repeats the word before it
MARKUP = re.compile(r"</?(?:[a-zA-Z]+(?:[. ][^<>]*)?|[\d:.]+)>|\{\\[^{}]*\}")


def choose(tagged: dict[str, str], language: str) -> list[str]:
    """Order a video's subtitle files, best first. `tagged` maps each file's name to its tags, such as "de.forced".

    Files in the wanted language come first, and then those with no tag. Forced subtitles come last, because they
    cover only a part of what is said.
    """

    def rank(name: str) -> tuple[bool, bool, bool, str]:
        tags = re.split(r"[.\-_]", tagged[name].lower())
        is_forced = "forced" in tags
        is_in_language = bool(language) and language in tags
        has_tags = bool(tagged[name])
        return is_forced, not is_in_language, has_tags, name

    return sorted(tagged, key=rank)


def read_file(path: Path) -> list[Line]:
    """The lines of an SRT, WebVTT or ASS file. Its content decides the format, not its suffix."""
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over {MAX_BYTES // 10**6} MB, the limit for subtitles.")
    text = files.read_text(path)
    is_ass = "[events]" in text.lower()
    cues = _ass_cues(path, text) if is_ass else list(_srt_or_webvtt_cues(path, text))
    require(cues, f"{path} holds no subtitles that can be read. Save it as SRT, WebVTT or ASS.")
    return _without_repeats(cues)


def has_text_stream(container: av.container.InputContainer) -> bool:
    return bool(_text_streams(container))


def read_stream(path: Path, language: str) -> list[Line]:
    """The lines of a video's subtitle stream in that language, or else of its default one. Empty if it has none."""

    def preference(stream: av.stream.Stream) -> tuple[bool, bool]:
        is_in_language = bool(language) and (stream.language or "").startswith(language)
        return is_in_language, is_default(stream)

    with open_video(path) as (container, _):
        streams = _text_streams(container)
        if not streams:
            return []
        stream = max(streams, key=preference)
        origin_seconds = sound.origins(path, until_seconds=0, steady=True)[0]
        cues = []
        for packet in container.demux(stream):
            if not packet.size or packet.pts is None:
                continue
            start = float(packet.pts * packet.time_base - origin_seconds)
            end = start + float((packet.duration or 0) * packet.time_base)
            decoded: list[Any] = list(packet.decode())
            for subtitle in decoded:
                fields = subtitle.ass.decode(errors="replace").split(",", ASS_FIELDS_BEFORE_TEXT)
                event = pysubs2.SSAEvent(text=fields[-1])
                cues.append(Line(start, end, event.plaintext))
    return _without_repeats(cues)


def _text_streams(container: av.container.InputContainer) -> list[av.stream.Stream]:
    streams: list[av.stream.Stream] = []
    for stream in container.streams.subtitles:
        is_text = stream.codec_context and stream.codec_context.name in TEXT_CODECS
        if is_text and not stream.disposition & Disposition.forced:
            streams.append(stream)
    return streams


def _srt_or_webvtt_cues(path: Path, text: str) -> Iterator[Line]:
    """We parse these ourselves: pysubs2 takes a karaoke line for a timing, and a note or a cue's name for speech."""
    if not ADJACENT_ROWS.search(text):  # Line ends that were converted twice leave a blank row after every row.
        text = text.replace("\n\n", "\n")
    rows = [row.strip() for row in text.split("\n")]
    timing_rows = [index for index, row in enumerate(rows) if "->" in row and re.match(r"\d+:\d", row)]
    for index, next_index in zip_longest(timing_rows, timing_rows[1:]):
        timing = TIMING.fullmatch(rows[index])
        require(timing, f"{path}, line {index + 1}: cannot read the times '{rows[index][:60]}'. Correct them.")
        assert timing
        start = _seconds(timing.groups()[:4])
        end = _seconds(timing.groups()[4:])
        body = rows[index + 1 : next_index]
        if next_index is not None and _ends_with_cue_name(body):
            body = body[:-1]
        yield Line(start, end, _spoken_text(body))


def _ends_with_cue_name(body: Sequence[str]) -> bool:
    """Whether the last of the rows between two timings is the next cue's number or name, rather than speech."""
    if not body:
        return False
    follows_blank_row = len(body) > 2 and not body[-2]
    return body[-1].isdigit() or follows_blank_row


def _spoken_text(body: Sequence[str]) -> str:
    """A cue's rows as one text, without markup or the WebVTT blocks that follow it."""
    text = WEBVTT_BLOCK.split("\n".join(body))[0]
    text = LINE_BREAK.sub("\n", text)
    text = RUBY.sub("", text)
    text = MARKUP.sub("", text)
    return html.unescape(text)


def _seconds(parts: Sequence[str | None]) -> float:
    hours, minutes, seconds, fraction = (part or "0" for part in parts)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _ass_cues(path: Path, text: str) -> list[Line]:
    dialect = "ass" if "v4+" in text.lower() else "ssa"
    try:
        events = pysubs2.SSAFile.from_string(text, dialect)
    except (pysubs2.Pysubs2Error, ValueError, IndexError, KeyError) as error:
        raise MomentlocError(f"Cannot read {path} as ASS subtitles: {first_line(error)}. Correct it.") from error
    return [Line(event.start / 1000, event.end / 1000, event.plaintext) for event in events if event.is_text]


def _without_repeats(cues: Iterable[Line]) -> list[Line]:
    """Keep only what each cue adds.

    Rolling captions show each row again above the next one, and some let a row grow word by word.
    """
    lines: list[Line] = []
    shown_rows: list[str] = []
    shown_until = float("-inf")
    for cue in sorted(cues, key=lambda cue: cue.start):
        rows = _clean_rows(cue.text)
        touches_previous = cue.start <= shown_until + TOUCHING_SECONDS
        new_rows = _new_rows(shown_rows, rows) if touches_previous else rows
        start = max(cue.start, 0)
        if new_rows and cue.end > start:
            lines.append(Line(start, cue.end, " ".join(new_rows)))
        if rows:
            shown_rows = rows
        shown_until = cue.end
    return lines


def _clean_rows(text: str) -> list[str]:
    """A cue's rows that are not blank, with single spaces and only printable characters."""
    printable = "".join(
        character if character.isprintable() or character in KEPT_UNPRINTABLE else " "
        for character in text[:MAX_CUE_CHARACTERS]
    )
    return [" ".join(row.split()) for row in printable.split("\n") if row.strip()]


def _new_rows(shown_rows: Sequence[str], rows: list[str]) -> list[str]:
    """`rows` without the longest start that repeats the end of `shown_rows`. The last repeated row may have grown."""
    for overlap in range(min(len(shown_rows), len(rows)), 0, -1):
        *earlier_shown, last_shown = shown_rows[-overlap:]
        *earlier, last = rows[:overlap]
        if earlier == earlier_shown and f"{last} ".startswith(f"{last_shown} "):
            added_words = last[len(last_shown) :].strip()
            later_rows = rows[overlap:]
            return [added_words, *later_rows] if added_words else later_rows
    return rows
