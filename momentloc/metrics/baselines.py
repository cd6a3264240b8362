"""Scores that need no video: a model is only as good as its lead over these."""

from collections.abc import Callable, Sequence

import numpy as np

from momentloc import moments
from momentloc.datasets import Convention, Dataset, Query
from momentloc.models.tan.candidates import cells
from momentloc.models.tan.model import Tan, TanConfig

PRIOR_IOU = 0.5
MAX_PRIOR_QUERIES = 10_000


def learn_prior(queries: Sequence[Query], durations: Sequence[float], dataset: Dataset) -> list[list[float]]:
    """The best fixed answers: each the candidate that hits most of the queries still missed.

    The candidates are 2D-TAN's, as fractions of the video. On DiDeMo they are seconds, ranked by votes.
    """
    convention = dataset.convention
    if convention.choices:
        choices = np.array(convention.choices)
        votes = np.array([vote for query in queries for vote in query.votes])
        counts = (votes[:, None] == choices).all(2).sum(0)
        return choices[np.argsort(-counts, kind="stable")].tolist()
    clips = Tan.presets.get(dataset.name, {}).get("clips", TanConfig.clips)
    candidates = (cells(clips, sparse=True) + np.array([0, 1])) / clips
    stride = max(len(queries) // MAX_PRIOR_QUERIES, 1)
    pairs = zip(queries[::stride], durations[::stride], strict=True)
    hits = np.array([moments.best_iou(candidates * d, np.array(q.moments)) > PRIOR_IOU for q, d in pairs])
    chosen: list[int] = []
    for _ in range(min(convention.depth, len(candidates))):
        gain = hits.sum(0)
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        hits = hits[~hits[:, chosen[-1]]]
    return candidates[chosen].tolist()


def fixed_answers(prior: list[list[float]], durations: Sequence[float], convention: Convention) -> list[np.ndarray]:
    return [_ranked(np.array(prior) * (1 if convention.choices else duration)) for duration in durations]


def whole_video(durations: Sequence[float]) -> list[np.ndarray]:
    return [_ranked(np.array([[0, duration]])) for duration in durations]


def ceiling(
    queries: Sequence[Query], durations: Sequence[float], candidates: Callable[[float], np.ndarray]
) -> list[np.ndarray]:
    """The answers of a perfect chooser: the nearest candidate to each true moment."""
    answers = []
    for query, duration in zip(queries, durations, strict=True):
        spans = candidates(duration)
        ious = moments.iou(np.array(query.moments + query.votes)[:, None], spans)
        best = ious.argmax(1)[np.argsort(-ious.max(1).round(9), kind="stable")]
        answers.append(_ranked(spans[list(dict.fromkeys(best.tolist()))]))
    return answers


def _ranked(spans: np.ndarray) -> np.ndarray:
    return np.column_stack([spans, 1 / np.arange(1, len(spans) + 1)])
