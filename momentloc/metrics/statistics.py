"""Uncertainty. Queries of one video are not independent, so videos are what is resampled."""

import logging
from collections.abc import Sequence

import numpy as np

from momentloc.metrics.measures import PerQuery

log = logging.getLogger(__name__)
RESAMPLES = 2000
FEW_VIDEOS = 10
FEW_VIDEOS_WARNING = f"With under {FEW_VIDEOS} videos in this split, the interval is too narrow to trust"


def intervals(values: PerQuery, videos: Sequence[str]) -> dict[str, list[float]]:
    """The 95% bootstrap interval of each metric, in percent."""
    return bounds(resample([[values]], videos)[0])


def resample(groups: Sequence[Sequence[PerQuery]], videos: Sequence[str]) -> list[PerQuery]:
    """Each group's mean over many draws of the videos, which all groups share, and of its own runs."""
    sums = [np.array([_by_video(values, videos) for values in group]) for group in groups]  # [runs, 2, metrics, videos]
    count, rng = sums[0].shape[3], np.random.default_rng(0)
    if count < FEW_VIDEOS:
        log.warning("%s", FEW_VIDEOS_WARNING)
    times = np.array([np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)], float)
    draws = []
    for group, each in zip(groups, sums, strict=True):
        totals, counts = (each @ times.T).swapaxes(0, 1)  # [runs, metrics, draws]
        means = np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)
        chosen = rng.integers(len(group), size=(len(group), 1, RESAMPLES))
        draws.append(dict(zip(group[0], np.take_along_axis(means, chosen, 0).mean(0), strict=True)))
    return draws


def bounds(draws: PerQuery) -> dict[str, list[float]]:
    return {name: np.nanpercentile(100 * each, [2.5, 97.5]).round(2).tolist() for name, each in draws.items()}


def bootstrap_p_values(differences: PerQuery) -> dict[str, float]:
    """Two-sided: how often a draw's difference falls on the other side of zero."""
    rarer = {name: int(min((each <= 0).sum(), (each >= 0).sum())) for name, each in differences.items()}
    return {name: round(min(2 * (count + 1) / (RESAMPLES + 1), 1), 4) for name, count in rarer.items()}


def paired_p_values(differences: PerQuery, videos: Sequence[str]) -> dict[str, float]:
    """Two-sided: how often swapping the two systems on random videos gives as large a difference."""
    totals, _ = _by_video(differences, videos)
    rng = np.random.default_rng(0)
    swaps, count = 5 * RESAMPLES, totals.shape[1]
    observed = np.abs(totals.sum(1)) - 1e-9
    as_large = np.sum([np.abs(totals @ rng.choice([-1.0, 1.0], count)) >= observed for _ in range(swaps)], 0)
    return dict(zip(differences, ((as_large + 1) / (swaps + 1)).round(4).tolist(), strict=True))


def _by_video(values: PerQuery, videos: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """`[metrics, videos]` totals and counts."""
    index = np.unique(videos, return_inverse=True)[1]
    totals = [np.bincount(index, np.nan_to_num(column)) for column in values.values()]
    return np.array(totals), np.array([np.bincount(index, ~np.isnan(column)) for column in values.values()])
