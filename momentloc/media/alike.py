"""Tell a change in the picture from sensor noise, so that a still scene is embedded once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# In levels of 255. A cell is 4 x 4 pixels of the scaled frame, and a region an eighth of its side.
CELL_LEVELS, CELL_NOISES = 8, 5
REGION_LEVELS, REGIONS = 3, 8
MOST_NOISE = 2  # more than this is movement
# A clock in the picture changes all the time, in one small place.
RESTLESS_SHARE, RESTLESS_FRAMES = 0.4, 20
CLOCK_REACH = 1, 8  # cells, down and across, to its slower digits
CLOCK_AREA = 0.025


class Anchor:
    """The last frame that was kept. Frames are compared with it, and not with each other, so a slow drift adds up."""

    def __init__(self) -> None:
        self.kept: np.ndarray | None = None

    def is_alike(self, frame: np.ndarray) -> bool:
        """Takes each sampled frame in turn. One that is not alike becomes the anchor."""
        cells = _cells(frame)
        if self.kept is None:
            self.kept, self.previous, self.restless = cells, cells, np.zeros(cells.shape[:2])
            return False
        self.restless += (_changed(cells - self.previous) - self.restless) / RESTLESS_FRAMES
        self.previous = cells
        difference = np.where(self._clock()[..., None], 0, cells - self.kept)
        if _changed(difference).any() or _light_changed(difference):
            self.kept = cells
            return False
        return True

    def _clock(self) -> np.ndarray:
        mask = self.restless > RESTLESS_SHARE
        if 0 < mask.mean() <= CLOCK_AREA:
            padded = np.pad(mask, [(reach, reach) for reach in CLOCK_REACH])
            mask = np.asarray(sliding_window_view(padded, [2 * reach + 1 for reach in CLOCK_REACH]).any((2, 3)))
        return mask & (mask.mean() <= CLOCK_AREA)


def _cells(frame: np.ndarray) -> np.ndarray:
    """Means of cells that overlap by half, so that no small thing falls between them."""
    pixels = frame[: len(frame) // 2 * 2, : frame.shape[1] // 2 * 2].astype(np.float32)
    pairs = pixels[::2] + pixels[1::2]
    quads = pairs[:, ::2] + pairs[:, 1::2]
    tall = quads[:-1] + quads[1:]
    return (tall[:, :-1] + tall[:, 1:]) / 16


def _changed(difference: np.ndarray) -> np.ndarray:
    size = np.abs(difference)
    noise = min(1.48 * float(np.median(size[::2, ::2])), MOST_NOISE)  # a standard deviation, whatever else has changed
    return (size > CELL_LEVELS + CELL_NOISES * noise).any(2)


def _light_changed(difference: np.ndarray) -> bool:
    """Also finds something large and faint."""
    side = len(difference) // REGIONS
    regions = difference[: REGIONS * side, : REGIONS * side].reshape(REGIONS, side, REGIONS, side, 3).mean((1, 3))
    return bool(np.abs(regions).max() > REGION_LEVELS)
