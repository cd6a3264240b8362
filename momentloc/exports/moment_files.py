"""Moments as clips, tables, subtitles and timelines."""

import csv
import io
import json
import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path

from momentloc import outputs
from momentloc.errors import require
from momentloc.exports import protection
from momentloc.media import clip_names
from momentloc.moments import Moment

log = logging.getLogger(__name__)
COLUMNS = ("video", "start", "end", "sentence", "score", "confidence", "path", "track", "line")
# The packages that each kind of timeline needs.
TIMELINES = {
    ".edl": ("opentimelineio", "otio-cmx3600-adapter"),
    ".xml": ("opentimelineio", "otio-fcp-adapter"),
    ".otio": ("opentimelineio",),
}


def check(path: Path, moments: Sequence[Moment] = ()) -> None:
    suffix = path.suffix.lower()
    require(
        suffix in (*TEXTS, *TIMELINES), f"Cannot export to {path}. End its name in {', '.join([*TEXTS, *TIMELINES])}."
    )
    missing = [package for package in TIMELINES.get(suffix, ()) if not find_spec(package.replace("-", "_"))]
    require(
        not missing,
        f"Exporting {suffix} needs OpenTimelineIO, which is left out on Python 3.14.\n"
        f"Export .csv, .json or .srt, run `pip install {' '.join(missing)}`, or use Python 3.13.",
    )
    protection.check_text_output(
        path, [Path(moment.path) for moment in moments if moment.path], mark=",".join(COLUMNS).encode()
    )


def write(moments: Sequence[Moment], path: Path, sentences: Sequence[str]) -> list[Path]:
    check(path, moments)
    if (suffix := path.suffix.lower()) in TEXTS:
        texts = {path: TEXTS[suffix](moments, sentences)}
    else:
        from momentloc.exports import timelines

        require(moments, "There are no moments to put on a timeline.")
        texts = timelines.render(moments, [_source(moment) for moment in moments], sentences, path)
    for target, text in texts.items():
        if os.path.isfile(target):
            log.warning("Replacing %s", target)
        outputs.write_text(target, text)
    return list(texts)


def padded(moment: Moment, seconds: float) -> Moment:
    """Whatever uses it stops at the video's end."""
    require(0 <= seconds < math.inf, f"The padding must be 0 or more seconds, not {seconds}.")
    return replace(moment, start=max(moment.start - seconds, 0), end=moment.end + seconds)


def cut(moments: Sequence[Moment], folder: Path, sentences: Sequence[str]) -> list[Path]:
    """A name that is taken gets a number."""
    from momentloc.media import transcoder

    clips = []
    for moment, sentence, source in zip(moments, sentences, [_source(each) for each in moments], strict=True):
        stem = clip_names.stem(source.stem, moment.start, moment.end, sentence)
        names = (folder / (f"{stem}-{n}.mp4" if n > 1 else f"{stem}.mp4") for n in count(1))
        clips.append(next(name for name in names if not os.path.lexists(name)))
        transcoder.transcode(source, clips[-1], moment.start, moment.end)
    return clips


def _source(moment: Moment) -> Path:
    require(moment.path, f"There is no video file for {moment.video}: its features were imported.")
    require(os.path.isfile(moment.path or ""), f"{moment.path} is not there. Plug in its disk, or run `index` again.")
    return Path(moment.path or "")


def _csv(moments: Sequence[Moment], sentences: Sequence[str]) -> str:
    table = io.StringIO()
    rows = csv.writer(table)
    rows.writerow(COLUMNS)
    for moment, sentence in zip(moments, sentences, strict=True):
        times = round(moment.start, 3), round(moment.end, 3)
        scores = round(moment.score, 5), moment.confidence
        video, words, *rest = map(
            outputs.as_text, [moment.video, sentence, moment.path or "", moment.track, moment.line or ""]
        )
        rows.writerow([video, *times, words, *scores, *rest])
    return "\ufeff" + table.getvalue()  # without the mark, Excel takes UTF-8 for a local code page


def _json(moments: Sequence[Moment], sentences: Sequence[str]) -> str:
    records = [asdict(moment) | {"sentence": text} for moment, text in zip(moments, sentences, strict=True)]
    shared = sentences[0] if len(set(sentences)) == 1 else ""
    return json.dumps({"sentence": shared, "moments": records}, indent=1) + "\n"


def _srt(moments: Sequence[Moment], sentences: Sequence[str]) -> str:
    """What was said, else the sentence, at each moment's own times. With several videos, a second line says which."""
    several = len({moment.video for moment in moments}) > 1
    cues: list[str] = []
    for moment, sentence in sorted(zip(moments, sentences, strict=True), key=lambda pair: pair[0].start):
        text = moment.line or sentence
        lines = map(_subtitle, [text, moment.video] if several and text else [text or moment.video])
        cues.append(
            "\n".join([str(len(cues) + 1), f"{_srt_time(moment.start)} --> {_srt_time(moment.end)}", *lines, ""])
        )
    return "\n".join(cues)


def _subtitle(text: str) -> str:
    """SRT has no escapes, so what players would take for markup becomes its full-width twin."""
    return " ".join(text.split()).translate({ord(mark): ord(mark) + 0xFEE0 for mark in "<>{}\\"})


def _srt_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds // 1000:02d},{milliseconds % 1000:03d}"


TEXTS: dict[str, Callable[[Sequence[Moment], Sequence[str]], str]] = {".csv": _csv, ".json": _json, ".srt": _srt}
