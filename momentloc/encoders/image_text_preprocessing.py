"""Works out how an image-text model's frames are to be prepared, from its preprocessor.

The whole frame is always squashed to a square, since a centre crop would hide almost half of a 16:9 picture.
"""

import math
from typing import Any

import numpy as np
from PIL import Image

from momentloc.encoders import pretrained
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.model_layout import CURE, PREPROCESSOR, PROCESSOR
from momentloc.errors import require
from momentloc.recipes import Preprocessing

# A preprocessor names one of PIL's filters, and a recipe names FFmpeg's counterpart.
RESAMPLING = {
    "point": Image.Resampling.NEAREST,
    "lanczos": Image.Resampling.LANCZOS,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
}
USUAL_INTERPOLATION = "bilinear"  # for a preprocessor that names no filter, or one that FFmpeg lacks
PLAIN_FAMILIES = ("siglip", "clip")
PLAIN_PREPROCESSORS = ("Siglip", "CLIP")  # how the names of their classes begin
# A config.json leaves out whatever equals transformers' defaults.
DEFAULT_IMAGE_SIDE = 224  # in pixels
DEFAULT_PATCH_SIDE = 16  # in pixels
PROBE_COLOUR = (200, 120, 30)


def preprocessing_of(model: ModelFiles) -> Preprocessing:
    # transformers prefers the two files in this order.
    preprocessor = model.settings(PROCESSOR).get("image_processor") or model.settings(PREPROCESSOR)
    if model.family in PLAIN_FAMILIES and _is_plain(preprocessor):
        return _as_written(model, preprocessor)
    return _as_measured(model)


def _is_plain(preprocessor: dict[str, Any]) -> bool:
    """Whether it does no more to a pixel than divide it by 255 and apply a mean and a deviation that it states."""
    kind = preprocessor.get("image_processor_type")
    is_known_kind = kind is None or kind.startswith(PLAIN_PREPROCESSORS)
    has_statistics = all(np.shape(preprocessor.get(key, ())) == (3,) for key in ("image_mean", "image_std"))
    takes_both_steps = preprocessor.get("do_rescale", True) and preprocessor.get("do_normalize", True)
    has_usual_scale = preprocessor.get("rescale_factor", 1 / 255) == 1 / 255
    return is_known_kind and has_statistics and takes_both_steps and has_usual_scale


def _as_written(model: ModelFiles, preprocessor: dict[str, Any]) -> Preprocessing:
    mean = [255 * value for value in preprocessor["image_mean"]]
    std = [255 * value for value in preprocessor["image_std"]]
    return _square(_fixed_side(model), mean, std, preprocessor.get("resample"))


def _as_measured(model: ModelFiles) -> Preprocessing:
    """Preprocessors have many settings of their own, so we look at what this one makes of plain colours."""
    import transformers

    colours = (0, 0, 0), (255, 255, 255), PROBE_COLOUR
    pictures = [Image.new("RGB", (DEFAULT_IMAGE_SIDE, DEFAULT_IMAGE_SIDE), colour) for colour in colours]
    with pretrained.trying(f"run the preprocessor of {model.name}"):
        preprocessor = transformers.AutoImageProcessor.from_pretrained(model.folder, **pretrained.LOCAL_AND_SAFE)
        pixels = preprocessor(pictures, return_tensors="pt")["pixel_values"].double().numpy()

    unsupported = f"{model.name} prepares its pictures in a way that momentloc cannot follow.\n{CURE}"
    if model.family == "siglip2":  # [pictures, patches, patch side x patch side x 3]
        side = math.isqrt(pixels.shape[1]) * _patch_side(model)
        black, white, coloured = pixels[:, 0, :3]  # [3] each
    else:  # [pictures, 3, height, width]
        require(pixels.ndim == 4 and pixels.shape[2] == pixels.shape[3], unsupported)
        side = _fixed_side(model) if model.family in PLAIN_FAMILIES else pixels.shape[2]
        centre = pixels.shape[2] // 2
        black, white, coloured = pixels[:, :, centre, centre]  # [3] each
    std = 255 / (white - black)
    mean = -black * std
    require(np.allclose(coloured * std + mean, PROBE_COLOUR, atol=0.5), unsupported)
    # The last digits are fp32's noise, and a recipe must be the same on every machine.
    return _square(side, mean.round(3).tolist(), std.round(3).tolist(), getattr(preprocessor, "resample", None))


def _patch_side(model: ModelFiles) -> int:
    return model.config.get("vision_config", {}).get("patch_size", DEFAULT_PATCH_SIDE)


def _fixed_side(model: ModelFiles) -> int:
    return model.config.get("vision_config", {}).get("image_size", DEFAULT_IMAGE_SIDE)


def _square(side: int, mean: list[float], std: list[float], resample: int | None) -> Preprocessing:
    interpolations = [name for name, code in RESAMPLING.items() if code == resample]
    return Preprocessing(
        height=side,
        width=side,
        crop=side,
        mean=tuple(round(value, 4) for value in mean),
        std=tuple(round(value, 4) for value in std),
        interpolation=interpolations[0] if interpolations else USUAL_INTERPOLATION,
    )
