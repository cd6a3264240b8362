"""VGG-16 up to fc7, with torchvision's ImageNet weights."""

from functools import partial

from torch import nn

from momentloc import downloads
from momentloc.extractors.backbones.base import CURE, IMAGENET_MEAN, IMAGENET_STD, Backbone, Preprocessing

URL = "https://download.pytorch.org/models/vgg16-397923af.pth"


def build() -> nn.Module:
    from torchvision.models import vgg16

    network = vgg16(init_weights=False)
    network.classifier = network.classifier[:5]
    return network


def backbone(_: str) -> Backbone:
    preprocessing = Preprocessing(256, 224, IMAGENET_MEAN, IMAGENET_STD)
    fetch = partial(downloads.download, URL, "397923af", CURE)
    return Backbone(build, fetch, preprocessing, "fc7 after ReLU", plain_parameters=True)
