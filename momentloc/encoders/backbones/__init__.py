"""The networks that turn a frame or a clip into a feature row."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from momentloc import checkpoints, settings
from momentloc.encoders.backbones import c3d, pytorchvideo_models, timm_models, vgg
from momentloc.encoders.backbones.base import Backbone, Preprocessing, State

# Each function is called with the backbone's name, or with what follows "timm:".
BACKBONES: dict[str, Callable[[str], Backbone]] = {
    "vgg16": vgg.backbone,
    "c3d": c3d.backbone,
    "timm:": timm_models.backbone,
    "i3d": pytorchvideo_models.backbone,
    "slowfast": pytorchvideo_models.backbone,
    "x3d": pytorchvideo_models.backbone,
}


def get(name: str) -> Backbone:
    """The backbone of that name. Image-text models (`hf:NAME`) are not among these: see `picture_recipes.plan`."""
    family, colon, member = name.partition(":")
    describe = settings.choose("backbone", family + colon, BACKBONES)
    return describe(member if colon else family.lower())


def load(backbone: Backbone, weights: str | None) -> tuple[nn.Module, Preprocessing]:
    """The network, and the preprocessing for its weights: a file, "random", or None for the published ones."""
    if weights == "random":
        return _with_random_weights(backbone), backbone.preprocessing
    path = Path(weights) if weights else backbone.fetch()
    with torch.random.fork_rng([]):
        checkpoint = checkpoints.read_foreign(path)
        state, preprocessing = backbone.translate(checkpoint, backbone.preprocessing)
    return with_state(backbone, state, path), preprocessing


def with_state(backbone: Backbone, state: State, path: Path) -> nn.Module:
    """The network with these weights. `path` is the file that they came from, for error messages."""
    device = "meta" if backbone.plain_parameters else "cpu"
    with torch.random.fork_rng([]), torch.device(device):
        network = backbone.build()
    checkpoints.load_into(network, state, path, "Check --backbone and --weights.")
    return network.eval()


def _with_random_weights(backbone: Backbone) -> nn.Module:
    """The weights are the same each time, and are scaled so that the input still shows in the output."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        if not backbone.plain_parameters:
            return backbone.build().eval()
        with torch.device("meta"):
            network = backbone.build()
        network.to_empty(device="cpu")
        for parameter in network.parameters():
            if parameter.dim() > 1:
                nn.init.kaiming_uniform_(parameter)
            else:
                nn.init.zeros_(parameter)
    return network.eval()
