"""How far to trust a match between a sentence and pictures."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

from momentloc.encoders.embedder import Embedder
from momentloc.encoders.image_text import DEFAULT_SHA256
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


def is_match(moments: Sequence[Moment]) -> bool | None:
    """Whether any is likely; None if they have no confidence."""
    if any(moment.confidence is None for moment in moments):
        return None
    return any((moment.confidence or 0) >= LIKELY for moment in moments)
