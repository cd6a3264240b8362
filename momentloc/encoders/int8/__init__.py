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
VERSION = 1  # raise it when a conversion comes to give other numbers
FRAMES_PER_THREAD = 12  # in a batch


def is_proven(recipe: Extracted) -> bool:
    """Whether docs/measurements.md shows it to be fast and harmless, for these weights on such a CPU."""
    return recipe.weights_sha256 == DEFAULT_SHA256 and platform.machine() == "x86_64"


def require_support(embedder: Embedder) -> None:
    recipe = embedder.pictures
    require(
        embedder.model.family == "siglip" if recipe.reads_sentences else recipe.backbone == "vgg16",
        f"int8 is for SigLIP and vgg16, not {recipe.backbone}. Choose another --precision.",
    )


class Int8Network:
    """Each thread takes whole frames, so that a frame's row does not depend on its batch."""

    precision = NAME

    def __init__(self, embedder: Embedder, threads: int) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for a program that started it before importing momentloc
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(_converted(embedder), options, ["CPUExecutionProvider"])
        self.preprocessing, self.threads, self.batch = (
            embedder.pictures.preprocessing,
            threads,
            FRAMES_PER_THREAD * threads,
        )

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """`[B, 1, side, side, 3]` RGB bytes to `[B, feature_dim]`."""
        with ThreadPoolExecutor(self.threads) as pool:
            return np.concatenate(list(pool.map(self._embed, clips)))

    def _embed(self, frame: np.ndarray) -> np.ndarray:
        return self.session.run(None, {"pixels": self.preprocessing.normalise(frame)})[0]


def _converted(embedder: Embedder) -> Path:
    """Only converting needs torch."""
    recipe = embedder.pictures
    key = files.fingerprint([VERSION, recipe.weights_sha256, recipe.to_json()["preprocessing"]])
    path = files.cache_folder() / "int8" / f"{key}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # one worker converts, and the others wait
        checksum = path.with_suffix(".sha256")
        if not (path.exists() and checksum.exists() and checksum.read_text() == files.remembered_sha256(path)):
            from momentloc.encoders.int8 import siglip, vgg
            from momentloc.encoders.picture_module import load_module

            log.info("Converting %s to int8, once", recipe.backbone)
            convert = siglip.convert if recipe.reads_sentences else vgg.convert
            files.write_bytes(path, convert(load_module(embedder), recipe.preprocessing))
            files.write_bytes(checksum, files.remembered_sha256(path).encode())
    return path
