"""What a network's layers usually see. The pictures are drawn here, so every machine converts alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor, nn

from momentloc.recipes import Preprocessing

PICTURES = 16
PALETTE = 6


@dataclass(frozen=True)
class Seen:
    """Of each input channel of one layer."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


@torch.inference_mode()
def observe(network: nn.Module, layers: Iterable[nn.Module], preprocessing: Preprocessing) -> dict[nn.Module, Seen]:
    notes: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = (inputs[0].movedim(1, -1) if isinstance(layer, nn.Conv2d) else inputs[0]).flatten(0, -2)
        notes[layer].append(torch.stack([rows.mean(0), rows.amin(0), rows.amax(0)]))

    for layer in notes:
        layer.register_forward_pre_hook(note)
    rng = np.random.default_rng(0)
    for number in range(PICTURES):
        network(torch.from_numpy(preprocessing.normalise(_dead_leaves(preprocessing.crop, number, rng)[None])))
    stacks = {layer: torch.stack(each, 1).numpy() for layer, each in notes.items()}
    return {layer: Seen(means.mean(0), lows.min(0), highs.max(0)) for layer, (means, lows, highs) in stacks.items()}


def _dead_leaves(side: int, number: int, rng: np.random.Generator) -> np.ndarray:
    """Overlapping shapes and words of all sizes have the edges and spectrum of a photograph. From 4 shapes to 1,000."""
    colours, greys = rng.uniform(0, 255, (PALETTE, 3)), rng.uniform(0, 255, (PALETTE, 1))
    palette = 0.3 * colours + 0.7 * greys if number % 2 else colours
    image = Image.new("RGB", (side, side), tuple(palette[0].astype(int)))
    pen = ImageDraw.Draw(image)
    shapes: tuple[Callable[..., None], ...] = pen.ellipse, pen.rectangle
    for radius in sorted(2 / rng.uniform(0.01, 1, int(4 * 2.2 ** (number % 8))), reverse=True):
        centre, reach = rng.uniform(0, side, 2), radius * rng.uniform(0.5, 3, 2)
        colour = (palette[rng.integers(PALETTE)] + rng.normal(0, 20, 3)).clip(0, 255).astype(int)
        if (kind := rng.integers(3)) < len(shapes):
            shapes[kind]([*(centre - reach), *(centre + reach)], tuple(colour))
        else:
            pen.text(tuple(centre), f"Text {rng.integers(999)}", tuple(colour), font_size=min(6 + radius, 40))
    return np.array(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))))
