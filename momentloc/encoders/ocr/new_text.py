"""Notices text that appears where none was, as a dense patch of new edges that stay still."""

from collections.abc import Iterable

import cv2
import numpy as np

from momentloc.encoders.ocr.strokes import CELL, MeasuredFrame, Rectangle

# Windows, as (columns, rows) of cells, and how many edges their rows of pixels must cross. The first is for small
# letters and the second for large ones. A pointer has too few edges for either.
WINDOWS = {(12, 2): 80, (32, 8): 280}
DOUBT_HALF_LIFE_SAMPLES = 600


class NewText:
    """Each false alarm doubles the evidence that its place needs, so that a speaker's camera soon raises no more."""

    def __init__(self) -> None:
        self._doubt = np.zeros(())  # [rows, columns] of cells, once there was an alarm: how many doublings
        self._alarms = np.zeros((), bool)

    def appears(
        self, frame: MeasuredFrame, last_read: MeasuredFrame, following: MeasuredFrame, known: Iterable[Rectangle]
    ) -> bool:
        crossings = frame.new_crossings(last_read, following)
        for box in known:
            crossings[box.pixels] = False
        counts = _cell_sums(crossings)
        sums = [cv2.boxFilter(counts, -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT) for size in WINDOWS]
        strength = np.max([own / least for own, least in zip(sums, WINDOWS.values(), strict=True)], 0)
        self._doubt = self._doubt * 0.5 ** (1 / DOUBT_HALF_LIFE_SAMPLES)
        self._alarms = (strength >= 2**self._doubt) & (counts > 0)
        return bool(self._alarms.any())

    def learn(self, found: Iterable[Rectangle]) -> None:
        """Be told where the frame that was last shown to `appears` did have text."""
        has_text = np.zeros(self._alarms.shape, bool)
        for box in found:
            has_text[box.top // CELL : box.bottom // CELL + 1, box.left // CELL : box.right // CELL + 1] = True
        near_text = _around(has_text)
        is_false = _around(self._alarms & ~near_text)
        self._doubt = np.where(has_text, 0, self._doubt + is_false)


def _cell_sums(mask: np.ndarray) -> np.ndarray:
    rows, columns = mask.shape[0] // CELL, mask.shape[1] // CELL
    totals = cv2.integral(mask.view(np.uint8))[::CELL, ::CELL][: rows + 1, : columns + 1]
    return np.diff(np.diff(totals, axis=0), axis=1).astype(np.float32)


def _around(cells: np.ndarray) -> np.ndarray:
    return cv2.dilate(cells.astype(np.uint8), np.ones((7, 13), np.uint8)).astype(bool)
