"""QVHighlights' second task: a saliency score for each clip of 2 s."""

from collections.abc import Sequence

import numpy as np

from momentloc.datasets import Query
from momentloc.metrics.measures import PerQuery

CLIP_SECONDS = 2
LEAST_RATINGS = {"Fair": 2, "Good": 3, "VeryGood": 4}


def saliency(predicted: np.ndarray, duration_seconds: float) -> np.ndarray:
    """From ranked windows: each adds a hump over its own span, of height 1 / rank squared."""
    middles = (np.arange(max(int(duration_seconds / CLIP_SECONDS), 1)) + 0.5) * CLIP_SECONDS
    centres, reaches = predicted[:, :2].mean(1), np.maximum(np.diff(predicted[:, :2])[:, 0] / 2, CLIP_SECONDS / 2)
    humps = 1 / (1 + ((middles[:, None] - centres) / reaches) ** 4)
    return humps @ (1 / np.arange(1, len(predicted) + 1) ** 2)


def per_query(scores: Sequence[np.ndarray], queries: Sequence[Query]) -> PerQuery:
    """Nothing, unless every query has ratings."""
    if not all(query.saliency and query.duration_seconds for query in queries):
        return {}
    values, pairs = {}, [(found, _ratings(query)) for found, query in zip(scores, queries, strict=True)]
    for name, least in LEAST_RATINGS.items():
        values[f"HL-{name}-mAP"] = np.array([_mean_precision(found, ratings >= least) for found, ratings in pairs])
        values[f"HL-{name}-Hit1"] = np.array([_hits(found, ratings >= least) for found, ratings in pairs], float)
    return values


def _ratings(query: Query) -> np.ndarray:
    """`[clips, annotators]`."""
    rated, count = np.array(query.saliency), int((query.duration_seconds or 0) / CLIP_SECONDS)
    ratings = np.zeros((max(count, rated[:, 0].max() + 1), rated.shape[1] - 1))
    ratings[rated[:, 0]] = rated[:, 1:]
    return ratings


def _hits(scores: np.ndarray, good: np.ndarray) -> bool:
    return bool(len(scores) and good[scores.argmax() :][:1].any())


def _mean_precision(scores: np.ndarray, good: np.ndarray) -> float:
    """Over the annotators. As in the official scorer, clips of equal score are one point of the curve."""
    scores = np.pad(scores, (0, max(len(good) - len(scores), 0)))[: len(good)]
    order = np.argsort(-scores, kind="stable")
    last_of_ties = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
    found = good[order].cumsum(0)[last_of_ties]  # [points, annotators]
    precision = np.maximum.accumulate((found / (last_of_ties[:, None] + 1))[::-1])[::-1]
    rises = np.diff(found, axis=0, prepend=0) > 0
    return float(((precision * rises).sum(0) / np.maximum(rises.sum(0), 1)).mean())
