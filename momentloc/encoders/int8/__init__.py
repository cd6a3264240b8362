"""Backbones with 8-bit products on a CPU, through ONNX Runtime. Each is converted once, and kept in the cache."""

import logging
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock

from momentloc import files
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.image_text import DEFAULT_SHA256
from momentloc.errors import require
from momentloc.recipes import Extracted

log = logging.getLogger(__name__)

NAME = "int8"
VERSION = 1  # It is part of each cache key, so raise it when a change makes a conversion give other numbers.
FRAMES_PER_THREAD = 12  # in one batch


def is_proven(recipe: Extracted) -> bool:
    """Whether docs/measurements.md shows int8 to be fast and harmless for these weights, on this kind of CPU."""
    return recipe.weights_sha256 == DEFAULT_SHA256 and platform.machine() == "x86_64"


def require_support(embedder: Embedder) -> None:
    recipe = embedder.pictures
    architecture = embedder.model.family if recipe.reads_sentences else recipe.backbone
    require(
        architecture in ("siglip", "vgg16"),
        f"int8 is for SigLIP without NaFlex and for vgg16, not {recipe.backbone}. Choose another --precision.",
    )


class Int8Network:
    """A converted backbone. Each thread takes whole frames, so that a frame's row does not depend on its batch."""

    precision = NAME

    def __init__(self, embedder: Embedder, threads: int) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # The program may have imported it before momentloc.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(_converted(embedder), options, ["CPUExecutionProvider"])
        self.preprocessing = embedder.pictures.preprocessing
        self.threads = threads
        self.batch = FRAMES_PER_THREAD * threads

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """Embed `[B, 1, side, side, 3]` RGB bytes as `[B, feature_dim]`."""
        with ThreadPoolExecutor(self.threads) as pool:
            rows = list(pool.map(self._embed, clips))
        return np.concatenate(rows)

    def _embed(self, clip: np.ndarray) -> np.ndarray:
        pixels = self.preprocessing.normalise(clip)  # [1, 3, side, side]
        [row] = self.session.run(None, {"pixels": pixels})  # [1, feature_dim]
        return row


def _converted(embedder: Embedder) -> Path:
    """The backbone's ONNX file in the cache. It is made now if it is missing or damaged."""
    recipe = embedder.pictures
    key = files.fingerprint([VERSION, recipe.weights_sha256, recipe.to_json()["preprocessing"]])
    path = files.cache_folder() / "int8" / f"{key}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # One worker converts, and the others wait.
        checksum = path.with_suffix(".sha256")
        is_intact = path.exists() and checksum.exists() and checksum.read_text() == files.remembered_sha256(path)
        if not is_intact:
            files.write_bytes(path, _convert(embedder))
            files.write_bytes(checksum, files.remembered_sha256(path).encode())
    return path


def _convert(embedder: Embedder) -> bytes:
    # These load torch and onnx, which only converting needs.
    from momentloc.encoders.int8 import siglip, vgg
    from momentloc.encoders.picture_module import load_module

    recipe = embedder.pictures
    log.info("Converting %s to int8, once", recipe.backbone)
    convert = siglip.convert if recipe.reads_sentences else vgg.convert
    return convert(load_module(embedder), recipe.preprocessing)
