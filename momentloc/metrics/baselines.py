"""Answers that need no video. A model is only as good as its lead over them."""

from collections.abc import Callable, Sequence

import numpy as np

from momentloc import moments
from momentloc.datasets import Convention, Dataset, Query
from momentloc.models.tan.candidates import cells
from momentloc.models.tan.config import PRESETS, TanConfig

PRIOR_IOU = 0.5  # While the prior is learnt, a candidate hits a query if its IoU is above this.
MAX_PRIOR_QUERIES = 10_000  # A larger training split is thinned to about this many queries.


def learn_prior(queries: Sequence[Query], durations: Sequence[float], dataset: Dataset) -> list[list[float]]:
    """Return the spans that best answer every query alike, best first.

    They are chosen greedily from 2D-TAN's candidates, as fractions of the video: each is the one that hits the most
    queries that are still missed. Where annotators voted among fixed spans, they are those spans, in seconds.
    """
    convention = dataset.convention
    if convention.choices:
        return _choices_by_votes(queries, convention)
    clips = PRESETS.get(dataset.name, {}).get("clips", TanConfig.clips)
    candidates = (cells(clips, sparse=True) + np.array([0, 1])) / clips  # [candidates, 2]
    stride = max(len(queries) // MAX_PRIOR_QUERIES, 1)
    ious = (
        moments.best_iou(candidates * duration, np.array(query.moments))
        for query, duration in zip(queries[::stride], durations[::stride], strict=True)
    )
    hits = np.array([row > PRIOR_IOU for row in ious])  # [queries still missed, candidates]
    chosen: list[int] = []
    for _ in range(min(convention.depth, len(candidates))):
        hit_counts = hits.sum(0)
        hit_counts[chosen] = -1
        best = int(hit_counts.argmax())
        chosen.append(best)
        hits = hits[~hits[:, best]]
    return candidates[chosen].tolist()


def _choices_by_votes(queries: Sequence[Query], convention: Convention) -> list[list[float]]:
    choices = np.array(convention.choices)  # [choices, 2]
    votes = np.array([vote for query in queries for vote in query.votes])  # [votes, 2]
    vote_counts = (votes[:, None] == choices).all(2).sum(0)
    return choices[np.argsort(-vote_counts, kind="stable")].tolist()


def fixed_answers(prior: list[list[float]], durations: Sequence[float], convention: Convention) -> list[np.ndarray]:
    """Answer a query about each video with the prior."""
    spans = np.array(prior)
    if convention.choices:  # The prior is already in seconds.
        return [_ranked(spans) for _ in durations]
    return [_ranked(spans * duration) for duration in durations]


def whole_video(durations: Sequence[float]) -> list[np.ndarray]:
    """Answer a query about each video with the whole of it."""
    return [_ranked(np.array([[0, duration]])) for duration in durations]


def ceiling(
    queries: Sequence[Query], durations: Sequence[float], candidates: Callable[[float], np.ndarray]
) -> list[np.ndarray]:
    """Answer as a perfect model would, with the candidate that is nearest to each true moment."""
    answers = []
    for query, duration in zip(queries, durations, strict=True):
        spans = candidates(duration)
        truths = np.array(query.moments + query.votes)
        ious = moments.iou(truths[:, None], spans)  # [truths, candidates]
        best_first = np.argsort(-ious.max(1).round(9), kind="stable")
        nearest = ious.argmax(1)[best_first]
        distinct = list(dict.fromkeys(nearest.tolist()))
        answers.append(_ranked(spans[distinct]))
    return answers


def _ranked(spans: np.ndarray) -> np.ndarray:
    """Add a column of scores that keeps the spans in their order."""
    return np.column_stack([spans, 1 / np.arange(1, len(spans) + 1)])
