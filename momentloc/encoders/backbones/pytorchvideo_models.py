"""I3D, SlowFast and X3D from pytorchvideo, with its Kinetics-400 weights."""

from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from momentloc import downloads
from momentloc.encoders.backbones.base import CURE, Backbone, Preprocessing, State
from momentloc.errors import require

ZOO = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/"
# Constructor, weights file, image side, frames taken, and frames they are taken from.
MODELS = {
    "i3d": ("i3d_r50", "I3D_8x8_R50.pyth", 256, 8, 64),
    "slowfast": ("slowfast_r50", "SLOWFAST_8x8_R50.pyth", 256, 32, 64),
    "x3d": ("x3d_m", "X3D_M.pyth", 256, 16, 80),
}
FAST_FRAMES_PER_SLOW = 4


class Pooled(nn.Module):
    def __init__(self, constructor: str) -> None:
        from pytorchvideo.models import hub

        super().__init__()
        self.two_pathways = constructor.startswith("slowfast")
        self.network = getattr(hub, constructor)(pretrained=False)
        head = self.network.blocks[-1]
        head.proj = head.activation = None

    def forward(self, clips: Tensor) -> Tensor:  # [B, 3, T, H, W]
        if not self.two_pathways:
            return self.network(clips)
        slow = torch.linspace(0, clips.shape[2] - 1, clips.shape[2] // FAST_FRAMES_PER_SLOW).long()
        return self.network([clips[:, :, slow], clips])


def translate(state: State, preprocessing: Preprocessing) -> tuple[State, Preprocessing]:
    return {f"network.{key}": value for key, value in state.items()}, preprocessing


def backbone(name: str) -> Backbone:
    require(find_spec("pytorchvideo"), f"The {name} backbone needs pytorchvideo. Run `pip install pytorchvideo`.")
    constructor, weights, side, frames, clip_frames = MODELS[name]
    preprocessing = Preprocessing(side, side, (114.75,) * 3, (57.375,) * 3, frames=frames)
    fetch = partial(downloads.download, ZOO + weights, "", CURE)
    return Backbone(partial(Pooled, constructor), fetch, preprocessing, "pooled", clip_frames, translate)
