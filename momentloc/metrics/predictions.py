"""Reads and writes files of predictions, in the JSON Lines format of Moment-DETR and lighthouse."""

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
    """One line of a file of predictions."""

    place: str
    qid: int | str
    video: str | None
    sentence: str | None
    rows: np.ndarray  # [n, 3]: start, end, score
    saliency: np.ndarray  # [clips], or empty


def write(path: Path, queries: Sequence[Query], predictions: Sequence[np.ndarray], durations: Sequence[float]) -> None:
    lines = []
    for query, rows, duration in zip(queries, predictions, durations, strict=True):
        saliency = highlights.saliency(rows, query.duration_seconds or duration)
        record = {
            "qid": query.qid,
            "vid": query.video,
            "query": query.sentence,
            "pred_relevant_windows": rows.tolist(),
            "pred_saliency_scores": saliency.tolist(),
        }
        lines.append(json.dumps(record) + "\n")
    outputs.write_text(path, "".join(lines))


def read(path: Path, queries: Sequence[Query], dataset: Dataset) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
    """Return each query's rows, ranked as the file lists them, and its saliency scores if the file has any.

    A query that the file lacks gets no rows.
    """
    lines = list(_lines(path))
    matched = _Matcher(queries, dataset).match(path, lines)
    require(matched, f"No qid in {path} is among this split's, such as {queries[0].qid}. Check --split.")
    _warn_of_mismatches(matched, len(queries), len(lines))
    rows = [matched[query.qid].rows if query.qid in matched else np.zeros((0, 3)) for query in queries]
    saliency = [matched[query.qid].saliency if query.qid in matched else np.zeros(0) for query in queries]
    if any(len(scores) for scores in saliency):
        return rows, saliency
    return rows, None


def _warn_of_mismatches(matched: dict[int | str, PredictionLine], query_count: int, line_count: int) -> None:
    if len(matched) < query_count:
        log.warning(
            "No prediction for %d of %d queries; each counts as a miss", query_count - len(matched), query_count
        )
    if len(matched) < line_count:
        log.warning("Ignoring %s for no query of this split", counted(line_count - len(matched), "prediction"))
    moved = [line for qid, line in matched.items() if qid != line.qid]
    if moved:
        amount = counted(len(moved), "prediction")
        log.warning("The queries' order has changed: matched %s by video and sentence", amount)
    unchecked = [line for line in matched.values() if line.video is None or line.sentence is None]
    if unchecked:
        amount = counted(len(unchecked), "line")
        log.warning("Cannot check that the qid is right for %s without `vid` or `query`", amount)
    if any((np.diff(line.rows[:, 2]) > 0).any() for line in matched.values()):
        log.warning("Some windows are not listed by falling score; recall takes them in the order listed")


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


class _Matcher:
    """Matches lines to queries. A qid is often only a row's number, so the video and the sentence overrule it."""

    def __init__(self, queries: Sequence[Query], dataset: Dataset) -> None:
        self.queries = {query.qid: query for query in queries}
        self.dataset = dataset

    def match(self, path: Path, lines: Sequence[PredictionLine]) -> dict[int | str, PredictionLine]:
        """Return the line of each query that has one, by the query's qid."""
        matched = {line.qid: line for line in lines if line.qid in self.queries and not self._conflict(line)}
        unmatched_lines = [line for line in lines if line.qid not in matched]
        unmatched_qids = defaultdict(list)
        for qid, query in self.queries.items():
            if qid not in matched:
                unmatched_qids[self._key(query.video, query.sentence)].append(qid)
        for line in unmatched_lines:
            qids = unmatched_qids[self._key(line.video or "", line.sentence or "")]
            if qids:
                matched[qids.pop(0)] = line
            elif line.qid in self.queries:
                with parsing.at(path, line.place):
                    raise ValueError(f"{self._conflict(line)}; are --split and --annotations right?")
        return matched

    def _key(self, video: str, sentence: str) -> tuple[str, str]:
        return self._video(video), _words(sentence)

    def _conflict(self, line: PredictionLine) -> str:
        """Say how a line differs from the query that has its qid, or return "" if it does not."""
        query = self.queries[line.qid]
        if line.video and self._video(line.video) != self._video(query.video):
            return f"qid {line.qid} is about {query.video}, not {line.video}"
        if line.sentence and _words(line.sentence) != _words(query.sentence):
            return f"qid {line.qid} is '{query.sentence[:40]}', not '{line.sentence[:40]}'"
        return ""

    def _video(self, name: str) -> str:
        return without_video_suffix(self.dataset.video_key(name)).casefold()


def _words(sentence: str) -> str:
    """Keep only the letters and digits, in one case, because other programs change the rest."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", sentence).casefold()))
