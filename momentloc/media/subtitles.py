"""Reads subtitles as plain lines, from SRT, WebVTT and ASS files and from the streams and captions in a video."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

import av
import pysubs2

from momentloc import addresses
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media import closed_captions, languages, subtitle_encodings, subtitle_streams, telemetry
from momentloc.media.container import open_media
from momentloc.media.lines import Line

MAX_BYTES = 20_000_000  # of a subtitle file
MAX_CUE_CHARACTERS = 2000  # A longer cue is cut short.
TOUCHING_SECONDS = 0.2  # A cue that follows another within this time may be repeating its rows.
# Unprintable characters become spaces, except these. Persian, Indic scripts and emoji need the two joiners.
KEPT_UNPRINTABLE = "\n\u200c\u200d"

TIME = r"(?:(\d+):)?(\d\d?):(\d\d?)(?:[.,:](\d{1,3}))?"  # hours, minutes, seconds and a fraction
TIMING = re.compile(rf"{TIME} *-+> *{TIME}(?:\s.*)?")
ADJACENT_ROWS = re.compile(r"\S[^\S\n]*\n[^\S\n]*\S")  # two rows of text with no blank row between them
WEBVTT_BLOCK = re.compile(r"\n\n+(?:NOTE|STYLE|REGION)\b")  # the start of a block that is not speech
LINE_BREAK = re.compile(r"(?i)<br ?/?>|\\N")
RUBY = re.compile(r"<rt>[^<]*(</rt>)?")  # a guide to pronunciation, which repeats the word before it
MARKUP = re.compile(r"</?(?:[a-zA-Z]+(?:[. ][^<>]*)?|[\d:.]+)>|\{\\[^{}]*\}")
OVERRIDES = re.compile(r"(\{[^{}]*\})")  # ASS's markup
DRAWING_SWITCH = re.compile(r"\\p(\d+)")  # After a number above 0, the text is the outline of a shape.
BARE_DRAWING = re.compile(r"m( -?[\d.]+){2} [mnlbs]( [mnlbspc]| -?[\d.]+)+")  # one whose switch a converter dropped


def read_file(path: Path) -> list[Line]:
    """The lines of an SRT, WebVTT or ASS file, by its content and not its suffix. A device's readings give none."""
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over {MAX_BYTES // 10**6} MB, the limit for subtitles.")
    text = subtitle_encodings.read(path)
    is_ass = "[events]" in text.lower()
    cues = iter(_ass_cues(path, text)) if is_ass else _srt_or_webvtt_cues(path, text)
    first = next(cues, None)
    require(first, f"{path} holds no subtitles that can be read. Save it as SRT, WebVTT or ASS.")
    assert first
    return _speech(chain([first], cues))


def has_text_stream(container: av.container.InputContainer) -> bool:
    """Whether `read_stream` is likely to find cues. The container stays where it is, and nothing is decoded."""
    if subtitle_streams.ranked(container, ""):
        return True
    return closed_captions.can_carry(container) and closed_captions.are_carried(addresses.parse(container.name))


def has_stream_in(path: Path, language: str) -> bool:
    """Whether a text stream is tagged with this language."""
    return any(not languages.mismatch(tags, language) for tags in _stream_tags(path, language))


def language_warning(path: Path, language: str) -> str:
    """What to tell someone who asked `read_stream` for a language that the file lacks. Otherwise empty."""
    tags = _stream_tags(path, language)
    if not tags or not languages.is_other(tags[0], language):
        return ""
    return f"No subtitles in {path} are in '{language}', so those in '{languages.named(tags[0])}' are used"


def read_stream(path: Path, language: str) -> list[Line]:
    """The lines of the best text stream that holds speech, or else of the closed captions. Empty if there are none."""
    with open_media(path) as container:
        streams = subtitle_streams.ranked(container, language)
        sources = [subtitle_streams.stream_cues(path, stream.index) for stream in streams]
        if closed_captions.can_carry(container):
            sources.append(subtitle_streams.caption_cues(path))
    for cues in sources:
        if found := _speech(Line(cue.start, cue.end, _plain_ass(cue.text)) for cue in cues):
            return found
    return []


def _stream_tags(path: Path, language: str) -> list[str]:
    with open_media(path) as container:
        return [subtitle_streams.tags(stream) for stream in subtitle_streams.ranked(container, language)]


def _speech(cues: Iterable[Line]) -> list[Line]:
    shortened = (Line(cue.start, cue.end, cue.text[:MAX_CUE_CHARACTERS]) for cue in cues)
    return _without_repeats(telemetry.without_readings(shortened))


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
    text = LINE_BREAK.sub("\n", _without_drawings(text))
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
    shown = [event for event in events if not event.is_comment]
    return [Line(event.start / 1000, event.end / 1000, _plain_ass(event.text)) for event in shown]


def _plain_ass(text: str) -> str:
    return pysubs2.SSAEvent(text=_without_drawings(text)).plaintext


def _without_drawings(text: str) -> str:
    """A cue may draw a shape and then go on with words."""
    kept = []
    is_drawing = False
    for part in OVERRIDES.split(text):
        switches = DRAWING_SWITCH.findall(part)
        if switches and part.startswith("{"):
            is_drawing = bool(switches[-1].strip("0"))
        if not is_drawing:
            kept.append(part)
    return "".join(kept)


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
        character if character.isprintable() or character in KEPT_UNPRINTABLE else " " for character in text
    )
    rows = [" ".join(row.split()) for row in printable.split("\n")]
    return [row for row in rows if row and not BARE_DRAWING.fullmatch(row)]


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
