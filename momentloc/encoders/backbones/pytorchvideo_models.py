"""I3D, SlowFast and X3D from pytorchvideo, with its Kinetics-400 weights."""

from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from momentloc import downloads
from momentloc.encoders.backbones.base import CURE, Backbone, Preprocessing, State
from momentloc.errors import require

ZOO = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/"
IMAGE_SIDE = 256  # in pixels
MEAN = (114.75, 114.75, 114.75)
STD = (57.375, 57.375, 57.375)
FAST_FRAMES_PER_SLOW = 4  # SlowFast's slow pathway takes one frame for so many of its fast pathway's.


@dataclass(frozen=True)
class ZooModel:
    constructor: str  # its name in pytorchvideo.models.hub
    weights_file: str
    frames: int  # how many frames the network takes
    clip_frames: int  # how many frames they are picked from


MODELS = {
    "i3d": ZooModel("i3d_r50", "I3D_8x8_R50.pyth", frames=8, clip_frames=64),
    "slowfast": ZooModel("slowfast_r50", "SLOWFAST_8x8_R50.pyth", frames=32, clip_frames=64),
    "x3d": ZooModel("x3d_m", "X3D_M.pyth", frames=16, clip_frames=80),
}


class Pooled(nn.Module):
    """A network without its classifier, so that it gives its pooled features."""

    def __init__(self, constructor: str) -> None:
        from pytorchvideo.models import hub

        super().__init__()
        self.two_pathways = constructor.startswith("slowfast")
        self.network = getattr(hub, constructor)(pretrained=False)
        head = self.network.blocks[-1]
        head.proj = None
        head.activation = None

    def forward(self, clips: Tensor) -> Tensor:  # [B, 3, T, H, W]
        if not self.two_pathways:
            return self.network(clips)
        frames = clips.shape[2]
        slow_frames = torch.linspace(0, frames - 1, frames // FAST_FRAMES_PER_SLOW).long()
        return self.network([clips[:, :, slow_frames], clips])


def translate(state: State, preprocessing: Preprocessing) -> tuple[State, Preprocessing]:
    return {f"network.{key}": value for key, value in state.items()}, preprocessing


def backbone(name: str) -> Backbone:
    require(find_spec("pytorchvideo"), f"The {name} backbone needs pytorchvideo. Run `pip install pytorchvideo`.")
    model = MODELS[name]
    return Backbone(
        build=partial(Pooled, model.constructor),
        fetch=partial(downloads.download, ZOO + model.weights_file, "", CURE),
        preprocessing=Preprocessing(height=IMAGE_SIDE, crop=IMAGE_SIDE, mean=MEAN, std=STD, frames=model.frames),
        layer="pooled",
        clip_frames=model.clip_frames,
        translate=translate,
    )
