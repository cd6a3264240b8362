"""The field's metrics, one value for each query, so that intervals and tests can use them."""

from collections.abc import Sequence

import numpy as np

from momentloc import moments
from momentloc.datasets import Convention, Query

RANKS = (1, 5)
MAP_THRESHOLDS = np.round(np.linspace(0.5, 0.95, 10), 2)
MAP_DEPTH = 10

LENGTHS_SECONDS = {"short": (0, 10), "middle": (10, 30), "long": (30, 150)}

PerQuery = dict[str, np.ndarray]  # NaN for a query that a metric does not cover


def per_query(predictions: Sequence[np.ndarray], queries: Sequence[Query], convention: Convention) -> PerQuery:
    """Each metric from 0 to 1. A prediction is rows of (start, end, score), best first, maybe none."""
    ious = np.zeros((len(queries), max(RANKS)))
    for row, predicted, query in zip(ious, predictions, queries, strict=True):
        found = moments.best_iou(predicted[: len(row), :2], np.array(query.moments))
        row[: len(found)] = found
    hit = np.greater_equal if convention.inclusive else np.greater
    values = {
        f"R{rank}@{threshold:g}": hit(ious[:, :rank], threshold).any(1).astype(float)
        for rank in RANKS
        for threshold in convention.thresholds
    }
    values["mIoU"] = ious[:, 0]
    pairs = list(zip(predictions, queries, strict=True))
    if convention.average_precision:
        precision = np.array([average_precision(rows, np.array(query.moments)) for rows, query in pairs])
        values |= {"mAP": precision.mean(1), "mAP@0.5": precision[:, 0], "mAP@0.75": precision[:, 5]}
        for name, bounds in LENGTHS_SECONDS.items():
            values[f"mAP-{name}"] = np.array([_precision_of_lengths(rows, query, *bounds) for rows, query in pairs])
    if convention.discounted:
        values |= _discounted_recalls(pairs, hit(ious[..., None], convention.thresholds), convention.thresholds)
    if convention.choices:
        choices = np.array(convention.choices)
        ranks, overlaps = np.array([didemo_rule(rows, np.array(query.votes), choices) for rows, query in pairs]).T
        values |= {"mIoU": overlaps} | {f"Rank@{rank}": (ranks <= rank).astype(float) for rank in RANKS}
    return {name: column for name, column in values.items() if not (len(column) and np.isnan(column).all())}


def _precision_of_lengths(predicted: np.ndarray, query: Query, above: float, up_to: float) -> float:
    truths = [(start, end) for start, end in query.moments if above < end - start <= up_to]
    return float(average_precision(predicted, np.array(truths)).mean()) if truths else np.nan


def _discounted_recalls(
    pairs: Sequence[tuple[np.ndarray, Query]], hits: np.ndarray, thresholds: Sequence[float]
) -> PerQuery:
    """`hits` is `[queries, ranks, thresholds]`. One counts (1 - start error) x (1 - end error), as shares."""
    worth = np.zeros(hits.shape[:2])
    for row, (predicted, query) in zip(worth, pairs, strict=True):
        spans, truths = predicted[: len(row), :2], np.array(query.moments)
        errors = np.abs(spans - truths[moments.iou(spans[:, None], truths).argmax(1)])
        row[: len(spans)] = (1 - errors / (query.duration_seconds or np.nan)).clip(0).prod(1)
    return {
        f"dR{rank}@{threshold:g}": (worth * hits[..., n])[:, :rank].max(1)
        for rank in RANKS
        for n, threshold in enumerate(thresholds)
    }


def percentages(values: PerQuery) -> dict[str, float]:
    return {name: round(100 * float(np.nanmean(column)), 2) for name, column in values.items()}


def score(predictions: Sequence[np.ndarray], queries: Sequence[Query], convention: Convention) -> dict[str, float]:
    return percentages(per_query(predictions, queries, convention))


def average_precision(predicted: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Interpolated average precision at each of MAP_THRESHOLDS. A truth is matched once at most."""
    predicted = predicted[:MAP_DEPTH]
    predicted = predicted[np.argsort(-predicted[:, 2], kind="stable")]
    level = np.arange(len(MAP_THRESHOLDS))
    free = np.ones((len(level), len(truths)), bool)
    hits = np.zeros((len(level), len(predicted)), bool)
    for rank, ious in enumerate(moments.iou(predicted[:, None, :2], truths)):
        offered = np.where(free, ious, -1)
        match = len(truths) - 1 - offered[:, ::-1].argmax(1)  # the official scorer gives ties to the later one
        hits[:, rank] = offered[level, match] >= MAP_THRESHOLDS
        free[level, match] &= ~hits[:, rank]
    precision = hits.cumsum(1) / np.arange(1, len(predicted) + 1)
    interpolated = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    return (interpolated * hits).sum(1) / len(truths)


def didemo_rule(predicted: np.ndarray, votes: np.ndarray, choices: np.ndarray) -> tuple[float, float]:
    """The mean of the three best ranks of the annotators' segments, and of the three best IoUs.

    Each prediction counts as the candidate nearest to it; a candidate never predicted ranks last.
    """
    last = len(choices)
    ious = moments.iou(predicted[:, None, :2], choices)
    order = list(dict.fromkeys(ious.argmax(1)[ious.any(1)].tolist()))
    if not order:
        return last, 0.0
    wanted = moments.iou(votes[:, None], choices).argmax(1).tolist()
    ranks = sorted(order.index(candidate) + 1 if candidate in order else last for candidate in wanted)
    overlaps = np.sort(moments.iou(choices[order[0]], votes))
    return float(np.mean(ranks[:3])), float(overlaps[-3:].mean())
