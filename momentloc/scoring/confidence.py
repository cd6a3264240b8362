"""How far to trust a hit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from momentloc.encoders.embedder import Embedder
from momentloc.encoders.image_text import DEFAULT_SHA256
from momentloc.moments import Moment

LIKELY = 0.5  # a search whose best hit is below this has no match


def chance_of(log_odds: float) -> float:
    """The logistic function, in a form that cannot overflow."""
    return round(0.5 + 0.5 * math.tanh(log_odds / 2), 4)


@dataclass(frozen=True)
class Calibration:
    """A logistic curve over the zero-shot score, fitted as docs/measurements.md describes."""

    even_score: float  # at which a hit is as likely to be right as wrong
    slope: float

    def confidence(self, score: float) -> float:
        return chance_of(self.slope * (score - self.even_score))


# By the hash of the weights. Scores of other models are on other scales, and get no confidence.
CALIBRATIONS = {DEFAULT_SHA256: Calibration(even_score=0.1025, slope=100)}


def calibration(embedder: Embedder) -> Calibration | None:
    model = embedder.recipe.pictures.image_text_model
    return CALIBRATIONS.get(model.weights_sha256) if model else None


def is_match(moments: Sequence[Moment]) -> bool | None:
    """Whether any of them is likely to be right; None if they have no confidence."""
    confidences = [moment.confidence for moment in moments if moment.confidence is not None]
    if len(confidences) < len(moments):
        return None
    return any(confidence >= LIKELY for confidence in confidences)
