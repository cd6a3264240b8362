"""Cutting a long video into scenes, so that each resembles one training video.

A break is how much the footage changes between two rows. A video is cut at the breaks that are larger than those
that training videos have inside them.
"""

import bisect
from collections.abc import Iterable

import numpy as np
from torch import Tensor
from torch.nn import functional

REACH_ROWS = 2  # a break compares this many rows on each side, so that one odd row is not a break
SHARE_UNCUT = 0.9  # at least this share of the training videos have no break above the threshold
MEDIAN_MARGIN = 1.25  # the threshold is at least this many times the largest break of a typical training video
LEAST_THRESHOLD = 0.1  # in cosine distance


def breaks(rows: Tensor) -> np.ndarray:
    """Return the `[T - 1]` breaks between `[T, D]` rows.

    Each is the smallest cosine distance from one of the rows just before it to one of the rows just after it.
    """
    units = functional.normalize(rows.float(), dim=1)
    best_cosines = np.full(len(rows) - 1, -1.0)
    for lag in range(1, min(2 * REACH_ROWS, len(rows))):
        cosines = (units[:-lag] * units[lag:]).sum(1).cpu().numpy()  # of row n with row n + lag
        # Such a pair counts for the break after row n + shift, if both rows are within its reach.
        for shift in range(max(lag - REACH_ROWS, 0), min(lag, REACH_ROWS)):
            affected = best_cosines[shift : shift + len(cosines)]
            np.maximum(affected, cosines, out=affected)
    return 1 - best_cosines


def threshold(videos: Iterable[Tensor]) -> float:
    """Return the size above which a break starts a new scene, from the `[T, D]` rows of some training videos."""
    largest_breaks = [breaks(rows).max(initial=0) for rows in videos]
    above_most = np.quantile(largest_breaks, SHARE_UNCUT)
    above_typical = MEDIAN_MARGIN * np.median(largest_breaks)
    return float(max(above_most, above_typical, LEAST_THRESHOLD))


def split(rows: Tensor, duration_seconds: float, least_break: float, least_seconds: float) -> np.ndarray:
    """Return `[scenes, 2]` spans in seconds. The largest breaks are cut first, unless a scene would be too short."""
    sizes = breaks(rows)
    largest_first = np.argsort(-sizes, kind="stable")
    large_count = np.count_nonzero(sizes > least_break)

    edges = [0.0, duration_seconds]
    for row in largest_first[:large_count]:
        cut_seconds = (row + 1) * duration_seconds / len(rows)
        place = bisect.bisect(edges, cut_seconds)
        seconds_before = cut_seconds - edges[place - 1]
        seconds_after = edges[place] - cut_seconds
        if min(seconds_before, seconds_after) >= least_seconds:
            edges.insert(place, cut_seconds)
    return np.column_stack([edges[:-1], edges[1:]])
