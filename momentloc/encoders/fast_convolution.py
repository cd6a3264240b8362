"""Winograd's F(4x4, 3x3) for frozen layers: a quarter of the products, for a CPU that has only fp32."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

TILE, READ = 4, 6  # sides of an output tile and of the input under it
POINTS = (0, 1, -1, 0.5, -2)  # these round less than the usual 0, 1, -1, 2, -2
MIN_CHANNELS = 64  # below this the transforms cost more than they save
MIN_SIDE = 6  # or the tiles hang over the edge
CHUNK_TILES = 400  # enough to pay for reading the weights, and few enough to stay in cache


def accelerate(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d or type(layer) is nn.Conv3d:
            sizes = [set(getattr(layer, name)) for name in ("kernel_size", "stride", "padding", "dilation")]
            plain = sizes == [{3}, {1}, {1}, {1}] and layer.groups == 1 and layer.padding_mode == "zeros"
            if plain and layer.in_channels >= MIN_CHANNELS:
                # The layer itself stays, for the models that read its attributes.
                vars(layer)["forward"] = _Winograd(layer)


def _evaluation(terms: int) -> np.ndarray:
    """`[READ, terms]`: a polynomial's coefficients to its values at POINTS and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _in_two_dimensions(matrix: np.ndarray) -> Tensor:
    return torch.from_numpy(np.kron(matrix, matrix)).float()


class _Winograd:
    """A 3-D convolution is three such 2-D ones, of the frames before, at and after."""

    def __init__(self, layer: nn.Conv2d | nn.Conv3d) -> None:
        self.direct = layer.forward
        self.inputs = _in_two_dimensions(np.linalg.inv(_evaluation(READ)).T)
        self.outputs = _in_two_dimensions(_evaluation(TILE).T)
        taps = layer.weight.detach().reshape(layer.out_channels, layer.in_channels, -1, 9)
        self.kernels = torch.einsum("pk,oitk->tpio", _in_two_dimensions(_evaluation(3)), taps).contiguous()
        self.bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias.detach()

    def __call__(self, maps: Tensor) -> Tensor:  # [B, C, H, W] or [B, C, T, H, W]
        if min(maps.shape[-2:]) < MIN_SIDE:
            return self.direct(maps)
        clips = (maps if maps.dim() == 5 else maps[:, :, None]).movedim(1, -1)  # [B, T, H, W, C]
        count, frames, height, width, _ = clips.shape
        down, across = -(-height // TILE), -(-width // TILE)
        result = clips.new_empty(count, frames, down, TILE, across, TILE, len(self.bias))
        clips_at_once = max(CHUNK_TILES // (frames * down * across), 1)
        rows_at_once = max(CHUNK_TILES // (frames * across), 1)
        for some, out in zip(clips.split(clips_at_once), result.split(clips_at_once), strict=True):
            padded = functional.pad(some, (0, 0, 1, across * TILE + 1 - width, 1, down * TILE + 1 - height))
            tiles = padded.unfold(2, READ, TILE).unfold(3, READ, TILE).permute(5, 6, 1, 0, 2, 3, 4)
            for band, cells in zip(tiles.split(rows_at_once, 4), out.split(rows_at_once, 2), strict=True):
                self._convolve(band, cells.permute(3, 5, 1, 0, 2, 4, 6))
        result = result.view(count, frames, down * TILE, across * TILE, -1)[:, :, :height, :width]
        return (result if maps.dim() == 5 else result[:, 0]).contiguous().movedim(-1, 1)

    def _convolve(self, tiles: Tensor, out: Tensor) -> None:
        """`[READ, READ, T, ..., C]` into `[TILE, TILE, T, ..., out_channels]`."""
        spectrum = (self.inputs @ tiles.reshape(READ * READ, -1)).view(READ * READ, -1, tiles.shape[-1])
        product = spectrum @ self.kernels[len(self.kernels) // 2]
        if len(self.kernels) == 3 and tiles.shape[2] > 1:
            frame = spectrum.shape[1] // tiles.shape[2]
            product[:, frame:].baddbmm_(spectrum[:, :-frame], self.kernels[0])
            product[:, :-frame].baddbmm_(spectrum[:, frame:], self.kernels[2])
        torch.add((self.outputs @ product.flatten(1)).view(out.shape), self.bias, out=out)
