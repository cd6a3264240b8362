"""How far to trust a match between a sentence and pictures."""

import io
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files as package_files

import numpy as np

from momentloc import files
from momentloc.errors import MomentlocError
from momentloc.extractors.embedder import Embedder
from momentloc.extractors.image_text import DEFAULT_SHA256
from momentloc.models.zero_shot import unit
from momentloc.moments import Moment

log = logging.getLogger(__name__)
LIKELY = 0.5  # a search whose best hit is below this has no match


@dataclass(frozen=True)
class Calibration:
    """A logistic curve over the zero-shot score, fitted as docs/measurements.md describes."""

    even_score: float
    slope: float

    def confidence(self, score: float) -> float:
        return round(0.5 + 0.5 * math.tanh(self.slope * (score - self.even_score) / 2), 4)


# By the hash of the weights. Scores of other models are on other scales, and get no confidence.
CALIBRATIONS = {DEFAULT_SHA256: Calibration(0.1025, 100)}


def calibration(embedder: Embedder) -> Calibration | None:
    return CALIBRATIONS.get(embedder.pictures.weights_sha256) if embedder.recipe.pictures.reads_sentences else None


def background(embedder: Embedder) -> np.ndarray:
    """The mean unit vector of a fixed list of model-written sentences about many things. Computed once, and cached."""
    sentences = package_files(__package__).joinpath("background.txt").read_text().splitlines()
    path = (
        files.cache_folder() / "background" / f"{files.fingerprint([embedder.pictures.weights_sha256, sentences])}.npy"
    )
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    log.info("Measuring how %s scores unrelated sentences, once", embedder.pictures.backbone)
    vectors, rows = embedder.text_tower.embed(sentences)
    mean = unit(vectors[[own[-1] for own in rows]]).mean(0)
    np.save(image := io.BytesIO(), mean)
    with suppress(MomentlocError):  # a cache that cannot be written costs time, not the answer
        files.write_bytes(path, image.getbuffer())
    return mean


def is_match(moments: Sequence[Moment]) -> bool | None:
    """Whether any is likely; None if they have no confidence."""
    if any(moment.confidence is None for moment in moments):
        return None
    return any((moment.confidence or 0) >= LIKELY for moment in moments)
