"""VGG-16 up to fc7, with torchvision's ImageNet weights."""

from collections import OrderedDict
from functools import partial

from torch import nn

from momentloc import downloads
from momentloc.encoders.backbones.base import CURE, IMAGENET_MEAN, IMAGENET_STD, Backbone, Preprocessing, State

REPOSITORY = "timm/vgg16.tv_in1k"  # torchvision's weights, republished
REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
TIMM_NAMES = {"pre_logits.fc1": "classifier.0", "pre_logits.fc2": "classifier.3"}
BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channels, convolutions


def build() -> nn.Module:
    """The weights have torchvision's names. Importing it would cost every process 1.6 s."""
    layers: list[nn.Module] = []
    before = 3
    for channels, convolutions in BLOCKS:
        for _ in range(convolutions):
            layers += [nn.Conv2d(before, channels, 3, padding=1), nn.ReLU(inplace=True)]
            before = channels
        layers.insert(-1, nn.MaxPool2d(2))  # pooling before the ReLU gives the same numbers for less work
    dropout = nn.Identity()
    classifier = nn.Sequential(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), dropout, nn.Linear(4096, 4096), nn.ReLU())
    return nn.Sequential(OrderedDict(features=nn.Sequential(*layers), flatten=nn.Flatten(), classifier=classifier))


def translate(state: State, preprocessing: Preprocessing) -> tuple[State, Preprocessing]:
    """timm keeps fc6 and fc7 as convolutions. Flattened, both layouts have one hash, and so make one recipe."""
    ours = {}
    for key, value in state.items():
        layer, _, kind = key.rpartition(".")
        flat = value.flatten(1) if layer in TIMM_NAMES and kind == "weight" else value
        ours[f"{TIMM_NAMES.get(layer, layer)}.{kind}"] = flat
    return ours, preprocessing


def backbone(_: str) -> Backbone:
    preprocessing = Preprocessing(256, 224, IMAGENET_MEAN, IMAGENET_STD)
    fetch = partial(downloads.from_hub, REPOSITORY, "model.safetensors", CURE, REVISION)
    return Backbone(build, fetch, preprocessing, "fc7 after ReLU", translate=translate, plain_parameters=True)
