"""Writes moments as video clips, tables, subtitles and timelines."""

import csv
import io
import json
import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path

from momentloc import addresses, files, outputs
from momentloc.errors import MomentlocError, require
from momentloc.exports import protection, subtitle_guard
from momentloc.kinds import PHOTO, PHOTO_SECONDS
from momentloc.media import clip_names
from momentloc.moments import Moment

log = logging.getLogger(__name__)

BYTE_ORDER_MARK = "\ufeff"
# SRT has no escapes, so a character that players would take for markup is replaced by its full-width form.
FULL_WIDTH_OFFSET = 0xFEE0
SRT_ESCAPES = {ord(mark): ord(mark) + FULL_WIDTH_OFFSET for mark in "<>{}\\"}
COLUMNS = ("video", "start", "end", "sentence", "score", "confidence", "path", "track", "line")
TIMELINES = (".edl", ".xml", ".fcpxml", ".otio")


def check(path: Path, moments: Sequence[Moment] = ()) -> None:
    """Refuse a format that cannot be written, and a file that must not be replaced."""
    suffix = path.suffix.lower()
    known_suffixes = [*TEXTS, *TIMELINES]
    require(suffix in known_suffixes, f"Cannot export to {path}. End its name in {', '.join(known_suffixes)}.")
    require(
        suffix != ".otio" or find_spec("opentimelineio"),
        "Exporting .otio needs OpenTimelineIO, which is left out on Python 3.14.\n"
        "Export .edl, .xml or .fcpxml, run `pip install opentimelineio`, or use Python 3.13.",
    )
    videos = [Path(moment.path) for moment in moments if moment.path]
    protection.check_text_output(path, videos, mark=",".join(COLUMNS).encode())
    if suffix == ".srt":
        subtitle_guard.check(path)


def write(moments: Sequence[Moment], path: Path, sentences: Sequence[str]) -> list[Path]:
    """Write the format that the suffix names, and return the files. An EDL needs one for each frame rate."""
    check(path, moments)
    suffix = path.suffix.lower()
    if suffix in TEXTS:
        texts = {path: TEXTS[suffix](moments, sentences)}
    else:
        from momentloc.exports import timelines

        require(moments, "There are no moments to put on a timeline.")
        texts = timelines.render(moments, [_source(moment) for moment in moments], sentences, path)
    for target, text in texts.items():
        if os.path.isfile(target):
            log.warning("Replacing %s", target)
        outputs.write_text(target, text)
    if suffix == ".srt":
        subtitle_guard.remember_export(path)
    return list(texts)


def check_padding(seconds: float) -> None:
    require(0 <= seconds < math.inf, f"The padding must be 0 or more seconds, not {seconds}.")


def padded(moment: Moment, seconds: float) -> Moment:
    """Lengthen a moment at both ends. The end may pass the video's, where cutting stops anyway."""
    check_padding(seconds)
    return replace(moment, start=max(moment.start - seconds, 0), end=moment.end + seconds)


def cut(moments: Sequence[Moment], folder: Path, sentences: Sequence[str], numbered: bool = False) -> list[Path]:
    """Save each moment as a file in `folder`, and return the files. None is replaced."""
    from momentloc.media import clips, recordings

    sources = [_source(moment) for moment in moments]  # A missing video is refused before any clip is cut.
    written = []
    for number, (moment, sentence, source) in enumerate(zip(moments, sentences, sources, strict=True), 1):
        kind = recordings.kind_of(source)
        start, end = (0, PHOTO_SECONDS) if kind == PHOTO else (moment.start, moment.end)
        stem = clip_names.stem(source.stem, start, end, sentence)
        if numbered:
            stem = clip_names.numbered(stem, number, len(moments))
        clip = _free_name(folder, stem, clips.suffix_for(source, kind))
        clips.write(source, kind, clip, start, end)
        written.append(clip)
    return written


def _free_name(folder: Path, stem: str, suffix: str) -> Path:
    path = folder / f"{stem}{suffix}"
    number = 1
    while os.path.lexists(path):
        number += 1
        path = folder / f"{stem}-{number}{suffix}"
    return path


def _source(moment: Moment) -> Path:
    if not moment.path:
        raise MomentlocError(f"There is no video file for {moment.video}: its features were imported.")
    path = addresses.parse(moment.path)
    require(files.is_file(path), f"{path} is not there. Plug in its disk, or run `index` or `relocate`.")
    return path


def _csv(moments: Sequence[Moment], sentences: Sequence[str]) -> str:
    table = io.StringIO()
    writer = csv.DictWriter(table, COLUMNS)
    writer.writeheader()
    for moment, sentence in zip(moments, sentences, strict=True):
        row = {
            "video": outputs.as_text(moment.video),
            "start": round(moment.start, 3),
            "end": round(moment.end, 3),
            "sentence": outputs.as_text(sentence),
            "score": round(moment.score, 5),
            "confidence": moment.confidence,
            "path": outputs.as_text(moment.path or ""),
            "track": outputs.as_text(moment.track),
            "line": outputs.as_text(moment.line or ""),
        }
        writer.writerow(row)
    return BYTE_ORDER_MARK + table.getvalue()  # Without the mark, Excel reads UTF-8 as a local code page.


def _json(moments: Sequence[Moment], sentences: Sequence[str]) -> str:
    records = [asdict(moment) | {"sentence": text} for moment, text in zip(moments, sentences, strict=True)]
    shared_sentence = sentences[0] if len(set(sentences)) == 1 else ""
    return json.dumps({"sentence": shared_sentence, "moments": records}, indent=1) + "\n"


def _srt(moments: Sequence[Moment], sentences: Sequence[str]) -> str:
    """Show each moment's line, or else its sentence, at its times. With several videos, name the video too."""
    has_several_videos = len({moment.video for moment in moments}) > 1
    by_start = sorted(zip(moments, sentences, strict=True), key=lambda pair: pair[0].start)
    cues = []
    for number, (moment, sentence) in enumerate(by_start, 1):
        lines = [str(number), f"{_srt_time(moment.start)} --> {_srt_time(moment.end)}"]
        text = moment.line or sentence
        if text:
            lines.append(_srt_line(text))
        if has_several_videos or not text:
            lines.append(_srt_line(moment.video))
        cues.append("\n".join(lines) + "\n")
    return "\n".join(cues)


def _srt_line(text: str) -> str:
    return " ".join(text.split()).translate(SRT_ESCAPES)


def _srt_time(seconds: float) -> str:
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, whole_seconds = divmod(whole_seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02d}:{minutes:02d}:{whole_seconds:02d},{milliseconds:03d}"


TEXTS: dict[str, Callable[[Sequence[Moment], Sequence[str]], str]] = {".csv": _csv, ".json": _json, ".srt": _srt}
