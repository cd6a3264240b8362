"""The standard metrics of moment retrieval. Each has one value for each query, so that it can be resampled.

A prediction is an array of (start, end, score) rows, best first. It may have no rows.
"""

from collections.abc import Sequence

import numpy as np

from momentloc import moments
from momentloc.datasets import Convention, Query

RANKS = (1, 5)  # Recall is reported among this many of the best rows.
MAP_THRESHOLDS = np.round(np.linspace(0.5, 0.95, 10), 2)  # The IoUs that mAP is averaged over.
MAP_REPORTED_THRESHOLDS = (0.5, 0.75)  # These also get a metric of their own.
MAP_DEPTH = 10  # mAP reads this many rows of a prediction.
LENGTHS_SECONDS = {"short": (0, 10), "middle": (10, 30), "long": (30, 150)}  # QVHighlights' groups of moments.
DIDEMO_BEST_VOTES = 3  # DiDeMo counts only the annotators who agree best with a prediction.

PerQuery = dict[str, np.ndarray]  # Each metric's value for each query, or NaN for a query that it does not cover.


def per_query(predictions: Sequence[np.ndarray], queries: Sequence[Query], convention: Convention) -> PerQuery:
    """Return every metric of the convention, from 0 to 1. One that covers no query is left out."""
    ious = _top_ious(predictions, queries)  # [queries, ranks]
    is_hit = np.greater_equal if convention.inclusive else np.greater
    hits = {threshold: is_hit(ious, threshold) for threshold in convention.thresholds}
    values = {}
    for rank in RANKS:
        for threshold in convention.thresholds:
            values[f"R{rank}@{threshold:g}"] = hits[threshold][:, :rank].any(1).astype(float)
    values["mIoU"] = ious[:, 0]
    if convention.average_precision:
        values |= _average_precisions(predictions, queries)
    if convention.discounted:
        values |= _discounted_recalls(predictions, queries, hits)
    if convention.choices:
        values |= _didemo_metrics(predictions, queries, np.array(convention.choices))
    return {name: column for name, column in values.items() if not _covers_no_query(column)}


def percentages(values: PerQuery) -> dict[str, float]:
    """Average each metric over the queries that it covers, in percent."""
    return {name: round(100 * float(np.nanmean(column)), 2) for name, column in values.items()}


def score(predictions: Sequence[np.ndarray], queries: Sequence[Query], convention: Convention) -> dict[str, float]:
    return percentages(per_query(predictions, queries, convention))


def _covers_no_query(column: np.ndarray) -> bool:
    return len(column) > 0 and bool(np.isnan(column).all())


def _top_ious(predictions: Sequence[np.ndarray], queries: Sequence[Query]) -> np.ndarray:
    """Return the `[queries, ranks]` IoUs of the best rows, with 0 where a prediction has too few."""
    depth = max(RANKS)
    ious = np.zeros((len(queries), depth))
    for row, predicted, query in zip(ious, predictions, queries, strict=True):
        spans = predicted[:depth, :2]
        row[: len(spans)] = moments.best_iou(spans, np.array(query.moments))
    return ious


def _average_precisions(predictions: Sequence[np.ndarray], queries: Sequence[Query]) -> PerQuery:
    pairs = list(zip(predictions, queries, strict=True))
    precisions = np.array([average_precision(rows, np.array(query.moments)) for rows, query in pairs])
    values = {"mAP": precisions.mean(1)}
    for threshold in MAP_REPORTED_THRESHOLDS:
        values[f"mAP@{threshold:g}"] = precisions[:, MAP_THRESHOLDS.tolist().index(threshold)]
    for name, (above, up_to) in LENGTHS_SECONDS.items():
        values[f"mAP-{name}"] = np.array([_precision_of_lengths(rows, query, above, up_to) for rows, query in pairs])
    return values


def _precision_of_lengths(predicted: np.ndarray, query: Query, above_seconds: float, up_to_seconds: float) -> float:
    """Return the mAP against only the true moments of these lengths, or NaN if the query has none."""
    truths = [(start, end) for start, end in query.moments if above_seconds < end - start <= up_to_seconds]
    if not truths:
        return np.nan
    return float(average_precision(predicted, np.array(truths)).mean())


def average_precision(predicted: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Return the interpolated average precision at each of MAP_THRESHOLDS. A truth is matched once at most."""
    predicted = predicted[:MAP_DEPTH]
    predicted = predicted[np.argsort(-predicted[:, 2], kind="stable")]
    levels = np.arange(len(MAP_THRESHOLDS))
    is_unmatched = np.ones((len(levels), len(truths)), bool)
    hits = np.zeros((len(levels), len(predicted)), bool)
    for rank, ious in enumerate(moments.iou(predicted[:, None, :2], truths)):
        available = np.where(is_unmatched, ious, -1)  # [levels, truths]
        # Search from the end, because the official scorer gives a tie to the later truth.
        match = len(truths) - 1 - available[:, ::-1].argmax(1)
        hits[:, rank] = available[levels, match] >= MAP_THRESHOLDS
        is_unmatched[levels, match] &= ~hits[:, rank]
    precision = hits.cumsum(1) / np.arange(1, len(predicted) + 1)
    interpolated = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    return (interpolated * hits).sum(1) / len(truths)


def _discounted_recalls(
    predictions: Sequence[np.ndarray], queries: Sequence[Query], hits: dict[float, np.ndarray]
) -> PerQuery:
    """Count a hit as (1 - start error) x (1 - end error), with the errors as shares of the video's length.

    `hits` holds a `[queries, ranks]` mask for each threshold.
    """
    depth = max(RANKS)
    discounts = np.zeros((len(queries), depth))
    for row, predicted, query in zip(discounts, predictions, queries, strict=True):
        spans = predicted[:depth, :2]
        truths = np.array(query.moments)
        nearest = truths[moments.iou(spans[:, None], truths).argmax(1)]
        errors = np.abs(spans - nearest) / (query.duration_seconds or np.nan)  # [spans, 2]
        row[: len(spans)] = (1 - errors).clip(0).prod(1)
    values = {}
    for rank in RANKS:
        for threshold, is_hit in hits.items():
            values[f"dR{rank}@{threshold:g}"] = (discounts * is_hit)[:, :rank].max(1)
    return values


def _didemo_metrics(predictions: Sequence[np.ndarray], queries: Sequence[Query], choices: np.ndarray) -> PerQuery:
    pairs = zip(predictions, queries, strict=True)
    results = np.array([didemo_rule(rows, np.array(query.votes), choices) for rows, query in pairs])
    mean_ranks, mean_ious = results.T
    values = {"mIoU": mean_ious}
    for rank in RANKS:
        values[f"Rank@{rank}"] = (mean_ranks <= rank).astype(float)
    return values


def didemo_rule(predicted: np.ndarray, votes: np.ndarray, choices: np.ndarray) -> tuple[float, float]:
    """Return the mean of the three best ranks of the annotators' votes, and the mean of the three best IoUs.

    Each predicted row counts as the choice that is nearest to it. A choice that is never predicted ranks last.
    """
    last_rank = len(choices)
    ious = moments.iou(predicted[:, None, :2], choices)  # [rows, choices]
    nearest_choices = ious.argmax(1)[ious.any(1)]
    ranking = list(dict.fromkeys(nearest_choices.tolist()))
    if not ranking:
        return last_rank, 0.0
    voted_choices = moments.iou(votes[:, None], choices).argmax(1).tolist()
    ranks = sorted(ranking.index(choice) + 1 if choice in ranking else last_rank for choice in voted_choices)
    vote_ious = np.sort(moments.iou(choices[ranking[0]], votes))
    return float(np.mean(ranks[:DIDEMO_BEST_VOTES])), float(vote_ious[-DIDEMO_BEST_VOTES:].mean())
