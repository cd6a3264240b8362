"""Which cells of the map are candidate moments."""

import numpy as np


def scales(clips: int, sparse: bool) -> list[tuple[int, int]]:
    """Return each length of a candidate, shortest first, with the spacing of its starts. Both are in clips."""
    found = []
    for length in range(1, clips + 1):
        spacing = _sparse_spacing(length) if sparse else 1
        if length % spacing == 0:
            found.append((length, spacing))
    return found


def _sparse_spacing(length: int) -> int:
    """Equation 1: the spacing is 1 for lengths up to 16, 2 up to 32, 4 up to 64, and so on."""
    doublings = max((length - 1).bit_length() - 4, 0)
    return 2**doublings


def cells(clips: int, sparse: bool) -> np.ndarray:
    """Return `[C, 2]`: the first and the last clip of each candidate, ordered by length and then by start."""
    found = []
    for length, spacing in scales(clips, sparse):
        for first in range(0, clips - length + 1, spacing):
            found.append((first, first + length - 1))
    return np.array(found)
