"""Cut a long video where it changes more than training videos do inside, so that each part resembles one of them."""

import bisect
from collections.abc import Iterable

import numpy as np
from torch import Tensor
from torch.nn import functional

REACH_ROWS = 2
SHARE_UNCUT, OVER_USUAL = 0.9, 1.25  # of the training videos' largest breaks


def breaks(rows: Tensor) -> np.ndarray:
    """`[T - 1]`: after each of `[T, D]` rows, how far the nearest of the next rows is from any of the last ones."""
    units = functional.normalize(rows.float(), dim=1)
    nearest = np.full(len(rows) - 1, -1.0)
    for lag in range(1, min(2 * REACH_ROWS, len(rows))):
        cosines = (units[:-lag] * units[lag:]).sum(1).cpu().numpy()
        for back in range(max(lag - REACH_ROWS, 0), min(lag, REACH_ROWS)):
            part = nearest[back : back + len(cosines)]
            np.maximum(part, cosines, out=part)
    return 1 - nearest


def threshold(videos: Iterable[Tensor]) -> float:
    largest = [breaks(rows).max(initial=0) for rows in videos]
    return float(max(np.quantile(largest, SHARE_UNCUT), OVER_USUAL * np.median(largest), 0.1))


def split(rows: Tensor, duration_seconds: float, least_break: float, least_seconds: float) -> np.ndarray:
    """`[scenes, 2]` seconds. The largest breaks are taken first."""
    sizes, edges = breaks(rows), [0.0, duration_seconds]
    for row in np.argsort(-sizes, kind="stable")[: (sizes > least_break).sum()]:
        place = bisect.bisect(edges, seconds := (row + 1) * duration_seconds / len(rows))
        if min(seconds - edges[place - 1], edges[place] - seconds) >= least_seconds:
            edges.insert(place, seconds)
    return np.column_stack([edges[:-1], edges[1:]])
