"""Runs a backbone through torch, on batches of raw frames."""

import numpy as np
import torch
from torch import nn

from momentloc.encoders import fast_convolution
from momentloc.hardware import Hardware
from momentloc.recipes import Preprocessing

# A batch holds about this many pixels, as long as its number of clips stays between the two limits.
CPU_BATCH_PIXELS = 16 * 224 * 224
GPU_BATCH_PIXELS = 8 * CPU_BATCH_PIXELS
MIN_BATCH_CLIPS = 4
MAX_BATCH_CLIPS = 256
# The memory layout of a parameter, by its number of dimensions.
MEMORY_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


class Network:
    """A backbone on its device, with its normalisation."""

    def __init__(self, module: nn.Module, preprocessing: Preprocessing, hardware: Hardware) -> None:
        self.preprocessing = preprocessing
        self.hardware = hardware
        self.precision = hardware.precision
        self.module = module.eval().requires_grad_(False).to(hardware.device)
        _speed_up(self.module, hardware)
        self.mean = torch.tensor(preprocessing.mean, device=hardware.device)
        self.std = torch.tensor(preprocessing.std, device=hardware.device)
        batch_pixels = CPU_BATCH_PIXELS if hardware.device.type == "cpu" else GPU_BATCH_PIXELS
        clip_pixels = preprocessing.frames * preprocessing.crop**2
        self.batch = int(np.clip(batch_pixels // clip_pixels, MIN_BATCH_CLIPS, MAX_BATCH_CLIPS))
        self._copy_stream = torch.cuda.Stream(hardware.device) if hardware.device.type == "cuda" else None

    def new_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        """Bytes for a batch. For CUDA they are pinned, so that the GPU fetches them by itself."""
        if self._copy_stream is None:
            return np.empty(shape, np.uint8)
        with torch.cuda.device(self.hardware.device):
            return torch.empty(shape, dtype=torch.uint8, pin_memory=True).numpy()

    def upload(self, clips: np.ndarray) -> torch.Tensor:
        """The clips as a tensor. CUDA gets them on a stream of its own, while another thread runs the network."""
        pixels = torch.from_numpy(clips)
        if self._copy_stream is None:
            return pixels
        with torch.cuda.stream(self._copy_stream):
            return pixels.to(self.hardware.device)  # This waits for the copy, so any stream may read the result.

    @torch.inference_mode()
    def __call__(self, clips: np.ndarray | torch.Tensor) -> np.ndarray:
        """Embed `[B, frames, side, side, 3]` RGB bytes as `[B, feature_dim]`."""
        # `clips` outlives the wait in `cpu()`, so no upload can reuse its memory while the network reads it.
        pixels = torch.as_tensor(clips).to(self.hardware.device)
        if self.preprocessing.bgr:
            pixels = pixels.flip(-1)
        pixels = pixels.float().sub_(self.mean).div_(self.std)
        if self.preprocessing.frames == 1:
            pixels = pixels[:, 0]  # [B, side, side, 3]
        # Moving the colour axis without a copy gives exactly the channels-last layout.
        pixels = pixels.movedim(-1, 1)  # [B, 3, side, side] or [B, 3, frames, side, side]
        with self.hardware.autocast():
            return self.module(pixels).float().cpu().numpy()


def _speed_up(module: nn.Module, hardware: Hardware) -> None:
    """Give a frozen module, in place, the layout, types and convolutions that run fastest on this hardware."""
    for parameter in module.parameters():
        memory_format = MEMORY_FORMATS.get(parameter.dim(), torch.contiguous_format)
        parameter.data = parameter.data.contiguous(memory_format=memory_format)
    if hardware.precision != "fp32":
        # Autocast would convert the frozen weights again for every batch.
        for layer in module.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
                layer.to(hardware.dtype)
    elif hardware.device.type == "cpu":
        fast_convolution.accelerate(module)
