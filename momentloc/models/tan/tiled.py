"""One layer of the map network as a fast convolution over T tiles, with its backward pass.

As in `transforms`, a tile reads n x n cells and writes m x m cells through P products, for a K x K kernel.
Activations are `[slots, B, H]`. A slot is one cell of one output tile. The last slot is always zero, and tiles read it
wherever the map has no live cell. A layer takes its tiles a chunk at a time, through scratch buffers, and keeps only
its input and its output for the backward pass.
"""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# About how many rows (tiles times queries) a batched product has: enough to pay for reading the transformed weights.
CHUNK_ROWS = 768

_scratch = threading.local()


def scratch(name: str, like: Tensor, *shape: int) -> Tensor:
    """Return this thread's buffer of that name, uninitialised. A fresh one of this size would page-fault each time."""
    buffers = vars(_scratch)
    key = f"{name} {like.device} {like.dtype}"
    size = math.prod(shape)
    if key not in buffers or len(buffers[key]) < size:
        with torch.inference_mode(False):  # training may reuse a buffer that was made while answering
            buffers[key] = torch.empty(size, device=like.device, dtype=like.dtype)
    return buffers[key][:size].view(shape)


@dataclass(frozen=True, eq=False)
class TiledLayer:
    """The constants of one layer: the three matrices of its transform, and where its tiles lie."""

    inputs: Tensor  # [P, n * n]
    weights: Tensor  # [P, K * K]
    outputs: Tensor  # [m * m, P]
    sources: Tensor  # [n * n, T]: the input slot under each cell of each tile
    scale: Tensor  # [m * m, T, 1, 1]: the factor of each output cell

    @property
    def tile_count(self) -> int:
        return self.sources.shape[1]

    def chunks(self, batch_size: int) -> Iterator[slice]:
        """Divide the tiles into chunks of nearly equal size."""
        chunk_count = math.ceil(self.tile_count * batch_size / CHUNK_ROWS)
        chunk_size = math.ceil(self.tile_count / chunk_count)
        for start in range(0, self.tile_count, chunk_size):
            yield slice(start, min(start + chunk_size, self.tile_count))

    def by_tile(self, slots: Tensor) -> Tensor:
        """View the layer's output slots, without the zero one, as `[m * m, T, B, H]`."""
        return slots[:-1].view(*self.scale.shape[:2], *slots.shape[1:])

    def transform_weight(self, weight: Tensor) -> Tensor:
        """Transform a convolution's `[out, in, K, K]` weight to `[P, out, in]`."""
        hidden = len(weight)
        taps = weight.reshape(hidden * hidden, -1).to(self.weights.dtype)  # [out * in, K * K]
        kernel = scratch("weight", taps, len(self.weights), hidden * hidden)
        torch.mm(self.weights, taps.T, out=kernel)
        return kernel.view(-1, hidden, hidden)

    def transform_tiles(self, slots: Tensor, chunk: slice) -> Tensor:
        """Gather a chunk's tiles from the input slots, and transform them to `[P, tiles * B, H]`."""
        _, batch_size, hidden = slots.shape
        sources = self.sources[:, chunk].flatten()
        tiles = scratch("tiles", slots, len(sources), batch_size, hidden)
        torch.index_select(slots, 0, sources, out=tiles)
        tiles = tiles.view(len(self.sources), -1)  # [n * n, tiles * B * H]

        spectrum = scratch("spectrum", slots, len(self.inputs), tiles.shape[1])
        torch.mm(self.inputs, tiles, out=spectrum)
        return spectrum.view(len(spectrum), -1, hidden)


class Convolve(torch.autograd.Function):
    """Computes `scale * relu(convolution + bias)`. Every product has `out=`, so autocast leaves it alone."""

    @staticmethod
    def forward(ctx: Any, slots: Tensor, weight: Tensor, bias: Tensor, layer: TiledLayer) -> Tensor:
        _, batch_size, hidden = slots.shape
        result = slots.new_empty(layer.scale.numel() + 1, batch_size, hidden)
        result[-1].zero_()
        kernel = layer.transform_weight(weight)
        bias = bias.to(slots.dtype)

        for chunk in layer.chunks(batch_size):
            spectrum = layer.transform_tiles(slots, chunk)
            product = scratch("product", slots, *spectrum.shape)  # [P, tiles * B, H]
            torch.bmm(spectrum, kernel.mT, out=product)
            cells = layer.by_tile(result)[:, chunk]  # [m * m, tiles, B, H]
            torch.mm(layer.outputs, product.flatten(1), out=cells.view(len(cells), -1))
            cells.add_(bias).relu_().mul_(layer.scale[:, chunk])

        ctx.layer = layer
        ctx.save_for_backward(slots, weight, result)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        layer: TiledLayer = ctx.layer
        slots, weight, result = ctx.saved_tensors
        _, batch_size, hidden = slots.shape
        kernel = layer.transform_weight(weight)
        grad_result = layer.by_tile(grads[0].contiguous())
        grad_slots = torch.zeros_like(slots)
        grad_kernel = scratch("grad_kernel", slots, *kernel.shape)
        grad_bias = weight.new_zeros(hidden)

        # The "tiles" buffer has three uses in turn, and each is finished before the next begins.
        for chunk in layer.chunks(batch_size):
            # Back through the scale and the ReLU. The output's sign is the ReLU's derivative.
            cells = layer.by_tile(result)[:, chunk]
            grad_cells = scratch("tiles", slots, *cells.shape)  # [m * m, tiles, B, H]
            torch.sign(cells, out=grad_cells)
            grad_cells.mul_(layer.scale[:, chunk]).mul_(grad_result[:, chunk])
            grad_bias += grad_cells.view(-1, hidden).sum(0)

            # Back through the output transform.
            grad_product = scratch("product", slots, len(kernel), grad_cells[0].numel())
            torch.mm(layer.outputs.T, grad_cells.flatten(1), out=grad_product)

            # Back through the product. The spectrum was not kept, so it is computed again.
            spectrum = layer.transform_tiles(slots, chunk)
            grad_product = grad_product.view_as(spectrum)
            share_kept = 0 if chunk.start == 0 else 1  # the first chunk overwrites what the buffer held
            grad_kernel.baddbmm_(grad_product.mT, spectrum, beta=share_kept)
            grad_spectrum = torch.bmm(grad_product, kernel, out=spectrum).flatten(1)

            # Back through the input transform, to the slots that the tiles were gathered from.
            grad_tiles = scratch("tiles", slots, len(layer.sources), grad_spectrum.shape[1])
            torch.mm(layer.inputs.T, grad_spectrum, out=grad_tiles)
            grad_slots.index_add_(0, layer.sources[:, chunk].flatten(), grad_tiles.view(-1, batch_size, hidden))

        grad_weight = torch.mm(grad_kernel.flatten(1).T, layer.weights)  # [out * in, K * K]
        return grad_slots, grad_weight.view(weight.shape).to(weight.dtype), grad_bias, None
