"""Confidence intervals and p-values. They resample videos, because the queries of one video are not independent."""

import logging
from collections.abc import Sequence

import numpy as np

from momentloc.metrics.measures import PerQuery

log = logging.getLogger(__name__)

RESAMPLES = 2000  # The draws of a bootstrap.
PERMUTATIONS = 10_000  # The draws of a paired permutation test.
FEW_VIDEOS = 10
FEW_VIDEOS_WARNING = f"With under {FEW_VIDEOS} videos in this split, the interval is too narrow to trust"

PerDraw = dict[str, np.ndarray]  # Each metric's mean in each draw of a bootstrap.


def intervals(values: PerQuery, videos: Sequence[str]) -> dict[str, list[float]]:
    """Return the 95% bootstrap interval of each metric, in percent. `videos` names each query's video."""
    [draws] = resample([[values]], videos)
    return bounds(draws)


def resample(groups: Sequence[Sequence[PerQuery]], videos: Sequence[str]) -> list[PerDraw]:
    """Bootstrap each group of runs. All groups share the draws of the videos, and each draws its own runs."""
    rng = np.random.default_rng(0)
    video_count = len(np.unique(videos))
    if video_count < FEW_VIDEOS:
        log.warning("%s", FEW_VIDEOS_WARNING)
    times_drawn = np.zeros((RESAMPLES, video_count))
    for row in times_drawn:
        drawn = rng.integers(video_count, size=video_count)
        row[:] = np.bincount(drawn, minlength=video_count)

    draws = []
    for runs in groups:
        sums = np.array([_sums_by_video(values, videos) for values in runs])  # [runs, 2, metrics, videos]
        totals, counts = (sums @ times_drawn.T).swapaxes(0, 1)  # Each is [runs, metrics, draws].
        run_means = np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)
        drawn_runs = rng.integers(len(runs), size=(len(runs), 1, RESAMPLES))
        means = np.take_along_axis(run_means, drawn_runs, 0).mean(0)  # [metrics, draws]
        metric_names = list(runs[0])
        draws.append(dict(zip(metric_names, means, strict=True)))
    return draws


def bounds(draws: PerDraw) -> dict[str, list[float]]:
    """Return the range that holds the middle 95% of each metric's draws, in percent."""
    return {name: np.nanpercentile(100 * means, [2.5, 97.5]).round(2).tolist() for name, means in draws.items()}


def bootstrap_p_values(differences: PerDraw) -> dict[str, float]:
    """Return two-sided p-values, from how often a draw's difference falls on the rarer side of zero."""
    p_values = {}
    for name, draws in differences.items():
        rarer_count = int(min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0)))
        two_sided = 2 * (rarer_count + 1) / (RESAMPLES + 1)
        p_values[name] = round(min(two_sided, 1), 4)
    return p_values


def paired_p_values(differences: PerQuery, videos: Sequence[str]) -> dict[str, float]:
    """Return two-sided p-values, from how often swapping the systems on random videos gives as large a difference."""
    totals, _ = _sums_by_video(differences, videos)
    metric_count, video_count = totals.shape
    observed = np.abs(totals.sum(1)) - 1e-9  # The margin lets a tie count despite rounding.
    rng = np.random.default_rng(0)
    times_as_large = np.zeros(metric_count, int)
    for _ in range(PERMUTATIONS):
        signs = rng.choice([-1.0, 1.0], video_count)
        times_as_large[np.abs(totals @ signs) >= observed] += 1
    p_values = (times_as_large + 1) / (PERMUTATIONS + 1)
    return dict(zip(differences, p_values.round(4).tolist(), strict=True))


def _sums_by_video(values: PerQuery, videos: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each metric's total, and the number of queries that it covers. Both are `[metrics, videos]`."""
    _, video_of_query = np.unique(videos, return_inverse=True)
    totals = [np.bincount(video_of_query, weights=np.nan_to_num(column)) for column in values.values()]
    counts = [np.bincount(video_of_query, weights=~np.isnan(column)) for column in values.values()]
    return np.array(totals), np.array(counts)
