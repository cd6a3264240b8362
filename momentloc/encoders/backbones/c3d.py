"""C3D (Tran et al., 2015) up to fc6, from any of the three Sports-1M checkpoints in use."""

from collections import OrderedDict
from functools import partial

from torch import nn

from momentloc import downloads
from momentloc.encoders.backbones.base import CURE, Backbone, Preprocessing, State

URL = "https://download.openmmlab.com/mmaction/recognition/c3d/c3d_sports1m_pretrain_20201016-dcc47ddc.pth"
CHANNELS = {
    "conv1": 64, "conv2": 128, "conv3a": 256, "conv3b": 256,
    "conv4a": 512, "conv4b": 512, "conv5a": 512, "conv5b": 512,
}  # fmt: skip
OURS = [*CHANNELS, "fc6"]
MMACTION = Preprocessing(128, 112, (104, 117, 128), frames=16)
# Each checkpoint's names for our layers, and its preprocessing.
LAYOUTS = [
    ([f"conv{n}.conv" for n in ("1a", "2a", "3a", "3b", "4a", "4b", "5a", "5b")] + ["fc6"], MMACTION),
    (OURS, Preprocessing(128, 112, (90.25, 97.66, 101.41), width=171, bgr=True, frames=16)),
    (
        [f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)] + ["classifier.0"],
        Preprocessing(128, 112, (90, 98, 102), width=171, bgr=True, frames=16),
    ),
]


def build() -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    before = 3
    for name, channels in CHANNELS.items():
        layers[name] = nn.Conv3d(before, channels, 3, padding=1)
        if not name.endswith("a"):  # pooling before the ReLU gives the same numbers for less work
            layers[f"{name}_pool"] = nn.MaxPool3d(
                (1, 2, 2) if name == "conv1" else 2, padding=(0, 1, 1) if name == "conv5b" else 0
            )
        layers[f"{name}_relu"] = nn.ReLU(inplace=True)
        before = channels
    layers.update(flatten=nn.Flatten(), fc6=nn.Linear(8192, 4096), fc6_relu=nn.ReLU())
    return nn.Sequential(layers)


def translate(state: State, default: Preprocessing) -> tuple[State, Preprocessing]:
    state = {key.removeprefix("backbone."): value for key, value in state.items()}
    for theirs, preprocessing in LAYOUTS:
        if f"{theirs[0]}.weight" in state:
            names = {
                f"{t}.{kind}": f"{o}.{kind}" for t, o in zip(theirs, OURS, strict=True) for kind in ("weight", "bias")
            }
            return {names[key]: value for key, value in state.items() if key in names}, preprocessing
    return state, default


def backbone(_: str) -> Backbone:
    fetch = partial(downloads.download, URL, "dcc47ddc", CURE)
    return Backbone(build, fetch, MMACTION, "fc6 after ReLU", 16, translate, plain_parameters=True)
