"""The record that describes a backbone, and the constants that backbones share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from momentloc.recipes import Preprocessing

State = dict[str, Tensor]
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
CURE = "Give a local file with --weights FILE, or another model with --backbone (such as timm:resnet18.a1_in1k)."


def unchanged(state: State, preprocessing: Preprocessing) -> tuple[State, Preprocessing]:
    return state, preprocessing


@dataclass(frozen=True)
class Backbone:
    """How to build one kind of network, find its weights and prepare its input."""

    build: Callable[[], nn.Module]  # from [B, 3, H, W] or [B, 3, T, H, W] to [B, D], with fresh weights
    fetch: Callable[[], Path]  # downloads the published weights
    preprocessing: Preprocessing
    layer: str  # the one whose output is the feature row, as a recipe names it
    clip_frames: int = 0  # how many frames a video model expects a clip to span; 0 for an image model
    # It renames a checkpoint's keys to ours, and gives the preprocessing that goes with that checkpoint.
    translate: Callable[[State, Preprocessing], tuple[State, Preprocessing]] = unchanged
    resizable: bool = False  # takes any image size
    plain_parameters: bool = False  # has no buffers, so its slow initialisation can be skipped
