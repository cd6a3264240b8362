"""The paper's two ways to turn `[N, B, H]` features of clips into `[C, B, H]` features of candidates."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from momentloc.models.tan import candidates


class MaxPooled(nn.Module):
    """Takes the maximum over each candidate's clips.

    Level k of a table holds the maximum over every window of 2^k clips. Two windows of one level cover any candidate:
    one begins at its first clip, and the other ends at its last.
    """

    windows: Tensor  # [2, C]: the table's rows for each candidate's two windows

    def __init__(self, clips: int, sparse: bool) -> None:
        super().__init__()
        first, last = candidates.cells(clips, sparse).T
        level = np.log2(last - first + 1).astype(int)  # [C]
        self.levels = int(level.max()) + 1

        rows_per_level = [clips - 2**k + 1 for k in range(self.levels)]
        level_start = np.cumsum([0, *rows_per_level])[level]
        opening_window = level_start + first
        closing_window = level_start + last + 1 - 2**level
        self.register_buffer("windows", torch.from_numpy(np.stack([opening_window, closing_window])), persistent=False)

    def forward(self, clips: Tensor) -> Tensor:
        levels = [clips]
        for level in range(self.levels - 1):
            below = levels[-1]
            width = 2**level
            levels.append(torch.maximum(below[:-width], below[width:]))
        table = torch.cat(levels)
        opening = table.index_select(0, self.windows[0])
        closing = table.index_select(0, self.windows[1])
        return torch.maximum(opening, closing)


class StackedConvolutions(nn.Module):
    """Has one convolution for each length of candidate, which reads the features of the length before it."""

    def __init__(self, clips: int, sparse: bool, hidden: int) -> None:
        super().__init__()
        self.chain = nn.ModuleList([nn.Conv1d(hidden, hidden, kernel_size=1)])
        spacings = [spacing for _, spacing in candidates.scales(clips, sparse)]
        for previous_spacing, spacing in pairwise(spacings):
            if spacing == previous_spacing:
                self.chain.append(nn.Conv1d(hidden, hidden, kernel_size=2))
            else:
                self.chain.append(nn.Conv1d(hidden, hidden, kernel_size=3, stride=2))

    def forward(self, clips: Tensor) -> Tensor:
        features = clips.permute(1, 2, 0)  # [B, H, N]
        by_length = []
        for convolution in self.chain:
            features = convolution(features)  # [B, H, candidates of this length]
            by_length.append(features)
        return torch.cat(by_length, 2).permute(2, 0, 1)
