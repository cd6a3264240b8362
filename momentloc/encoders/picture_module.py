"""Loads the torch module that embeds an embedder's pictures."""

from torch import nn

from momentloc import checkpoints
from momentloc.encoders import backbones
from momentloc.encoders.backbones.image_text import PictureTower
from momentloc.encoders.embedder import BACKBONE, Embedder


def load_module(embedder: Embedder) -> nn.Module:
    """The embedder's backbone with its weights, on the CPU and in evaluation mode."""
    recipe = embedder.pictures
    if recipe.reads_sentences:
        return PictureTower(embedder.model).eval()
    backbone = backbones.get(recipe.backbone)
    weights_path = embedder.home / BACKBONE
    state = checkpoints.read_foreign(weights_path)
    return backbones.with_state(backbone, state, weights_path)
