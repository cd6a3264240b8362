"""Compares frames by their sharp edges. Letters are made of them, and noise, light and blur hardly change them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

LONGEST_SIDE = 1280  # Frames are compared at no more than this size, and boxes are measured in those pixels.
CELL = 8  # pixels
EDGE_LEVELS = 32  # An edge is a step of at least this many grey levels over two pixels.
MOVED_LEVELS = 12  # A cell has moved if its mean differs by more than this.
KEPT_SHARE = 0.3  # An edge that keeps less than this share of its step is gone.
STEADY_SHARE = 0.35  # An edge is steady if its step changes by less than this share.
STROKE_SHARE = 0.5  # of a line's contrast; weaker edges belong to whatever is behind it


class Rectangle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def pixels(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def overlap(self, other: "Rectangle") -> float:
        """The share of this box that lies in the other."""
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        return max(width, 0) * max(height, 0) / (self.width * self.height)


class MeasuredFrame:
    """A sampled picture, with what is measured of it."""

    def __init__(self, picture: np.ndarray) -> None:
        self.picture = picture  # [height, width, 3] RGB
        self.scale = min(LONGEST_SIDE / max(picture.shape), 1)
        height, width = (max(round(side * self.scale), CELL) for side in picture.shape[:2])
        self.grey = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (width, height), interpolation=cv2.INTER_AREA)

    def box_around(self, corners: np.ndarray) -> Rectangle:
        """From `[4, 2]` corners in the picture's own pixels."""
        limits = np.array(self.grey.shape[::-1])
        left, top = np.clip(np.floor(corners.min(0) * self.scale), 0, limits - 1).astype(int).tolist()
        right, bottom = np.clip(np.ceil(corners.max(0) * self.scale), (left + 1, top + 1), limits).astype(int).tolist()
        return Rectangle(left, top, right, bottom)

    def corners_of(self, box: Rectangle) -> np.ndarray:
        """`[4, 2]`, clockwise from the top left, in the picture's own pixels."""
        corners = [(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)]
        return np.array(corners, np.float32) / self.scale

    @cached_property
    def across(self) -> np.ndarray:
        """`[height, width]`: the step in grey from each pixel's left neighbour to its right one."""
        return cv2.Sobel(self.grey, cv2.CV_16S, 1, 0, ksize=1)

    @cached_property
    def down(self) -> np.ndarray:
        return cv2.Sobel(self.grey, cv2.CV_16S, 0, 1, ksize=1)

    def steps(self, box: Rectangle) -> np.ndarray:
        """`[2, box height, box width]`: across and down."""
        return np.array([self.across[box.pixels], self.down[box.pixels]], np.float32)

    def moved_share(self, other: "MeasuredFrame") -> float:
        return float((cv2.absdiff(self._cell_means, other._cell_means) > MOVED_LEVELS).mean())

    def new_crossings(self, earlier: "MeasuredFrame", later: "MeasuredFrame") -> np.ndarray:
        """`[height, width]`: where a row crosses an edge that the earlier frame lacked and the later one still has."""
        rows, columns = self._crossings
        steps = self.across[rows, columns]
        highest, lowest = earlier._step_ranges
        earlier_steps = np.where(steps > 0, highest[rows, columns], lowest[rows, columns])
        is_new = earlier_steps / steps < KEPT_SHARE
        is_steady = np.abs(later.across[rows, columns] / steps - 1) < STEADY_SHARE
        crossings = np.zeros(self.grey.shape, bool)
        crossings[rows, columns] = is_new & is_steady
        return crossings

    @cached_property
    def _crossings(self) -> tuple[np.ndarray, ...]:
        """The row and the column of each upright edge's steepest pixel, so that a blurred edge counts only once."""
        sizes = np.abs(self.across)
        is_peak = sizes >= EDGE_LEVELS
        is_peak[:, 1:-1] &= (sizes[:, 1:-1] > sizes[:, :-2]) & (sizes[:, 1:-1] >= sizes[:, 2:])
        return np.unravel_index(np.flatnonzero(is_peak), is_peak.shape)

    @property
    def crossing_count(self) -> int:
        return len(self._crossings[0])

    @cached_property
    def _step_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The highest and the lowest step around each pixel, since an edge that shakes by a pixel is not new."""
        around = np.ones((3, 3), np.uint8)
        return cv2.dilate(self.across, around), cv2.erode(self.across, around)

    @cached_property
    def _cell_means(self) -> np.ndarray:
        height, width = self.grey.shape
        return cv2.resize(self.grey, (width // CELL, height // CELL), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Difference:
    """How a frame differs from a line's strokes."""

    kept_share: float  # of the line's strokes
    ink_share: float  # the frame's strokes, over the line's
    changed: np.ndarray  # [box height, box width]: where a stroke was lost or gained


@dataclass(frozen=True, eq=False)
class Strokes:
    """How a line of text looks."""

    box: Rectangle
    steps: np.ndarray  # [2, box height, box width]
    least_square: float  # of the step of a stroke's edge
    mask: np.ndarray  # [box height, box width]

    @classmethod
    def of(cls, frame: MeasuredFrame, box: Rectangle) -> Self:
        steps = frame.steps(box)
        squares = _dot(steps, steps)
        least_square = max(STROKE_SHARE**2 * float(np.percentile(squares, 98)), (EDGE_LEVELS / 2) ** 2)
        return cls(box, steps, least_square, squares >= least_square)

    def difference(self, frame: MeasuredFrame) -> Difference:
        steps = frame.steps(self.box)
        squares = _dot(steps, steps)
        shared = _dot(steps, self.steps)
        is_stroke = squares >= self.least_square
        lost = self.mask & (shared < KEPT_SHARE * _dot(self.steps, self.steps))
        gained = is_stroke & (shared < KEPT_SHARE * squares)
        count = max(int(np.count_nonzero(self.mask)), 1)
        kept_share = np.count_nonzero(self.mask & ~lost) / count
        return Difference(float(kept_share), float(np.count_nonzero(is_stroke) / count), lost | gained)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[0] * second[0] + first[1] * second[1]
