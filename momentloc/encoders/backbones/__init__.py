"""The networks that turn a frame or a clip into a feature row."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from momentloc import checkpoints, settings
from momentloc.encoders.backbones import c3d, pytorchvideo_models, timm_models, vgg
from momentloc.encoders.backbones.base import Backbone, Preprocessing, State

# Each is called with the name, or with what follows "timm:".
BACKBONES: dict[str, Callable[[str], Backbone]] = {
    "vgg16": vgg.backbone,
    "c3d": c3d.backbone,
    "timm:": timm_models.backbone,
    "i3d": pytorchvideo_models.backbone,
    "slowfast": pytorchvideo_models.backbone,
    "x3d": pytorchvideo_models.backbone,
}


def get(name: str) -> Backbone:
    """Image-text models, `hf:NAME`, keep their weights elsewhere: see `pictures.plan`."""
    family, colon, member = name.partition(":")
    return settings.choose("backbone", family + colon, BACKBONES)(member if colon else family.lower())


def load(backbone: Backbone, weights: str | None) -> tuple[nn.Module, Preprocessing]:
    """`weights` is a file, "random", or None for the published ones."""
    if weights == "random":
        return _random(backbone), backbone.preprocessing
    path = Path(weights) if weights else backbone.fetch()
    with torch.random.fork_rng([]):
        state, preprocessing = backbone.translate(checkpoints.read_foreign(path), backbone.preprocessing)
    return with_state(backbone, state, path), preprocessing


def with_state(backbone: Backbone, state: State, path: Path) -> nn.Module:
    with torch.random.fork_rng([]), torch.device("meta" if backbone.plain_parameters else "cpu"):
        network = backbone.build()
    checkpoints.load_into(network, state, path, "Check --backbone and --weights.")
    return network.eval()


def _random(backbone: Backbone) -> nn.Module:
    """The same weights each time, scaled so that the input still shows in the output."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        if not backbone.plain_parameters:
            return backbone.build().eval()
        with torch.device("meta"):
            network = backbone.build()
        for parameter in network.to_empty(device="cpu").parameters():
            (nn.init.kaiming_uniform_ if parameter.dim() > 1 else nn.init.zeros_)(parameter)
    return network.eval()
