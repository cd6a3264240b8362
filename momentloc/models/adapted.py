"""Zero-shot with what a user's labels taught. A sentence takes from each label as far as it resembles that label's."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import Curve, Rules, ZeroShot
from momentloc.moments import unit

if TYPE_CHECKING:
    from momentloc.models.refiner import Refiner

NAME = "adapted"
LENGTH_STEPS = np.arange(-4, 5)
LENGTHS_SECONDS = Rules.usual_seconds * np.exp(0.6 * LENGTH_STEPS)  # from 1.5 s to 3 minutes
# Boundaries as zero-shot sets them, at changes of the picture, or at the edges of the score curve.
STYLES = (Rules(), Rules(inside_weight=0.6, change_weight=1.5), Rules(inside_weight=2.5, change_weight=0.2))
FAMILIAR = 0.3  # the cosine with a labelled sentence below which a sentence is answered zero-shot


@dataclass(frozen=True)
class Lessons:
    """A accepted labels, then R rejected ones."""

    sentences: np.ndarray  # [A + R, D], as `meaning` gives them
    corrections: np.ndarray  # [A + R, D], added to a query by its squared likeness to each
    length_weights: np.ndarray  # [A, lengths], added to `length_gains` by its likeness to each
    length_gains: np.ndarray  # [lengths]: the IoU that each usual length gains, whatever the sentence
    style: np.ndarray  # []: an index into STYLES
    padding_seconds: np.ndarray  # [2]: the lead and the tail


def meaning(vectors: np.ndarray, background: np.ndarray) -> np.ndarray:
    """`[D]`: what sets a sentence apart from any other."""
    return unit(unit(vectors[-1]) - background)


@dataclass(frozen=True, eq=False)
class AdaptedQuery:
    vector: np.ndarray
    rules: Rules
    words: np.ndarray | None = None  # for the refiner; None if the sentence is unlike the labels


class Adapted(ZeroShot):
    background: np.ndarray

    def __init__(self, background: np.ndarray, lessons: Lessons, refiner: "Refiner | None" = None) -> None:
        super().__init__(background)
        self.lessons, self.refiner = lessons, refiner

    def as_query(self, vectors: np.ndarray) -> AdaptedQuery:
        lessons, plain = self.lessons, super().as_query(vectors)
        likeness = lessons.sentences @ meaning(vectors, self.background)
        if likeness.max(initial=0) < FAMILIAR:
            return AdaptedQuery(plain, Rules())
        vector = plain + likeness.clip(0) ** 2 @ lessons.corrections
        accepted = likeness[: len(lessons.length_weights)]
        if accepted.max(initial=0) < FAMILIAR:
            return AdaptedQuery(vector, Rules())
        usual_seconds = LENGTHS_SECONDS[(lessons.length_gains + accepted @ lessons.length_weights).argmax()]
        style, (lead, tail) = STYLES[int(lessons.style)], lessons.padding_seconds.tolist()
        return AdaptedQuery(
            vector, replace(style, usual_seconds=usual_seconds, lead_seconds=lead, tail_seconds=tail), vectors
        )

    def curve(self, video: Encoded, query: AdaptedQuery) -> Curve:
        if self.refiner and query.words is not None:
            return self.refiner.curve(video, query.vector, query.rules, query.words)
        return Curve(video, query.vector, query.rules)
