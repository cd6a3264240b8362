"""The mean of a video's rows over any span of time, from running sums.

A row counts in proportion to how much of it the span covers. A span outside the video has a mean of zero.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from momentloc.models.tensors import send

LEAST_SPAN_ROWS = 1e-3  # a span that covers less of the video than this is empty


def running_sums(rows: Tensor) -> Tensor:
    """Return a `[T + 2, D]` table for `[T, D]` rows: the sum before each row, the sum of them all, and their mean.

    The mean is subtracted from each row first, which keeps the sums of a long video small enough for fp32.
    """
    mean = rows.mean(0, keepdim=True)
    return torch.cat([torch.zeros_like(mean), (rows - mean).cumsum(0), mean])


def mean_row(sums: Tensor) -> Tensor:
    """Return the `[D]` mean of all the rows, from their `running_sums`."""
    return sums[-1]


def means_from_sums(sums: Tensor, duration_seconds: float, spans: np.ndarray) -> Tensor:
    """Return the `[C, D]` means over `[C, 2]` spans in seconds, from a whole video's `running_sums`."""
    return _means_between(sums, _positions(spans, duration_seconds, row_count=len(sums) - 2))


def span_means(rows: Tensor, duration_seconds: float, spans: np.ndarray) -> Tensor:
    """Return the `[C, D]` means of `[T, D]` rows over `[C, 2]` spans in seconds. Only covered rows are summed."""
    positions = _positions(spans, duration_seconds, len(rows))
    first_row = min(int(positions.min()), len(rows) - 1)
    last_row = int(positions.max())
    return _means_between(running_sums(rows[first_row : last_row + 1]), positions - first_row)


def _positions(spans: np.ndarray, duration_seconds: float, row_count: int) -> np.ndarray:
    """Return the `[C, 2]` ends of the spans, in rows and their fractions."""
    return np.clip(spans / duration_seconds, 0, 1) * row_count


def _means_between(sums: Tensor, positions: np.ndarray) -> Tensor:
    """Each mean is a weighted total of five rows of the table: the two around each end, and the mean row."""
    row_count = len(sums) - 2
    row = np.minimum(positions.astype(np.int64), row_count - 1)  # [C, 2], the row in which each end falls
    share_of_row = positions - row
    width = positions[:, 1:] - positions[:, :1]  # [C, 1]
    end_weights = np.array([-1, 1]) / np.maximum(width, LEAST_SPAN_ROWS)  # [C, 2]

    places = np.column_stack([row, row + 1, np.full(len(row), row_count + 1)])  # [C, 5]
    weights = np.column_stack([end_weights * (1 - share_of_row), end_weights * share_of_row, np.ones(len(row))])
    weights *= width > LEAST_SPAN_ROWS
    return functional.embedding_bag(
        send(torch.from_numpy(places), sums.device),
        sums,
        per_sample_weights=send(torch.from_numpy(weights).to(sums.dtype), sums.device),
        mode="sum",
    )
