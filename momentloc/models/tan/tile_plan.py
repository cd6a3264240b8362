"""Choosing, for each layer of the map network, the size and the places of its tiles. `tiled` computes a layer."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from momentloc.models.tan import transforms
from momentloc.models.tan.tiled import Convolve, TiledLayer
from momentloc.models.tan.transforms import Transform

TYPICAL_BATCH = 32  # the batch size for which the cheapest tiling is chosen


class TilePlan:
    """The tiles and the transform of every layer, for one set of candidates, device and number format.

    Args:
        cells: The `[C, 2]` places of the candidates on the padded map.
        scales: Each layer's factors on the padded map. A cell is needed where its factor is above zero.
        kernel: The side of a convolution's kernel.
        hidden: The number of channels.
        device: Where the layers will run.
        dtype: The number format that they will use.
    """

    def __init__(
        self,
        cells: np.ndarray,
        scales: list[np.ndarray],
        kernel: int,
        hidden: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.dtype = dtype
        self.layers: list[TiledLayer] = []
        as_tensor = partial(torch.tensor, device=device, dtype=dtype)

        options = transforms.options(kernel)
        border = max(option.size for option in options) + kernel  # room for tiles that overhang the map
        scales = [np.pad(scale, border) for scale in scales]
        candidate_rows, candidate_columns = (cells + border).T

        slot_at = _number_slots(scales[0].shape, candidate_rows, candidate_columns)
        for scale in scales:
            transform, corners = _cheapest_tiling(scale > 0, options, hidden)
            read = _cells_of(corners - kernel // 2, transform.size)
            written = _cells_of(corners, transform.output_size)
            layer = TiledLayer(
                inputs=as_tensor(transform.inputs),
                weights=as_tensor(transform.weights),
                outputs=as_tensor(transform.outputs),
                sources=torch.tensor(slot_at[read], device=device),
                scale=as_tensor(scale[written][..., None, None]),
            )
            self.layers.append(layer)
            slot_at = _number_slots(scale.shape, *written)
        self.candidate_slots = torch.tensor(slot_at[candidate_rows, candidate_columns], device=device)

    def run(self, features: Tensor, convolutions: Iterable[Any]) -> Tensor:
        """Take `[C, B, H]` features through the layers, with the weight and the bias of each convolution."""
        slots = functional.pad(features.to(self.dtype), (0, 0, 0, 0, 0, 1)).contiguous()  # adds the zero slot
        for layer, convolution in zip(self.layers, convolutions, strict=True):
            slots = Convolve.apply(slots, convolution.weight, convolution.bias, layer)
        return slots.index_select(0, self.candidate_slots)


def _number_slots(shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the slot of each cell of a map. The given cells are numbered in order, and the rest get the zero slot."""
    zero_slot = rows.size
    slot_at = np.full(shape, zero_slot)
    slot_at[rows, columns] = np.arange(rows.size).reshape(rows.shape)
    return slot_at


def _cheapest_tiling(needed: np.ndarray, options: list[Transform], hidden: int) -> tuple[Transform, np.ndarray]:
    """Return the transform that computes the needed cells with the fewest multiplications, and its tiles' corners."""

    def multiplications(tiling: tuple[Transform, np.ndarray]) -> int:
        transform, corners = tiling
        for_tiles = len(corners) * TYPICAL_BATCH * transform.multiplies(hidden)
        for_weights = transform.weights.size * hidden
        return for_tiles + for_weights

    tilings = [(transform, _cover(needed, transform.output_size)) for transform in options]
    return min(tilings, key=multiplications)


def _cover(needed: np.ndarray, side: int) -> np.ndarray:
    """Return the `[T, 2]` top left corners of square tiles that cover the needed cells, laid in horizontal bands."""
    layouts = [_cover_in_bands(needed, side, first_top=-offset) for offset in range(side)]
    return np.array(min(layouts, key=len))


def _cover_in_bands(needed: np.ndarray, side: int, first_top: int) -> list[tuple[int, int]]:
    corners = []
    for top in range(first_top, len(needed), side):
        band = needed[max(top, 0) : top + side]
        first_uncovered = 0
        for column in np.flatnonzero(band.any(0)).tolist():
            if column >= first_uncovered:
                corners.append((top, column))
                first_uncovered = column + side
    return corners


def _cells_of(corners: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns, each `[side * side, T]`, of the cells of the tiles at `corners`."""
    rows, columns = np.indices((side, side)).reshape(2, -1, 1)
    return rows + corners[:, 0], columns + corners[:, 1]
