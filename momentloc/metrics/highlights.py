"""Highlight detection, QVHighlights' second task, in which each clip of two seconds gets a saliency score."""

from collections.abc import Sequence

import numpy as np

from momentloc.datasets import Query
from momentloc.metrics.measures import PerQuery

CLIP_SECONDS = 2
LEAST_RATINGS = {"Fair": 2, "Good": 3, "VeryGood": 4}  # The rating that makes a clip a highlight, at each level.


def saliency(predicted: np.ndarray, duration_seconds: float) -> np.ndarray:
    """Score each clip from ranked windows. Each window adds a hump over its span, of height 1 / rank squared."""
    clip_count = max(int(duration_seconds / CLIP_SECONDS), 1)
    clip_middles = (np.arange(clip_count) + 0.5) * CLIP_SECONDS
    windows = predicted[:, :2]
    centres = windows.mean(1)
    half_widths = np.maximum(np.diff(windows)[:, 0] / 2, CLIP_SECONDS / 2)
    distances = (clip_middles[:, None] - centres) / half_widths  # [clips, windows]
    humps = 1 / (1 + distances**4)
    heights = 1 / np.arange(1, len(windows) + 1) ** 2
    return humps @ heights


def per_query(scores: Sequence[np.ndarray], queries: Sequence[Query]) -> PerQuery:
    """Return the highlight metrics, or none unless every query has ratings."""
    if not all(query.saliency and query.duration_seconds for query in queries):
        return {}
    ratings = [_ratings(query) for query in queries]
    values = {}
    for level, least_rating in LEAST_RATINGS.items():
        precisions = []
        hits = []
        for clip_scores, clip_ratings in zip(scores, ratings, strict=True):
            is_highlight = clip_ratings >= least_rating
            precisions.append(_mean_average_precision(clip_scores, is_highlight))
            hits.append(_best_clip_is_highlight(clip_scores, is_highlight))
        values[f"HL-{level}-mAP"] = np.array(precisions)
        values[f"HL-{level}-Hit1"] = np.array(hits, float)
    return values


def _ratings(query: Query) -> np.ndarray:
    """Return `[clips, annotators]` ratings, with 0 for a clip that nobody rated."""
    rated = np.array(query.saliency)  # [rated clips, 1 + annotators]
    rated_clips = rated[:, 0]
    annotator_count = rated.shape[1] - 1
    clips_in_video = int((query.duration_seconds or 0) / CLIP_SECONDS)
    clip_count = max(clips_in_video, rated_clips.max() + 1)
    ratings = np.zeros((clip_count, annotator_count))
    ratings[rated_clips] = rated[:, 1:]
    return ratings


def _best_clip_is_highlight(scores: np.ndarray, is_highlight: np.ndarray) -> bool:
    if not len(scores):
        return False
    best = int(scores.argmax())
    return best < len(is_highlight) and bool(is_highlight[best].any())


def _mean_average_precision(scores: np.ndarray, is_highlight: np.ndarray) -> float:
    """Average over the annotators. As in the official scorer, clips of equal score are one point of the curve."""
    clip_count = len(is_highlight)
    unscored_count = max(clip_count - len(scores), 0)
    scores = np.pad(scores, (0, unscored_count))[:clip_count]
    order = np.argsort(-scores, kind="stable")
    differs_from_next = np.append(np.diff(scores[order]) != 0, True)
    points = np.flatnonzero(differs_from_next)
    found = is_highlight[order].cumsum(0)[points]  # [points, annotators]
    precision = found / (points[:, None] + 1)
    interpolated = np.maximum.accumulate(precision[::-1])[::-1]
    recall_rises = np.diff(found, axis=0, prepend=0) > 0
    by_annotator = (interpolated * recall_rises).sum(0) / np.maximum(recall_rises.sum(0), 1)
    return float(by_annotator.mean())
