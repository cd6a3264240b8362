"""Prediction files: JSON Lines, as Moment-DETR and lighthouse write them."""

import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from momentloc import outputs
from momentloc.datasets import Dataset, Query, parsing
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import require
from momentloc.metrics import highlights
from momentloc.progress import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictionLine:
    place: str
    qid: int | str
    video: str | None
    sentence: str | None
    rows: np.ndarray  # [n, 3]: start, end, score
    saliency: np.ndarray


def write(path: Path, queries: Sequence[Query], predictions: Sequence[np.ndarray], durations: Sequence[float]) -> None:
    records = (
        {
            "qid": query.qid,
            "vid": query.video,
            "query": query.sentence,
            "pred_relevant_windows": rows.tolist(),
            "pred_saliency_scores": highlights.saliency(rows, query.duration_seconds or duration).tolist(),
        }
        for query, rows, duration in zip(queries, predictions, durations, strict=True)
    )
    outputs.write_text(path, "".join(json.dumps(record) + "\n" for record in records))


def read(path: Path, queries: Sequence[Query], dataset: Dataset) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
    """The rows for each query, in the file's order, and any saliency scores. A query that the file lacks gets none."""
    lines = list(_lines(path))
    found = _Matching(queries, dataset).match(path, lines)
    require(found, f"No qid in {path} is among this split's, such as {queries[0].qid}. Check --split.")
    if len(found) < len(queries):
        log.warning(
            "No prediction for %d of %d queries; each counts as a miss", len(queries) - len(found), len(queries)
        )
    if len(found) < len(lines):
        log.warning("Ignoring %s for no query of this split", counted(len(lines) - len(found), "prediction"))
    if moved := sum(qid != line.qid for qid, line in found.items()):
        log.warning("The queries' order has changed: matched %s by video and sentence", counted(moved, "prediction"))
    if unchecked := sum(line.video is None or line.sentence is None for line in found.values()):
        log.warning("Cannot check that the qid is right for %s without `vid` or `query`", counted(unchecked, "line"))
    if any((np.diff(line.rows[:, 2]) > 0).any() for line in found.values()):
        log.warning("Some windows are not listed by falling score; recall takes them in the order listed")
    rows = [found[query.qid].rows if query.qid in found else np.zeros((0, 3)) for query in queries]
    saliency = [found[query.qid].saliency if query.qid in found else np.zeros(0) for query in queries]
    return rows, saliency if any(map(len, saliency)) else None


def _lines(path: Path) -> Iterator[PredictionLine]:
    seen = set()
    for place, record in parsing.json_lines(path):
        with parsing.at(path, place):
            qid = parsing.identifier(record["qid"])
            if qid in seen:
                raise ValueError(f"qid {qid} appears twice")
            seen.add(qid)
            rows = np.array(record["pred_relevant_windows"] or np.zeros((0, 3)), float)
            if rows.shape[1:] != (3,) or not np.isfinite(rows).all():
                raise ValueError("pred_relevant_windows must be a list of [start, end, score]")
            video = parsing.name(record["vid"]) if "vid" in record else None
            sentence = parsing.sentence(record["query"]) if record.get("query") else None
            saliency = np.array(record.get("pred_saliency_scores") or [], float)
            if saliency.ndim != 1 or not np.isfinite(saliency).all():
                raise ValueError("pred_saliency_scores must be a list of numbers")
            yield PredictionLine(place, qid, video, sentence, rows, saliency)


class _Matching:
    """A qid is often only a row's number, so the video and the sentence have the last word."""

    def __init__(self, queries: Sequence[Query], dataset: Dataset) -> None:
        self.queries, self.dataset = {query.qid: query for query in queries}, dataset

    def match(self, path: Path, lines: Sequence[PredictionLine]) -> dict[int | str, PredictionLine]:
        found = {line.qid: line for line in lines if line.qid in self.queries and not self._conflict(line)}
        free = defaultdict(list)
        for qid, query in self.queries.items():
            if qid not in found:
                free[self._video(query.video), _words(query.sentence)].append(qid)
        for line in [line for line in lines if line.qid not in found]:
            if same := free[self._video(line.video or ""), _words(line.sentence or "")]:
                found[same.pop(0)] = line
            elif line.qid in self.queries:
                with parsing.at(path, line.place):
                    raise ValueError(f"{self._conflict(line)}; are --split and --annotations right?")
        return found

    def _conflict(self, line: PredictionLine) -> str:
        query = self.queries[line.qid]
        if line.video and self._video(line.video) != self._video(query.video):
            return f"qid {line.qid} is about {query.video}, not {line.video}"
        if line.sentence and _words(line.sentence) != _words(query.sentence):
            return f"qid {line.qid} is '{query.sentence[:40]}', not '{line.sentence[:40]}'"
        return ""

    def _video(self, name: str) -> str:
        return without_video_suffix(self.dataset.video_key(name)).casefold()


def _words(sentence: str) -> str:
    """Other programs change case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", sentence).casefold()))
