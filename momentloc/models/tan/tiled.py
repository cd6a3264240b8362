"""The map network as fast convolutions over the tiles that hold useful cells.

Activations are `[slot, B, H]`. A slot is one cell of one output tile, and the last slot
is always zero: tiles read it wherever the map is dead. A layer takes its tiles a chunk
at a time, through scratch buffers, and keeps only its input and output for the backward pass.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from momentloc.models.tan import transforms

# Rows of each batched product: enough to pay for reading the transformed weights.
CHUNK_ROWS = 768
TYPICAL_BATCH = 32
_scratch = threading.local()


def scratch(name: str, like: Tensor, *shape: int) -> Tensor:
    """A reused buffer. A fresh one of this size would page-fault on every use."""
    buffers, key, size = vars(_scratch), f"{name} {like.device} {like.dtype}", int(np.prod(shape))
    if key not in buffers or len(buffers[key]) < size:
        with torch.inference_mode(False):
            buffers[key] = torch.empty(size, device=like.device, dtype=like.dtype)
    return buffers[key][:size].view(shape)


def cover(needed: np.ndarray, side: int) -> np.ndarray:
    """`[T, 2]` corners of side x side tiles that cover the true cells, laid in bands."""
    layouts = []
    for offset in range(side):
        corners = []
        for top in range(-offset, len(needed), side):
            free_from = 0
            for column in np.flatnonzero(needed[max(top, 0) : top + side].any(0)).tolist():
                if column >= free_from:
                    corners.append((top, column))
                    free_from = column + side
        layouts.append(corners)
    return np.array(min(layouts, key=len))


@dataclass(frozen=True, eq=False)
class Layer:
    inputs: Tensor  # [P, n * n]
    weights: Tensor  # [P, K * K]
    outputs: Tensor  # [m * m, P]
    sources: Tensor  # [n * n, T]: the input slot under each cell of each tile
    scale: Tensor  # [m * m, T, 1, 1]

    def chunks(self, batch: int) -> Iterator[slice]:
        tiles = self.sources.shape[1]
        count = -(-tiles * batch // CHUNK_ROWS)
        step = -(-tiles // count)
        return (slice(start, min(start + step, tiles)) for start in range(0, tiles, step))

    def by_tile(self, slots: Tensor) -> Tensor:
        return slots[:-1].view(*self.scale.shape[:2], *slots.shape[1:])  # [m * m, T, B, H]

    def transform_weight(self, weight: Tensor) -> Tensor:
        hidden = len(weight)
        taps = weight.reshape(hidden * hidden, -1).to(self.weights.dtype)
        out = scratch("weight", taps, len(self.weights), hidden * hidden)
        return torch.mm(self.weights, taps.T, out=out).view(-1, hidden, hidden)  # [P, out, in]

    def transform_tiles(self, slots: Tensor, chunk: slice) -> Tensor:
        sources = self.sources[:, chunk].flatten()
        tiles = torch.index_select(slots, 0, sources, out=scratch("tiles", slots, len(sources), *slots.shape[1:]))
        tiles = tiles.view(len(self.sources), -1)  # [n * n, tiles * B * H]
        out = torch.mm(self.inputs, tiles, out=scratch("spectrum", slots, len(self.inputs), tiles.shape[1]))
        return out.view(len(out), -1, slots.shape[2])  # [P, tiles * B, H]


class Convolve(torch.autograd.Function):
    """scale * relu(convolution + bias). Every product has `out=`, so autocast leaves it alone."""

    @staticmethod
    def forward(ctx: Any, slots: Tensor, weight: Tensor, bias: Tensor, layer: Layer) -> Tensor:
        result = slots.new_empty(layer.scale.numel() + 1, *slots.shape[1:])
        result[-1] = 0
        kernel, bias = layer.transform_weight(weight), bias.to(slots.dtype)
        for chunk in layer.chunks(slots.shape[1]):
            spectrum = layer.transform_tiles(slots, chunk)
            product = torch.bmm(spectrum, kernel.mT, out=scratch("product", slots, *spectrum.shape))
            cells = layer.by_tile(result)[:, chunk]
            torch.mm(layer.outputs, product.flatten(1), out=cells.view(len(cells), -1))
            cells.add_(bias).relu_().mul_(layer.scale[:, chunk])
        ctx.layer = layer
        ctx.save_for_backward(slots, weight, result)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        layer: Layer = ctx.layer
        slots, weight, result = ctx.saved_tensors
        grad_result, grad_slots = layer.by_tile(grads[0].contiguous()), torch.zeros_like(slots)
        kernel = layer.transform_weight(weight)
        grad_kernel = scratch("grad_kernel", slots, *kernel.shape)
        grad_bias = weight.new_zeros(len(weight))
        for chunk in layer.chunks(slots.shape[1]):
            active = layer.by_tile(result)[:, chunk]
            grad = torch.sign(active, out=scratch("tiles", slots, *active.shape))
            grad.mul_(layer.scale[:, chunk]).mul_(grad_result[:, chunk])
            grad_bias += grad.view(-1, len(weight)).sum(0)
            grad_product = scratch("product", slots, len(kernel), grad[0].numel())
            torch.mm(layer.outputs.T, grad.flatten(1), out=grad_product)
            spectrum = layer.transform_tiles(slots, chunk)
            grad_product = grad_product.view_as(spectrum)
            grad_kernel.baddbmm_(grad_product.mT, spectrum, beta=int(chunk.start > 0))
            grad_spectrum = torch.bmm(grad_product, kernel, out=spectrum).flatten(1)
            grad_tiles = scratch("tiles", slots, len(layer.sources), grad_spectrum.shape[1])
            torch.mm(layer.inputs.T, grad_spectrum, out=grad_tiles)
            grad_slots.index_add_(0, layer.sources[:, chunk].flatten(), grad_tiles.view(-1, *slots.shape[1:]))
        grad_weight = torch.mm(grad_kernel.flatten(1).T, layer.weights)  # [out * in, K * K]
        return grad_slots, grad_weight.view(weight.shape).to(weight.dtype), grad_bias, None


class TilePlan:
    """The tiles and the cheapest transform of every layer, for one mask and number format."""

    def __init__(
        self,
        cells: np.ndarray,
        scales: list[np.ndarray],
        kernel: int,
        hidden: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        options = transforms.options(kernel)
        border = max(option.size for option in options) + kernel  # room for tiles that overhang
        scales = [np.pad(scale, border) for scale in scales]
        slot_at = np.full(scales[0].shape, len(cells))
        slot_at[tuple((cells + border).T)] = np.arange(len(cells))
        self.dtype, self.layers = dtype, []
        for scale in scales:
            layouts = [(option, cover(scale > 0, option.size - kernel + 1)) for option in options]
            transform, corners = min(layouts, key=lambda layout: _multiplies(layout[0], layout[1], hidden))
            read = _cells_of(corners - kernel // 2, transform.size)
            written = _cells_of(corners, transform.size - kernel + 1)
            numbers = [
                transform.inputs,
                transform.weights,
                transform.outputs,
                scale[written][..., None, None],
            ]
            inputs, weights, outputs, factor = (torch.tensor(n, device=device, dtype=dtype) for n in numbers)
            self.layers.append(Layer(inputs, weights, outputs, torch.tensor(slot_at[read], device=device), factor))
            slot_at = np.full(scale.shape, factor.numel())
            slot_at[written] = np.arange(factor.numel()).reshape(written[0].shape)
        self.candidate_slots = torch.tensor(slot_at[tuple((cells + border).T)], device=device)

    def run(self, features: Tensor, parameters: list[tuple[Any, Any]]) -> Tensor:
        slots = torch.nn.functional.pad(features.to(self.dtype), (0, 0, 0, 0, 0, 1)).contiguous()
        for layer, (weight, bias) in zip(self.layers, parameters, strict=True):
            slots = Convolve.apply(slots, weight, bias, layer)
        return slots.index_select(0, self.candidate_slots)


def _multiplies(transform: transforms.Transform, corners: np.ndarray, hidden: int) -> int:
    return len(corners) * TYPICAL_BATCH * transform.multiplies(hidden) + transform.weights.size * hidden


def _cells_of(corners: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns, each `[side * side, T]`, of the cells of the tiles at `corners`."""
    rows, columns = np.indices((side, side)).reshape(2, -1, 1)
    return rows + corners[:, 0], columns + corners[:, 1]
