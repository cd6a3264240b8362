"""Faster 3 x 3 convolutions for frozen layers, on a CPU that has only fp32.

This is Winograd's F(4x4, 3x3). The input is cut into overlapping tiles of 6 x 6, and each gives 4 x 4 outputs. Tiles
and kernels are transformed so that convolving them is a plain product, which takes a quarter of the multiplications.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

OUTPUT_SIDE = 4  # of a tile of the output
INPUT_SIDE = 6  # of the tile of the input that it depends on
KERNEL_SIDE = 3
POINTS = (0, 1, -1, 0.5, -2)  # The transforms evaluate polynomials here. The usual 0, 1, -1, 2, -2 round worse.
MIN_CHANNELS = 64  # With fewer input channels, the transforms cost more than they save.
MIN_SIDE = 6  # On a smaller map, too much of each tile hangs over the edge.
CHUNK_TILES = 400  # So many tiles at once are enough to pay for reading the weights, and few enough to stay in cache.


def accelerate(network: nn.Module) -> None:
    """Replace the `forward` of each convolution that gains by it. The weights must not change afterwards."""
    for layer in network.modules():
        if (type(layer) is nn.Conv2d or type(layer) is nn.Conv3d) and _suits(layer):
            # The layer itself stays in place, because some models read its attributes.
            vars(layer)["forward"] = _Winograd(layer)


def _suits(layer: nn.Conv2d | nn.Conv3d) -> bool:
    return (
        set(layer.kernel_size) == {KERNEL_SIDE}
        and set(layer.stride) == {1}
        and set(layer.padding) == {1}
        and set(layer.dilation) == {1}
        and layer.groups == 1
        and layer.padding_mode == "zeros"
        and layer.in_channels >= MIN_CHANNELS
    )


def _evaluation_matrix(terms: int) -> np.ndarray:
    """`[INPUT_SIDE, terms]`: it takes a polynomial's coefficients to its values at POINTS and at infinity."""
    at_points = np.vander(POINTS, terms, increasing=True)
    at_infinity = np.eye(terms)[-1]
    return np.vstack([at_points, at_infinity])


def _in_two_dimensions(matrix: np.ndarray) -> Tensor:
    """The matrix that applies `matrix` to both the rows and the columns of a flattened square."""
    return torch.from_numpy(np.kron(matrix, matrix)).float()


class _Winograd:
    """A layer's `forward`. A 3-D convolution is the sum of three 2-D ones: of the frame before, itself and the next."""

    def __init__(self, layer: nn.Conv2d | nn.Conv3d) -> None:
        self.direct_forward = layer.forward
        self.input_transform = _in_two_dimensions(np.linalg.inv(_evaluation_matrix(INPUT_SIDE)).T)  # [36, 36]
        self.output_transform = _in_two_dimensions(_evaluation_matrix(OUTPUT_SIDE).T)  # [16, 36]
        kernel_transform = _in_two_dimensions(_evaluation_matrix(KERNEL_SIDE))  # [36, 9]
        weights = layer.weight.detach().reshape(layer.out_channels, layer.in_channels, -1, KERNEL_SIDE**2)
        self.kernels = torch.einsum("pk,oitk->tpio", kernel_transform, weights).contiguous()  # [1 or 3, 36, in, out]
        self.bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias.detach()

    def __call__(self, maps: Tensor) -> Tensor:  # [B, C, H, W] or [B, C, T, H, W]
        if min(maps.shape[-2:]) < MIN_SIDE:
            return self.direct_forward(maps)
        has_time = maps.dim() == 5
        clips = maps if has_time else maps[:, :, None]
        clips = clips.movedim(1, -1)  # [B, T, H, W, C]
        clip_count, frames, height, width, _ = clips.shape
        tiles_down = math.ceil(height / OUTPUT_SIDE)
        tiles_across = math.ceil(width / OUTPUT_SIDE)
        tiled_height = tiles_down * OUTPUT_SIDE
        tiled_width = tiles_across * OUTPUT_SIDE
        # The layer's own padding of 1 goes all round, and more at the right and the bottom fills the last tiles.
        padding = (0, 0, 1, 1 + tiled_width - width, 1, 1 + tiled_height - height)
        result = clips.new_empty(clip_count, frames, tiles_down, OUTPUT_SIDE, tiles_across, OUTPUT_SIDE, len(self.bias))

        # A chunk is several small clips, or a band of rows of one large clip.
        clips_at_once = max(CHUNK_TILES // (frames * tiles_down * tiles_across), 1)
        rows_at_once = max(CHUNK_TILES // (frames * tiles_across), 1)
        for some_clips, their_result in zip(clips.split(clips_at_once), result.split(clips_at_once), strict=True):
            padded = functional.pad(some_clips, padding)
            tiles = padded.unfold(2, INPUT_SIDE, OUTPUT_SIDE).unfold(3, INPUT_SIDE, OUTPUT_SIDE)
            tiles = tiles.permute(5, 6, 1, 0, 2, 3, 4)  # [6, 6, T, B, down, across, C]
            output_tiles = their_result.permute(3, 5, 1, 0, 2, 4, 6)  # [4, 4, T, B, down, across, out]
            bands = tiles.split(rows_at_once, 4)
            output_bands = output_tiles.split(rows_at_once, 4)
            for band, output_band in zip(bands, output_bands, strict=True):
                self._convolve(band, out=output_band)

        result = result.view(clip_count, frames, tiled_height, tiled_width, -1)
        result = result[:, :, :height, :width]  # [B, T, H, W, out]
        if not has_time:
            result = result[:, 0]
        return result.contiguous().movedim(-1, 1)

    def _convolve(self, tiles: Tensor, out: Tensor) -> None:
        """Convolve `[6, 6, T, ..., C]` tiles, and write the result into `[4, 4, T, ..., out_channels]`."""
        frames = tiles.shape[2]
        channels = tiles.shape[-1]
        transformed = self.input_transform @ tiles.reshape(INPUT_SIDE**2, -1)
        transformed = transformed.view(INPUT_SIDE**2, -1, channels)  # [36, tiles, C], frame after frame
        product = transformed @ self.kernels[len(self.kernels) // 2]  # [36, tiles, out]
        if len(self.kernels) == 3 and frames > 1:
            tiles_per_frame = transformed.shape[1] // frames
            product[:, tiles_per_frame:].baddbmm_(transformed[:, :-tiles_per_frame], self.kernels[0])
            product[:, :-tiles_per_frame].baddbmm_(transformed[:, tiles_per_frame:], self.kernels[2])
        outputs = self.output_transform @ product.flatten(1)  # [16, tiles * out]
        torch.add(outputs.view(out.shape), self.bias, out=out)
