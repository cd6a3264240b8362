"""SRT, WebVTT and ASS files, and text streams inside a video, as plain lines."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import av
from av.stream import Disposition

from momentloc import files
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media import sound
from momentloc.media.container import open_video
from momentloc.media.lines import Line

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
TEXT_CODECS = ("subrip", "srt", "ass", "ssa", "webvtt", "mov_text", "text")
MAX_BYTES = 20_000_000
MAX_CUE_CHARACTERS = 2000
TOUCHING_SECONDS = 0.2
KEPT = "\n\u200c\u200d"  # of what does not print: Persian, Indic scripts and emoji need the joiners

TIME = r"(?:(\d+):)?(\d\d?):(\d\d?)(?:[.,:](\d{1,3}))?"
TIMING = re.compile(rf"{TIME} *-+> *{TIME}(?:\s.*)?")
RUBY = re.compile(r"<rt>[^<]*(</rt>)?")
MARKUP = re.compile(r"</?(?:[a-zA-Z]+(?:[. ][^<>]*)?|[\d:.]+)>|\{\\[^{}]*\}")


def choose(tagged: dict[str, str], language: str) -> list[str]:
    """Files by their tags, such as "de.forced", best first: the language, then no tag. Forced ones are partial."""

    def rank(name: str) -> tuple[bool, bool, bool, str]:
        tags = re.split(r"[.\-_]", tagged[name].lower())
        return "forced" in tags, not (language and language in tags), bool(tagged[name]), name

    return sorted(tagged, key=rank)


def read_file(path: Path) -> list[Line]:
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over {MAX_BYTES // 10**6} MB, the limit for subtitles.")
    text = files.read_text(path)
    cues = list(_script_cues(path, text) if "[events]" in text.lower() else _timed_cues(path, text))
    require(cues, f"{path} holds no subtitles that can be read. Save it as SRT, WebVTT or ASS.")
    return _without_repeats(cues)


def has_text_stream(container: av.container.InputContainer) -> bool:
    return bool(_text_streams(container))


def read_stream(path: Path, language: str) -> list[Line]:
    """Of the stream in that language, else the default one. Nothing, if there is none."""
    import pysubs2

    with open_video(path) as (container, _):
        if not (streams := _text_streams(container)):
            return []
        stream = max(
            streams,
            key=lambda s: (
                bool(language) and (s.language or "").startswith(language),
                bool(s.disposition & Disposition.default),
            ),
        )
        origin, cues = sound.origins(path, 0, steady=True)[0], []
        for packet in container.demux(stream):
            if not packet.size or packet.pts is None:
                continue
            start, decoded = float(packet.pts * packet.time_base - origin), list[Any](packet.decode())
            for subtitle in decoded:
                event = pysubs2.SSAEvent(text=subtitle.ass.decode(errors="replace").split(",", 8)[-1])
                cues.append(Line(start, start + float((packet.duration or 0) * packet.time_base), event.plaintext))
    return _without_repeats(cues)


def _text_streams(container: av.container.InputContainer) -> list[av.stream.Stream]:
    readable = [s for s in container.streams.subtitles if s.codec_context and s.codec_context.name in TEXT_CODECS]
    return [stream for stream in readable if not stream.disposition & Disposition.forced]


def _timed_cues(path: Path, text: str) -> Iterator[Line]:
    """SRT and WebVTT. pysubs2 takes a karaoke line for a timing, and a note or a cue's name for speech."""
    if not re.search(r"\S[^\S\n]*\n[^\S\n]*\S", text):  # a blank row after each, from line ends converted twice
        text = text.replace("\n\n", "\n")
    rows = [row.strip() for row in text.split("\n")]
    timings = [number for number, row in enumerate(rows) if "->" in row and re.match(r"\d+:\d", row)]
    for number, following in zip(timings, [*timings[1:], len(rows) + 1], strict=False):
        timing = TIMING.fullmatch(rows[number])
        require(timing, f"{path}, line {number + 1}: cannot read the times '{rows[number][:60]}'. Correct them.")
        assert timing
        body = rows[number + 1 : following]
        names_next = following <= len(rows) and body and (body[-1].isdigit() or (len(body) > 2 and not body[-2]))
        spoken = re.split(r"\n\n+(?:NOTE|STYLE|REGION)\b", "\n".join(body[:-1] if names_next else body))[0]
        plain = html.unescape(MARKUP.sub("", RUBY.sub("", re.sub(r"(?i)<br ?/?>|\\N", "\n", spoken))))
        yield Line(_seconds(timing.groups()[:4]), _seconds(timing.groups()[4:]), plain)


def _seconds(parts: Sequence[str | None]) -> float:
    hours, minutes, seconds, fraction = (part or "0" for part in parts)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _script_cues(path: Path, text: str) -> list[Line]:
    import pysubs2

    try:
        events = pysubs2.SSAFile.from_string(text, "ass" if "v4+" in text.lower() else "ssa")
    except (pysubs2.Pysubs2Error, ValueError, IndexError, KeyError) as error:
        raise MomentlocError(f"Cannot read {path} as ASS subtitles: {first_line(error)}. Correct it.") from error
    return [Line(event.start / 1000, event.end / 1000, event.plaintext) for event in events if event.is_text]


def _without_repeats(cues: Iterable[Line]) -> list[Line]:
    """Rolling captions show each row again above the next, and some grow a row word by word."""
    lines: list[Line] = []
    shown: list[str] = []
    shown_until = float("-inf")
    for cue in sorted(cues, key=lambda cue: cue.start):
        printable = "".join(c if c.isprintable() or c in KEPT else " " for c in cue.text[:MAX_CUE_CHARACTERS])
        rows = [" ".join(row.split()) for row in printable.split("\n") if row.strip()]
        fresh = _fresh_rows(shown, rows) if cue.start <= shown_until + TOUCHING_SECONDS else rows
        if fresh and cue.end > max(cue.start, 0):
            lines.append(Line(max(cue.start, 0), cue.end, " ".join(fresh)))
        shown, shown_until = rows or shown, cue.end
    return lines


def _fresh_rows(shown: Sequence[str], rows: list[str]) -> list[str]:
    for count in range(min(len(shown), len(rows)), 0, -1):
        *same, last = shown[-count:]
        if same == rows[: count - 1] and f"{rows[count - 1]} ".startswith(f"{last} "):
            return list(filter(None, [rows[count - 1][len(last) :].strip(), *rows[count:]]))
    return rows
