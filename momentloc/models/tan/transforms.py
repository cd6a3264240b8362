"""Fast convolution of one square tile, as three constant matrices.

For a flattened n x n tile x and a flattened K x K kernel w, the flattened m x m correlation, where m = n - K + 1, is
`outputs @ ((inputs @ x) * (weights @ w))`. The element-wise product in the middle has P terms.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

LARGEST_OUTPUT_SIZE = 10  # the largest m that is tried


@dataclass(frozen=True, eq=False)
class Transform:
    size: int  # n
    output_size: int  # m
    inputs: np.ndarray  # [P, n * n]
    weights: np.ndarray  # [P, K * K]
    outputs: np.ndarray  # [m * m, P]

    def multiplies(self, channels: int) -> int:
        """Count the multiplications for one channel of one tile, including those of the transforms."""
        return len(self.inputs) * channels + self.inputs.size + self.outputs.size


class _Product(NamedTuple):
    """What one of the P products takes from the tile and from the kernel, and how it adds to the output."""

    tile: np.ndarray  # [n * n]
    kernel: np.ndarray  # [K * K]
    output: np.ndarray  # [m * m]


def options(kernel: int) -> list[Transform]:
    """Return the transforms that are worth trying for a kernel of this side."""
    if kernel == 1:
        return [fourier(1, kernel)]
    return [fourier(output_size + kernel - 1, kernel) for output_size in range(2, LARGEST_OUTPUT_SIZE + 1)]


@cache
def fourier(size: int, kernel: int) -> Transform:
    """Return the discrete Fourier transform in real numbers, with three products for each conjugate pair.

    Winograd's transform needs a tenth fewer products, but its rounding errors pass 1e-4 in fp32 and ruin bf16.
    """
    output_size = size - kernel + 1
    products = []
    for row, column in np.ndindex(size, size):
        frequency = (row, column)
        conjugate = (-row % size, -column % size)
        tile_cos, tile_sin = _wave(frequency, size, side=size)
        kernel_cos, kernel_sin = _wave(frequency, size, side=kernel)
        output_cos, output_sin = _wave(frequency, size, side=output_size)
        if frequency == conjugate:  # the coefficients are real
            products.append(_Product(tile_cos, kernel_cos, output_cos))
        elif frequency < conjugate:
            # Gauss's three multiplications give the complex product. Doubling it accounts for its conjugate.
            products.append(_Product(tile_cos - tile_sin, kernel_cos, 2 * (output_cos - output_sin)))
            products.append(_Product(tile_cos, kernel_sin - kernel_cos, -2 * output_sin))
            products.append(_Product(tile_sin, kernel_cos + kernel_sin, 2 * output_cos))

    return Transform(
        size=size,
        output_size=output_size,
        inputs=np.array([product.tile for product in products]) / size,
        weights=np.array([product.kernel for product in products]),
        outputs=np.array([product.output for product in products]).T / size,
    )


def _wave(frequency: tuple[int, int], period: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosine and the sine of a plane wave on a flattened square of `side` cells a side."""
    places = np.indices((side, side)).reshape(2, -1)
    angle = 2 * np.pi / period * (np.array(frequency) @ places)
    return np.cos(angle), np.sin(angle)
