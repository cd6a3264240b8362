"""From options to a recipe, and from a recipe back to a running extractor."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from momentloc import checkpoints, settings
from momentloc.datasets import Dataset
from momentloc.errors import require
from momentloc.extractors import backbones
from momentloc.extractors.backbones.base import Preprocessing, State
from momentloc.extractors.features import FeatureExtractor, Network
from momentloc.extractors.video.decoder_process import DECODERS, Request
from momentloc.hardware import Hardware
from momentloc.store.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClipConfig:
    fps: Fraction
    clip_frames: int
    overlap: Fraction = Fraction(0)
    image_size: int = 0  # 0 for the backbone's own

    def __post_init__(self) -> None:
        settings.require_positive(self, "fps", "clip_frames")
        settings.require_share(self, "overlap")
        require(self.fps <= 1000 and self.clip_frames <= 1024, "The limits are fps=1000 and clip_frames=1024.")
        require(
            not self.image_size or 32 <= self.image_size <= 1024,
            "Setting image_size must be from 32 to 1024.",
        )
        require(self.stride_frames >= 1, "Clips would start less than a frame apart. Lower the overlap.")

    @property
    def stride_frames(self) -> Fraction:
        return self.clip_frames * (1 - self.overlap)


@dataclass(frozen=True)
class WorkConfig:
    """Settings that change how the work is done, but not the features of a sound video."""

    decoders: int = 0  # for each worker; 0 to choose
    stall_seconds: float = 60  # a decoder with no frame for this long is stopped
    shard_seconds: float = 60  # a worker starts no more videos after this, and saves
    salvage: bool = False  # keep what decodes of a damaged video

    def __post_init__(self) -> None:
        settings.require_positive(self, "stall_seconds")
        settings.require_positive(self, "decoders", "shard_seconds", or_zero=True)


def plan(
    dataset: Dataset, name: str, weights: str | None, decoder: str, overrides: Mapping[str, Any]
) -> tuple[Recipe, State]:
    name = name if ":" in name else name.lower()
    backbone = backbones.get(name)
    settings.choose("decoder", decoder, DECODERS)
    require(
        decoder != "decord" or find_spec("decord"),
        "--decoder decord needs it installed: `pip install decord`.",
    )
    defaults = dataset.clips.get(name) or dataset.clips["video" if backbone.clip_frames else "image"]
    clips = settings.build(ClipConfig, {"clip_frames": backbone.clip_frames, **defaults, **overrides})
    require(backbone.resizable or not clips.image_size, f"{name} takes one image size. Leave out image_size.")
    network, preprocessing = backbones.load(backbone, weights)
    if size := clips.image_size:
        height, width = (side * size // preprocessing.crop for side in (preprocessing.height, preprocessing.width))
        preprocessing = replace(preprocessing, height=height, width=width, crop=size)
    if weights == "random":
        log.warning("The backbone has random weights: its features are good only for testing")
    time_axis = [preprocessing.frames] if backbone.clip_frames else []
    with torch.inference_mode():
        feature_dim = network(torch.zeros(1, 3, *time_axis, preprocessing.crop, preprocessing.crop)).shape[1]
    state = network.state_dict()
    recipe = Recipe(
        origin="extracted",
        backbone=name,
        feature_dim=feature_dim,
        weights="published" if weights is None else "random" if weights == "random" else "file",
        weights_sha256=checkpoints.digest(state),
        layer=backbone.layer,
        preprocessing=json.loads(json.dumps(asdict(preprocessing))),
        decoder=decoder.lower(),
        fps=str(clips.fps),
        clip_frames=clips.clip_frames,
        stride_frames=str(clips.stride_frames),
    )
    return recipe, state


def build_extractor(
    recipe: Recipe, weights: Path, hardware: Hardware, work: WorkConfig, first_seconds: float = 0
) -> FeatureExtractor:
    module = backbones.with_state(backbones.get(recipe.backbone), checkpoints.read_foreign(weights), weights)
    preprocessing = Preprocessing(**recipe.preprocessing)
    request = Request(
        Fraction(recipe.fps), preprocessing.resize, recipe.decoder, first_seconds, work.stall_seconds, work.salvage
    )
    network = Network(module, preprocessing, hardware)
    return FeatureExtractor(network, request, recipe.clip_frames, Fraction(recipe.stride_frames), work.decoders or 1)
