"""Run a backbone through torch."""

import numpy as np
import torch
from torch import nn

from momentloc.encoders import fast_convolution
from momentloc.hardware import Hardware
from momentloc.recipes import Preprocessing

CPU_BATCH_PIXELS = 16 * 224 * 224


class Network:
    """A backbone on its device, with its normalisation."""

    def __init__(self, module: nn.Module, preprocessing: Preprocessing, hardware: Hardware) -> None:
        self.preprocessing, self.hardware, self.precision = preprocessing, hardware, hardware.precision
        self.module = module.eval().requires_grad_(False).to(hardware.device)
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        for parameter in self.module.parameters():
            parameter.data = parameter.data.contiguous(
                memory_format=layouts.get(parameter.dim(), torch.contiguous_format)
            )
        if hardware.precision != "fp32":  # autocast would convert frozen weights again for every batch
            for layer in self.module.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
                    layer.to(hardware.dtype)
        elif hardware.device.type == "cpu":
            fast_convolution.accelerate(self.module)
        self.mean, self.std = (torch.tensor(x, device=hardware.device) for x in (preprocessing.mean, preprocessing.std))
        budget = CPU_BATCH_PIXELS * (1 if hardware.device.type == "cpu" else 8)
        self.batch = int(np.clip(budget // (preprocessing.frames * preprocessing.crop**2), 4, 256))

    @torch.inference_mode()
    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """`[B, frames, side, side, 3]` RGB bytes to `[B, feature_dim]`."""
        pixels, device = torch.from_numpy(clips), self.hardware.device
        pixels = pixels.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else pixels.to(device)
        pixels = (pixels.flip(-1) if self.preprocessing.bgr else pixels).float().sub_(self.mean).div_(self.std)
        # Moving the colour axis without a copy is exactly the channels-last layout.
        pixels = (pixels[:, 0] if self.preprocessing.frames == 1 else pixels).movedim(-1, 1)
        with self.hardware.autocast():
            return self.module(pixels).float().cpu().numpy()
