"""Moments as clips, tables, subtitles and timelines."""

import csv
import io
import json
import logging
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from momentloc import outputs
from momentloc.errors import require
from momentloc.library import inputs
from momentloc.moments import Moment

log = logging.getLogger(__name__)
COLUMNS = ("video", "start", "end", "sentence", "score", "confidence", "path")
TIMELINES = (".edl", ".xml", ".otio")
MAX_NAME_BYTES = 80  # of each of a clip's name's two parts; file systems take 255 in all


def check(path: Path, moments: Sequence[Moment] = ()) -> None:
    suffix = path.suffix.lower()
    require(
        suffix in (*TEXTS, *TIMELINES), f"Cannot export to {path}. End its name in {', '.join([*TEXTS, *TIMELINES])}."
    )
    inputs.check_text_output(
        path, [Path(moment.path) for moment in moments if moment.path], mark=",".join(COLUMNS).encode()
    )


def write(moments: Sequence[Moment], path: Path, sentence: str) -> list[Path]:
    check(path, moments)
    if (suffix := path.suffix.lower()) in TEXTS:
        texts = {path: TEXTS[suffix](moments, sentence)}
    else:
        from momentloc.library import timelines

        require(moments, "There are no moments to put on a timeline.")
        texts = timelines.render(moments, [_source(moment) for moment in moments], sentence, path)
    for target, text in texts.items():
        if os.path.isfile(target):
            log.warning("Replacing %s", target)
        outputs.write_text(target, text)
    return list(texts)


def padded(moment: Moment, seconds: float) -> Moment:
    """Whatever uses it stops at the video's end."""
    require(0 <= seconds < math.inf, f"The padding must be 0 or more seconds, not {seconds}.")
    return replace(moment, start=max(moment.start - seconds, 0), end=moment.end + seconds)


def cut(moments: Sequence[Moment], folder: Path, sentence: str) -> list[Path]:
    """A name that is taken gets a number."""
    from momentloc.extractors.video import writing

    clips = []
    for moment, source in zip(moments, [_source(moment) for moment in moments], strict=True):
        parts = _fitted(source.stem), f"{moment.start:.2f}-{moment.end:.2f}", _fitted(re.sub(r"\W+", "-", sentence))
        stem = "_".join(filter(None, parts))
        names = (folder / (f"{stem}-{n}.mp4" if n > 1 else f"{stem}.mp4") for n in count(1))
        clips.append(next(name for name in names if not os.path.lexists(name)))
        writing.transcode(source, clips[-1], moment.start, moment.end)
    return clips


def _fitted(text: str) -> str:
    return text.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore").strip("-")


def _source(moment: Moment) -> Path:
    require(moment.path, f"There is no video file for {moment.video}: its features were imported.")
    require(os.path.isfile(moment.path or ""), f"{moment.path} is not there. Plug in its disk, or run `index` again.")
    return Path(moment.path or "")


def _csv(moments: Sequence[Moment], sentence: str) -> str:
    table = io.StringIO()
    rows = csv.writer(table)
    rows.writerow(COLUMNS)
    for moment in moments:
        times = round(moment.start, 3), round(moment.end, 3)
        scores = round(moment.score, 5), moment.confidence
        rows.writerow([_as_text(moment.video), *times, _as_text(sentence), *scores, _as_text(moment.path or "")])
    return "\ufeff" + table.getvalue()  # without the mark, Excel takes UTF-8 for a local code page


def _as_text(cell: str) -> str:
    """A spreadsheet would run a formula, and turn a name such as 007 or 1-2 into a number or a date."""
    return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]|[\d\s.,:/%eE+-]*\d[\d\s.,:/%+-]*$", cell) else cell


def _json(moments: Sequence[Moment], sentence: str) -> str:
    return json.dumps({"sentence": sentence, "moments": [asdict(moment) for moment in moments]}, indent=1) + "\n"


def _srt(moments: Sequence[Moment], sentence: str) -> str:
    """At each moment's own times. With several videos, a second line says which."""
    several = len({moment.video for moment in moments}) > 1
    cues = []
    for number, moment in enumerate(sorted(moments, key=lambda moment: moment.start), 1):
        lines = [
            _subtitle(text)
            for text in ([sentence, moment.video] if several and sentence else [sentence or moment.video])
        ]
        cues.append("\n".join([str(number), f"{_srt_time(moment.start)} --> {_srt_time(moment.end)}", *lines, ""]))
    return "\n".join(cues)


def _subtitle(text: str) -> str:
    """SRT has no escapes, so what players would take for markup becomes its full-width twin."""
    return " ".join(text.split()).translate({ord(mark): ord(mark) + 0xFEE0 for mark in "<>{}\\"})


def _srt_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds // 1000:02d},{milliseconds % 1000:03d}"


TEXTS: dict[str, Callable[[Sequence[Moment], str], str]] = {".csv": _csv, ".json": _json, ".srt": _srt}
