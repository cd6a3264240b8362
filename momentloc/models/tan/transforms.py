"""Fast convolution of one square tile, as three constant matrices.

For a flattened n x n tile x and K x K kernel w, the flattened m x m correlation,
m = n - K + 1, is `outputs @ ((inputs @ x) * (weights @ w))`.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np


@dataclass(frozen=True, eq=False)
class Transform:
    size: int  # n
    inputs: np.ndarray  # [P, n * n]
    weights: np.ndarray  # [P, K * K]
    outputs: np.ndarray  # [m * m, P]

    def multiplies(self, channels: int) -> int:
        """For one tile and one channel, the transforms included."""
        return len(self.inputs) * channels + self.inputs.size + self.outputs.size


@cache
def fourier(size: int, kernel: int) -> Transform:
    """A DFT in real numbers, three products for each conjugate pair.

    Winograd's transform needs a tenth fewer products, but its rounding errors pass 1e-4 in fp32 and ruin bf16.
    """

    def wave(frequency: tuple[int, int], side: int) -> tuple[np.ndarray, np.ndarray]:
        angle = 2 * np.pi / size * (np.array(frequency) @ np.indices((side, side)).reshape(2, -1))
        return np.cos(angle), np.sin(angle)

    products = []
    for row, column in np.ndindex(size, size):
        frequency, mirror = (row, column), (-row % size, -column % size)
        # The tile's coefficient is a - ib, the kernel's conjugate c + id, and the output wave e + if.
        (a, b), (c, d), (e, f) = (wave(frequency, side) for side in (size, kernel, size - kernel + 1))
        if frequency == mirror:
            products.append((a, c, e))
        elif frequency < mirror:
            products += [(a - b, c, 2 * (e - f)), (a, d - c, -2 * f), (b, c + d, 2 * e)]
    inputs, weights, outputs = (np.array(matrix) for matrix in zip(*products, strict=True))
    return Transform(size, inputs / size, weights, outputs.T / size)


def options(kernel: int) -> list[Transform]:
    return [fourier(size, kernel) for size in (range(kernel + 1, kernel + 10) if kernel > 1 else [1])]
