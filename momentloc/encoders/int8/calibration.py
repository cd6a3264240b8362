"""Measures the usual inputs of a network's layers, from which their int8 scales are chosen.

The pictures for this are drawn here, not read from files, so that every machine converts a network alike.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor, nn

from momentloc.recipes import Preprocessing

PICTURES = 16  # how many are drawn
PALETTE_COLOURS = 6  # in each picture
SHAPE_KINDS = ("ellipse", "rectangle", "text")


@dataclass(frozen=True)
class InputRange:
    """The mean and the extremes of each input channel of one layer. Each is `[channels]`."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


@torch.inference_mode()
def observe(
    network: nn.Module, layers: Iterable[nn.Module], preprocessing: Preprocessing
) -> dict[nn.Module, InputRange]:
    """Run the network on the drawn pictures, and report what each of `layers` was given."""
    statistics: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}  # a [3, channels] for each picture

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0]
        if isinstance(layer, nn.Conv2d):
            values = values.movedim(1, -1)
        values = values.flatten(0, -2)  # [positions, channels]
        statistics[layer].append(torch.stack([values.mean(0), values.amin(0), values.amax(0)]))

    for layer in statistics:
        layer.register_forward_pre_hook(record)
    rng = np.random.default_rng(0)
    for number in range(PICTURES):
        picture = _draw_picture(preprocessing.crop, number, rng)
        pixels = preprocessing.normalise(picture[None])
        network(torch.from_numpy(pixels))

    ranges = {}
    for layer, by_picture in statistics.items():
        means, lows, highs = torch.stack(by_picture, 1).numpy()  # each [PICTURES, channels]
        ranges[layer] = InputRange(mean=means.mean(0), low=lows.min(0), high=highs.max(0))
    return ranges


def _draw_picture(side: int, number: int, rng: np.random.Generator) -> np.ndarray:
    """`[side, side, 3]` RGB bytes of overlapping shapes and words of all sizes.

    Such a "dead leaves" picture has the edges and the spectrum of a photograph. `number` decides how many shapes it
    has, from 4 to about 1,000, and whether its colours are muted.
    """
    palette = rng.uniform(0, 255, (PALETTE_COLOURS, 3))
    greys = rng.uniform(0, 255, (PALETTE_COLOURS, 1))
    if number % 2 == 1:
        palette = 0.3 * palette + 0.7 * greys
    image = Image.new("RGB", (side, side), tuple(palette[0].astype(int)))
    pen = ImageDraw.Draw(image)
    shape_count = int(4 * 2.2 ** (number % 8))
    radii = 2 / rng.uniform(0.01, 1, shape_count)
    for radius in sorted(radii, reverse=True):
        centre = rng.uniform(0, side, 2)
        half_size = radius * rng.uniform(0.5, 3, 2)
        box = [*(centre - half_size), *(centre + half_size)]
        base_colour = palette[rng.integers(PALETTE_COLOURS)]
        varied_colour = base_colour + rng.normal(0, 20, 3)
        colour = tuple(varied_colour.clip(0, 255).astype(int))
        kind = SHAPE_KINDS[rng.integers(len(SHAPE_KINDS))]
        if kind == "ellipse":
            pen.ellipse(box, colour)
        elif kind == "rectangle":
            pen.rectangle(box, colour)
        else:
            pen.text(tuple(centre), f"Text {rng.integers(999)}", colour, font_size=min(6 + radius, 40))
    blur = ImageFilter.GaussianBlur(rng.uniform(0, 1.5))
    return np.array(image.filter(blur))
