"""Which cells of the start-by-end map are moments, and their features."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn


def scales(clips: int, sparse: bool) -> list[tuple[int, int]]:
    """(length, spacing of starts) in clips of each kind of candidate, shortest first: Equation 1."""
    spacings = {length: 1 << max((length - 1).bit_length() - 4, 0) if sparse else 1 for length in range(1, clips + 1)}
    return [(length, spacing) for length, spacing in spacings.items() if length % spacing == 0]


def cells(clips: int, sparse: bool) -> np.ndarray:
    """`[C, 2]`: the first and last clip of each candidate, by length and then by start."""
    return np.array(
        [
            (start, start + length - 1)
            for length, spacing in scales(clips, sparse)
            for start in range(0, clips - length + 1, spacing)
        ]
    )


class MaxPooled(nn.Module):
    """The maximum over a candidate's clips, as the larger of two power-of-two windows."""

    windows: Tensor

    def __init__(self, clips: int, sparse: bool) -> None:
        super().__init__()
        first, last = cells(clips, sparse).T
        level = np.log2(last - first + 1).astype(int)
        self.levels = int(level.max()) + 1
        offset = np.cumsum([0] + [clips - 2**k + 1 for k in range(self.levels)])[level]
        windows = np.stack([offset + first, offset + last + 1 - 2**level])
        self.register_buffer("windows", torch.from_numpy(windows), persistent=False)

    def forward(self, clips: Tensor) -> Tensor:  # [N, B, H] -> [C, B, H]
        maxima = [clips]
        for level in range(self.levels - 1):
            maxima.append(torch.maximum(maxima[-1][: -(2**level)], maxima[-1][2**level :]))
        table = torch.cat(maxima)
        return torch.maximum(table.index_select(0, self.windows[0]), table.index_select(0, self.windows[1]))


class StackedConvolutions(nn.Module):
    """One convolution for each candidate length, reading the length before it."""

    def __init__(self, clips: int, sparse: bool, hidden: int) -> None:
        super().__init__()
        self.chain = nn.ModuleList([nn.Conv1d(hidden, hidden, 1)])
        for (_, before), (_, spacing) in pairwise(scales(clips, sparse)):
            kernel, stride = (2, 1) if spacing == before else (3, 2)
            self.chain.append(nn.Conv1d(hidden, hidden, kernel, stride))

    def forward(self, clips: Tensor) -> Tensor:  # [N, B, H] -> [C, B, H]
        lengths = [clips.permute(1, 2, 0)]
        for convolution in self.chain:
            lengths.append(convolution(lengths[-1]))
        return torch.cat(lengths[1:], 2).permute(2, 0, 1)
