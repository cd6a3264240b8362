"""The rows of the Results tab."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from momentloc import Library
from momentloc.results import QueryResult


def score(library: Library) -> list[QueryResult]:
    """Return one result for each sentence in each video, worst first. Having no labels yet is not an error.

    A sentence gets one answer in a video, and that answer is right if it meets any of the sentence's labels there.
    """
    videos = library.durations
    if not any(label.video in videos for label in library.labels.all()):
        return []
    groups = defaultdict(list)
    for result in library.results():
        groups[result["video"], result["sentence"]].append(result)
    return sorted(map(_merged, groups.values()), key=lambda result: result["iou"])


def described(results: Sequence[QueryResult], library: Library) -> list[dict[str, Any]]:
    """Add each video's `duration`, and the `labels` that the truth comes from, so that the page can correct them."""
    durations = library.durations
    labels = defaultdict(list)
    for label in library.labels.all():
        labels[label.video, label.sentence].append(label)

    rows = []
    for result in results:
        own_labels = [asdict(label) for label in labels[result["video"], result["sentence"]]]
        rows.append({**result, "duration": durations.get(result["video"]), "labels": own_labels})
    return rows


def _merged(results: Sequence[QueryResult]) -> QueryResult:
    merged = max(results, key=lambda result: result["iou"]).copy()
    spans = dict.fromkeys(tuple(span) for result in results for span in result["truth"])
    merged["truth"] = [list(span) for span in spans]
    return merged
