"""Zero-shot, corrected by a user's labels. Each label counts by how much its sentence resembles the one asked."""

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
    """What was learnt from A accepted labels and R rejected ones, which come in that order."""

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
        self.lessons = lessons
        self.refiner = refiner

    def as_query(self, vectors: np.ndarray) -> AdaptedQuery:
        lessons = self.lessons
        plain = super().as_query(vectors)
        likeness = lessons.sentences @ meaning(vectors, self.background)  # [A + R]
        if likeness.max(initial=0) < FAMILIAR:
            return AdaptedQuery(plain, Rules())
        vector = plain + likeness.clip(0) ** 2 @ lessons.corrections

        # Only accepted labels say anything about boundaries.
        accepted_likeness = likeness[: len(lessons.length_weights)]
        if accepted_likeness.max(initial=0) < FAMILIAR:
            return AdaptedQuery(vector, Rules())
        gains = lessons.length_gains + accepted_likeness @ lessons.length_weights  # [lengths]
        lead_seconds, tail_seconds = lessons.padding_seconds.tolist()
        rules = replace(
            STYLES[int(lessons.style)],
            usual_seconds=LENGTHS_SECONDS[gains.argmax()],
            lead_seconds=lead_seconds,
            tail_seconds=tail_seconds,
        )
        return AdaptedQuery(vector, rules, vectors)

    def index_probe(self, vectors: np.ndarray) -> np.ndarray:
        return self.as_query(vectors).vector

    def score_curve(self, video: Encoded, query: AdaptedQuery) -> Curve:
        if self.refiner and query.words is not None:
            return self.refiner.curve(video, query.vector, query.rules, query.words)
        return Curve(video, query.vector, query.rules)
