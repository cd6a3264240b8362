"""C3D (Tran et al., 2015) up to fc6, from any of the three Sports-1M checkpoints in use."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

from torch import nn

from momentloc import downloads
from momentloc.encoders.backbones.base import CURE, Backbone, Preprocessing, State

URL = "https://download.openmmlab.com/mmaction/recognition/c3d/c3d_sports1m_pretrain_20201016-dcc47ddc.pth"
SHA256_PREFIX = "dcc47ddc"
# Each convolution's output channels.
CHANNELS = {
    "conv1": 64, "conv2": 128, "conv3a": 256, "conv3b": 256,
    "conv4a": 512, "conv4b": 512, "conv5a": 512, "conv5b": 512,
}  # fmt: skip
OUR_LAYERS = [*CHANNELS, "fc6"]


@dataclass(frozen=True)
class CheckpointLayout:
    """One checkpoint's names for OUR_LAYERS, and the preprocessing that goes with its weights."""

    layers: list[str]
    preprocessing: Preprocessing


MMACTION = CheckpointLayout(
    layers=[f"conv{name}.conv" for name in ("1a", "2a", "3a", "3b", "4a", "4b", "5a", "5b")] + ["fc6"],
    preprocessing=Preprocessing(height=128, crop=112, mean=(104, 117, 128), frames=16),
)
NAMED_AS_OURS = CheckpointLayout(
    layers=OUR_LAYERS,
    preprocessing=Preprocessing(height=128, width=171, crop=112, mean=(90.25, 97.66, 101.41), bgr=True, frames=16),
)
NUMBERED = CheckpointLayout(
    layers=[f"features.{number}" for number in (0, 3, 6, 8, 11, 13, 16, 18)] + ["classifier.0"],
    preprocessing=Preprocessing(height=128, width=171, crop=112, mean=(90, 98, 102), bgr=True, frames=16),
)
LAYOUTS = (MMACTION, NAMED_AS_OURS, NUMBERED)


def build() -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    in_channels = 3
    for name, out_channels in CHANNELS.items():
        layers[name] = nn.Conv3d(in_channels, out_channels, 3, padding=1)
        if not name.endswith("a"):  # Pooling before the ReLU gives the same numbers for less work.
            size = (1, 2, 2) if name == "conv1" else 2
            padding = (0, 1, 1) if name == "conv5b" else 0
            layers[f"{name}_pool"] = nn.MaxPool3d(size, padding=padding)
        layers[f"{name}_relu"] = nn.ReLU(inplace=True)
        in_channels = out_channels
    layers["flatten"] = nn.Flatten()
    layers["fc6"] = nn.Linear(8192, 4096)
    layers["fc6_relu"] = nn.ReLU()
    return nn.Sequential(layers)


def translate(state: State, default: Preprocessing) -> tuple[State, Preprocessing]:
    """Recognise a checkpoint's layout by its first layer, and keep the layers that we use, under our names."""
    state = {key.removeprefix("backbone."): value for key, value in state.items()}
    for layout in LAYOUTS:
        if f"{layout.layers[0]}.weight" not in state:
            continue
        our_keys = {}
        for theirs, ours in zip(layout.layers, OUR_LAYERS, strict=True):
            our_keys[f"{theirs}.weight"] = f"{ours}.weight"
            our_keys[f"{theirs}.bias"] = f"{ours}.bias"
        renamed = {our_keys[key]: value for key, value in state.items() if key in our_keys}
        return renamed, layout.preprocessing
    return state, default


def backbone(_name: str) -> Backbone:
    return Backbone(
        build=build,
        fetch=partial(downloads.download, URL, SHA256_PREFIX, CURE),
        preprocessing=MMACTION.preprocessing,
        layer="fc6 after ReLU",
        clip_frames=16,
        translate=translate,
        plain_parameters=True,
    )
