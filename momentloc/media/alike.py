"""Tells a change in the picture from sensor noise, so that a still scene is embedded only once.

Frames are compared by cells, each the mean of 4 x 4 pixels of the scaled frame. Differences are in levels of 255.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# A cell has changed if it differs by more than CELL_LEVELS plus CELL_NOISES standard deviations of the noise.
CELL_LEVELS = 8
CELL_NOISES = 5
MAX_NOISE_LEVELS = 2  # A larger standard deviation comes from movement, not from noise.
MEDIAN_TO_DEVIATION = 1.48  # the standard deviation of normal noise, over the median of its size

# The light has changed if the mean of any region differs by more than REGION_LEVELS.
REGION_LEVELS = 3
REGIONS_PER_SIDE = 8

# A clock in the picture changes all the time in one small place, and is ignored. A cell is restless if it changed in
# more than RESTLESS_SHARE of about the last RESTLESS_FRAMES frames.
RESTLESS_SHARE = 0.4
RESTLESS_FRAMES = 20
CLOCK_REACH_CELLS = (1, 8)  # how far, down and across, a clock's slower digits may be from its restless ones
MAX_CLOCK_SHARE = 0.025  # Anything that covers more of the picture is not a clock.


class Anchor:
    """The last frame that was kept. Frames are compared with it, and not with each other, so a slow drift adds up."""

    def __init__(self) -> None:
        self.kept: np.ndarray | None = None  # [rows, columns, 3] cells

    def is_alike(self, frame: np.ndarray) -> bool:
        """Whether a frame looks like the anchor. If not, it becomes the anchor. Give it each sampled frame in turn."""
        cells = _cells(frame)
        if self.kept is None:
            self.kept = cells
            self.previous = cells
            self.change_rate = np.zeros(cells.shape[:2])  # [rows, columns]: how often each cell has changed of late
            return False
        just_changed = _changed_cells(cells - self.previous).astype(float)
        self.change_rate += (just_changed - self.change_rate) / RESTLESS_FRAMES
        self.previous = cells

        in_clock = self._clock_cells()
        difference = np.where(in_clock[..., None], 0, cells - self.kept)  # [rows, columns, 3]
        if _changed_cells(difference).any() or _light_changed(difference):
            self.kept = cells
            return False
        return True

    def _clock_cells(self) -> np.ndarray:
        """`[rows, columns]`: whether each cell seems to be part of a clock."""
        mask = self.change_rate > RESTLESS_SHARE
        if 0 < mask.mean() <= MAX_CLOCK_SHARE:
            padded = np.pad(mask, [(reach, reach) for reach in CLOCK_REACH_CELLS])
            window_shape = [2 * reach + 1 for reach in CLOCK_REACH_CELLS]
            windows = sliding_window_view(padded, window_shape)  # [rows, columns, *window_shape]
            mask = np.asarray(windows.any((2, 3)))
        if mask.mean() > MAX_CLOCK_SHARE:
            return np.zeros_like(mask)
        return mask


def _cells(frame: np.ndarray) -> np.ndarray:
    """`[rows, columns, 3]` means of cells. They overlap by half, so that no small thing falls between them."""
    even_height = frame.shape[0] // 2 * 2
    even_width = frame.shape[1] // 2 * 2
    pixels = frame[:even_height, :even_width].astype(np.float32)
    sums_2x1 = pixels[::2] + pixels[1::2]
    sums_2x2 = sums_2x1[:, ::2] + sums_2x1[:, 1::2]
    sums_4x2 = sums_2x2[:-1] + sums_2x2[1:]
    return (sums_4x2[:, :-1] + sums_4x2[:, 1:]) / 16


def _changed_cells(difference: np.ndarray) -> np.ndarray:
    """`[rows, columns]`: whether each cell differs, in any colour, by more than noise explains."""
    levels = np.abs(difference)
    # The median measures the noise even when a part of the picture has really changed.
    median_levels = float(np.median(levels[::2, ::2]))
    noise_levels = min(MEDIAN_TO_DEVIATION * median_levels, MAX_NOISE_LEVELS)
    return (levels > CELL_LEVELS + CELL_NOISES * noise_levels).any(2)


def _light_changed(difference: np.ndarray) -> bool:
    """Whether any region has changed as a whole. This also finds something that is large but too faint for a cell."""
    region_side = len(difference) // REGIONS_PER_SIDE  # in cells
    covered_side = REGIONS_PER_SIDE * region_side
    covered = difference[:covered_side, :covered_side]
    regions = covered.reshape(REGIONS_PER_SIDE, region_side, REGIONS_PER_SIDE, region_side, 3)
    region_means = regions.mean((1, 3))
    return bool(np.abs(region_means).max() > REGION_LEVELS)
