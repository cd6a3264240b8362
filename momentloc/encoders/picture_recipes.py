"""From options to a recipe for raw video, and from an embedder back to a running network."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from momentloc import checkpoints, settings
from momentloc.encoders import backbones, int8
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.feature_extractor import Embeds
from momentloc.encoders.image_text import ModelFiles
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
    """`presets` are clip settings, by backbone or by "image" and "video"."""
    settings.choose("decoder", choice.decoder, DECODERS)
    require(choice.decoder != "decord" or find_spec("decord"), "--decoder decord needs it: `pip install decord`.")
    if choice.backbone.startswith("hf:"):
        return _plan_image_text(choice, settings.build(ClipConfig, {**presets["image"], **overrides}))
    require("skip_alike" not in overrides, "skip_alike is for image-text models: --backbone hf:NAME.")
    name = choice.name
    backbone = backbones.get(name)
    defaults = presets.get(name) or presets["video" if backbone.clip_frames else "image"]
    clips = settings.build(ClipConfig, {"clip_frames": backbone.clip_frames, **defaults, **overrides})
    require(backbone.resizable or not clips.image_size, f"{name} takes one image size. Leave out image_size.")
    network, preprocessing = backbones.load(backbone, choice.weights)
    if size := clips.image_size:
        height, width = (side * size // preprocessing.crop for side in (preprocessing.height, preprocessing.width))
        preprocessing = replace(preprocessing, height=height, width=width, crop=size)
    if choice.weights == "random":
        log.warning("The backbone has random weights: its features are good only for testing")
    state = network.state_dict()
    recipe = Extracted(
        backbone=name,
        feature_dim=_feature_dim(network, preprocessing),
        weights="published" if choice.weights is None else "random" if choice.weights == "random" else "file",
        weights_sha256=checkpoints.digest(state),
        layer=backbone.layer,
        preprocessing=preprocessing,
        decoder=choice.decoder.lower(),
        fps=clips.fps,
        clip_frames=clips.clip_frames,
        stride_frames=clips.stride_frames,
    )
    return Plan(recipe, state)


def _plan_image_text(choice: Choice, clips: ClipConfig) -> Plan:
    require(
        not (choice.weights or clips.image_size),
        f"{choice.backbone} brings its own weights and image size. For a copy on disk, use --backbone hf:FOLDER.",
    )
    model = ModelFiles.find(choice.backbone)
    recipe = Extracted(
        backbone=model.name,
        feature_dim=TextTower(model).dim,
        weights="published" if model.revision else "file",
        weights_sha256=model.weights_sha256,
        layer="image embedding",
        preprocessing=model.preprocessing,
        decoder=choice.decoder.lower(),
        fps=clips.fps,
        clip_frames=clips.clip_frames,
        stride_frames=clips.stride_frames,
        revision=model.revision,
        skip_alike=clips.skip_alike,
    )
    return Plan(recipe, model_folder=None if model.revision else model.folder)


@torch.inference_mode()
def _feature_dim(network: nn.Module, preprocessing: Preprocessing) -> int:
    time_axis = [preprocessing.frames] if preprocessing.frames > 1 else []
    return network(torch.zeros(1, 3, *time_axis, preprocessing.crop, preprocessing.crop)).shape[1]


def choose_hardware(embedder: Embedder, device: str, precision: str, for_library: bool) -> tuple[Hardware, str]:
    """The backbone's device, and its precision, which may also be int8."""
    hardware = Hardware.choose(device, "fp32" if precision == int8.NAME else precision)
    if precision == int8.NAME:
        int8.require_support(embedder)
        require(hardware.device.type == "cpu", "int8 runs on a CPU. Add --device cpu, or leave out --precision.")
        return hardware, precision
    # Measured to be faster than the CPU's best float: without bf16, and with Intel's AMX.
    is_faster = hardware.device.type == "cpu" and (hardware.precision == "fp32" or torch.cpu._is_amx_tile_supported())
    if precision == "auto" and for_library and is_faster and int8.is_proven(embedder.pictures):
        return hardware, int8.NAME
    return hardware, hardware.precision


def load_network(embedder: Embedder, hardware: Hardware, precision: str) -> Embeds:
    if precision == int8.NAME:
        return int8.Int8Network(embedder, torch.get_num_threads())
    return Network(load_module(embedder), embedder.pictures.preprocessing, hardware)
