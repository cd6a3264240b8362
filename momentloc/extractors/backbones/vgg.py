"""VGG-16 up to fc7, with torchvision's ImageNet weights."""

from collections import OrderedDict
from functools import partial

from torch import nn

from momentloc import downloads
from momentloc.extractors.backbones.base import CURE, IMAGENET_MEAN, IMAGENET_STD, Backbone, Preprocessing

URL = "https://download.pytorch.org/models/vgg16-397923af.pth"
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


def backbone(_: str) -> Backbone:
    preprocessing = Preprocessing(256, 224, IMAGENET_MEAN, IMAGENET_STD)
    fetch = partial(downloads.download, URL, "397923af", CURE)
    return Backbone(build, fetch, preprocessing, "fc7 after ReLU", plain_parameters=True)
