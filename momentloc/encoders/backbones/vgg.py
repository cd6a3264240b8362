"""VGG-16 up to fc7, with torchvision's ImageNet weights."""

from collections import OrderedDict
from functools import partial

from torch import nn

from momentloc import downloads
from momentloc.encoders.backbones.base import CURE, IMAGENET_MEAN, IMAGENET_STD, Backbone, Preprocessing, State

REPOSITORY = "timm/vgg16.tv_in1k"  # torchvision's weights, republished
REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
TIMM_NAMES = {"pre_logits.fc1": "classifier.0", "pre_logits.fc2": "classifier.3"}  # timm's names, to torchvision's
BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # each block's channels and number of convolutions


def build() -> nn.Module:
    """The layers have torchvision's names. We build them here, since importing it would cost every process 1.6 s."""
    layers: list[nn.Module] = []
    in_channels = 3
    for channels, convolutions in BLOCKS:
        for _ in range(convolutions):
            layers.append(nn.Conv2d(in_channels, channels, 3, padding=1))
            layers.append(nn.ReLU(inplace=True))
            in_channels = channels
        layers.insert(-1, nn.MaxPool2d(2))  # Pooling before the ReLU gives the same numbers for less work.
    classifier = nn.Sequential(
        nn.Linear(512 * 7 * 7, 4096),
        nn.ReLU(),
        nn.Identity(),  # It takes the place of torchvision's dropout, so that the next layer keeps its number.
        nn.Linear(4096, 4096),
        nn.ReLU(),
    )
    return nn.Sequential(OrderedDict(features=nn.Sequential(*layers), flatten=nn.Flatten(), classifier=classifier))


def translate(state: State, preprocessing: Preprocessing) -> tuple[State, Preprocessing]:
    """timm keeps fc6 and fc7 as convolutions. We flatten them, so that both layouts have one hash and one recipe."""
    renamed = {}
    for key, value in state.items():
        layer, _, kind = key.rpartition(".")
        if layer in TIMM_NAMES and kind == "weight":
            value = value.flatten(1)
        our_layer = TIMM_NAMES.get(layer, layer)
        renamed[f"{our_layer}.{kind}"] = value
    return renamed, preprocessing


def backbone(_name: str) -> Backbone:
    return Backbone(
        build=build,
        fetch=partial(downloads.from_hub, REPOSITORY, "model.safetensors", CURE, REVISION),
        preprocessing=Preprocessing(height=256, crop=224, mean=IMAGENET_MEAN, std=IMAGENET_STD),
        layer="fc7 after ReLU",
        translate=translate,
        plain_parameters=True,
    )
