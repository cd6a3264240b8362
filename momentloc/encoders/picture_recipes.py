"""Turns the user's options into a recipe for raw video, and an embedder into a network that is ready to run."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from momentloc import checkpoints, settings
from momentloc.encoders import backbones, int8, model_layout, pretrained
from momentloc.encoders.backbones.image_text import PictureTower
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.feature_extractor import Embeds
from momentloc.encoders.image_text import KNOWN_FAMILIES, ModelFiles
from momentloc.encoders.image_text_preprocessing import preprocessing_of
from momentloc.encoders.network import Network
from momentloc.encoders.picture_module import load_module
from momentloc.encoders.picture_plan import Choice, ClipConfig, Plan
from momentloc.encoders.text.tower import TextTower
from momentloc.errors import require
from momentloc.hardware import Hardware
from momentloc.media.decoder_process import DECODERS
from momentloc.recipes import Extracted, Preprocessing

log = logging.getLogger(__name__)


def plan(choice: Choice, presets: Mapping[str, Any], overrides: Mapping[str, Any]) -> Plan:
    """Load the chosen backbone, and work out the recipe by which it will embed videos.

    `presets` holds default ClipConfig settings under a backbone's name, or under "image" and "video" for any backbone
    of that kind. `overrides` holds the user's own.
    """
    settings.choose("decoder", choice.decoder, DECODERS)
    require(choice.decoder != "decord" or find_spec("decord"), "--decoder decord needs it: `pip install decord`.")
    if choice.backbone.startswith("hf:"):
        clips = settings.build(ClipConfig, {**presets["image"], **overrides})
        return _plan_image_text(choice, clips)
    return _plan_backbone(choice, presets, overrides)


def _plan_backbone(choice: Choice, presets: Mapping[str, Any], overrides: Mapping[str, Any]) -> Plan:
    require("skip_alike" not in overrides, "skip_alike is for image-text models: --backbone hf:NAME.")
    name = choice.name
    backbone = backbones.get(name)
    kind = "video" if backbone.clip_frames else "image"
    defaults = presets.get(name) or presets[kind]
    clips = settings.build(ClipConfig, {"clip_frames": backbone.clip_frames, **defaults, **overrides})
    require(backbone.resizable or not clips.image_size, f"{name} takes one image size. Leave out image_size.")
    network, preprocessing = backbones.load(backbone, choice.weights)
    if clips.image_size:
        preprocessing = _with_image_size(preprocessing, clips.image_size)
    if choice.weights == "random":
        log.warning("The backbone has random weights: its features are good only for testing")
    state = network.state_dict()
    recipe = Extracted(
        backbone=name,
        feature_dim=_feature_dim(network, preprocessing),
        weights=_origin_of(choice.weights),
        weights_sha256=checkpoints.digest(state),
        layer=backbone.layer,
        preprocessing=preprocessing,
        decoder=choice.decoder.lower(),
        fps=clips.fps,
        clip_frames=clips.clip_frames,
        stride_frames=clips.stride_frames,
    )
    return Plan(recipe, state)


def _with_image_size(preprocessing: Preprocessing, image_size: int) -> Preprocessing:
    """The same preprocessing at another size, so that the crop keeps the same share of the frame."""
    height = preprocessing.height * image_size // preprocessing.crop
    width = preprocessing.width * image_size // preprocessing.crop
    return replace(preprocessing, height=height, width=width, crop=image_size)


def _origin_of(weights: str | None) -> str:
    if weights is None:
        return "published"
    return "random" if weights == "random" else "file"


def _plan_image_text(choice: Choice, clips: ClipConfig) -> Plan:
    require(
        not (choice.weights or clips.image_size),
        f"{choice.backbone} brings its own weights and image size. For a copy on disk, use --backbone hf:FOLDER.",
    )
    model = ModelFiles.find(choice.backbone)
    require(
        model.family != "xclip",
        f"The picture side of {model.name} cannot embed single frames. It serves only as --text-model.",
    )
    feature_dim = TextTower(model).dim
    preprocessing = _image_text_preprocessing(model, choice.stores_recipe)
    if model.family not in KNOWN_FAMILIES:
        _require_pictures_of_width(model, preprocessing, feature_dim)
    recipe = Extracted(
        backbone=model.name,
        feature_dim=feature_dim,
        weights="published" if model.revision else "file",
        weights_sha256=model.weights_sha256,
        layer="image embedding",
        preprocessing=preprocessing,
        decoder=choice.decoder.lower(),
        fps=clips.fps,
        clip_frames=clips.clip_frames,
        stride_frames=clips.stride_frames,
        revision=model.revision,
        skip_alike=clips.skip_alike,
    )
    return Plan(recipe, model_folder=None if model.revision else model.folder)


def _image_text_preprocessing(model: ModelFiles, stores_recipe: Extracted | None) -> Preprocessing:
    """A store goes on preparing frames in its own way, so that its new rows compare with those that it has."""
    if stores_recipe and stores_recipe.weights_sha256 == model.weights_sha256:
        return stores_recipe.preprocessing
    return preprocessing_of(model)


def _require_pictures_of_width(model: ModelFiles, preprocessing: Preprocessing, text_dim: int) -> None:
    with pretrained.trying(f"embed a picture with {model.name}"):
        picture_dim = _feature_dim(PictureTower(model), preprocessing)
    require(
        picture_dim == text_dim,
        f"{model.name} gives {picture_dim} channels for a picture and {text_dim} for a sentence, which do not "
        f"compare.\n{model_layout.CURE}",
    )


@torch.inference_mode()
def _feature_dim(network: nn.Module, preprocessing: Preprocessing) -> int:
    time_axis = [preprocessing.frames] if preprocessing.frames > 1 else []
    blank = torch.zeros(1, 3, *time_axis, preprocessing.crop, preprocessing.crop)
    return network(blank).shape[1]


def choose_hardware(embedder: Embedder, device: str, precision: str, for_library: bool) -> tuple[Hardware, str]:
    """The hardware for the backbone, and its precision, which may be int8 as well as one of the hardware's own.

    The precision "auto" gives int8 only `for_library`, and only where int8 is known to be fast and harmless.
    """
    if precision == int8.NAME:
        hardware = Hardware.choose(device, "fp32")
        int8.require_support(embedder)
        require(hardware.device.type == "cpu", "int8 runs on a CPU. Add --device cpu, or leave out --precision.")
        return hardware, int8.NAME
    hardware = Hardware.for_backbone(device, precision)
    if precision == "auto" and for_library and _int8_is_faster(hardware) and int8.is_proven(embedder.pictures):
        return hardware, int8.NAME
    return hardware, hardware.precision


def _int8_is_faster(hardware: Hardware) -> bool:
    """int8 was measured to beat a CPU's best floats if the CPU lacks bf16, and also if it has Intel's AMX."""
    if hardware.device.type != "cpu":
        return False
    return hardware.precision == "fp32" or torch.cpu._is_amx_tile_supported()


def load_network(embedder: Embedder, hardware: Hardware, precision: str) -> Embeds:
    """The embedder's backbone, ready to run as `choose_hardware` decided."""
    if precision == int8.NAME:
        return int8.Int8Network(embedder, torch.get_num_threads())
    return Network(load_module(embedder), embedder.pictures.preprocessing, hardware)
