"""Uncertainty. Queries of one video are not independent, so videos are what is resampled."""

import logging
from collections.abc import Sequence

import numpy as np

from momentloc.evaluation.metrics import PerQuery

log = logging.getLogger(__name__)
RESAMPLES = 2000
FEW_VIDEOS = 10


def intervals(values: PerQuery, videos: Sequence[str]) -> dict[str, list[float]]:
    """The 95% bootstrap interval of each metric, in percent."""
    totals, counts = _by_video(values, videos)
    if len(counts) < FEW_VIDEOS:
        log.warning("With under %d videos in this split, the interval is too narrow to trust", FEW_VIDEOS)
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(len(counts), size=len(counts)), minlength=len(counts)) for _ in range(RESAMPLES))
    means = np.array([totals @ times / (counts @ times) for times in draws])
    bounds = np.percentile(100 * means, [2.5, 97.5], axis=0).round(2).T
    return dict(zip(values, bounds.tolist(), strict=True))


def paired_p_values(differences: PerQuery, videos: Sequence[str]) -> dict[str, float]:
    """Two-sided: how often swapping the two systems on random videos gives as large a difference."""
    totals, counts = _by_video(differences, videos)
    rng = np.random.default_rng(0)
    swaps = 5 * RESAMPLES
    observed = np.abs(totals.sum(1)) - 1e-9
    as_large = np.sum([np.abs(totals @ rng.choice([-1.0, 1.0], len(counts))) >= observed for _ in range(swaps)], 0)
    return dict(zip(differences, ((as_large + 1) / (swaps + 1)).round(4).tolist(), strict=True))


def _by_video(values: PerQuery, videos: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    index = np.unique(videos, return_inverse=True)[1]
    return np.array([np.bincount(index, column) for column in values.values()]), np.bincount(index)
