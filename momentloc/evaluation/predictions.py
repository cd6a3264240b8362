"""Prediction files: JSON Lines, as Moment-DETR and lighthouse write them."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.datasets import Dataset, Query, parsing
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import require
from momentloc.progress import counted

log = logging.getLogger(__name__)


def write(path: Path, queries: Sequence[Query], predictions: Sequence[np.ndarray]) -> None:
    records = (
        {
            "qid": query.qid,
            "vid": query.video,
            "query": query.sentence,
            "pred_relevant_windows": rows.tolist(),
        }
        for query, rows in zip(queries, predictions, strict=True)
    )
    files.write_bytes(path, "".join(json.dumps(record) + "\n" for record in records).encode())


def read(path: Path, queries: Sequence[Query], dataset: Dataset) -> list[np.ndarray]:
    """The rows for each query, in the file's order. A query that the file lacks gets none."""

    def key(video: str) -> str:
        return without_video_suffix(dataset.video_key(video)).casefold()

    videos = {query.qid: query.video for query in queries}
    found: dict[int | str, np.ndarray] = {}
    for place, record in parsing.json_lines(path):
        with parsing.at(path, place):
            qid = parsing.identifier(record["qid"])
            if qid in found:
                raise ValueError(f"qid {qid} appears twice")
            if qid in videos and "vid" in record and key(parsing.name(record["vid"])) != key(videos[qid]):
                raise ValueError(f"qid {qid} is about {videos[qid]}, not {record['vid']}; is --split right?")
            rows = np.array(record["pred_relevant_windows"] or np.zeros((0, 3)), float)
            if rows.shape[1:] != (3,) or not np.isfinite(rows).all():
                raise ValueError("pred_relevant_windows must be a list of [start, end, score]")
            found[qid] = rows
    matched = len(found.keys() & videos.keys())
    require(matched, f"No qid in {path} is among this split's, such as {queries[0].qid}. Check --split.")
    if matched < len(queries):
        log.warning("No prediction for %d of %d queries; each counts as a miss", len(queries) - matched, len(queries))
    if matched < len(found):
        log.warning("Ignoring %s for no query of this split", counted(len(found) - matched, "prediction"))
    if any((np.diff(rows[:, 2]) > 0).any() for rows in found.values()):
        log.warning("Some windows are not listed by falling score; recall takes them in the order listed")
    return [found.get(query.qid, np.zeros((0, 3))) for query in queries]
