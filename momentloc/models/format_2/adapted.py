"""Zero-shot, corrected by a user's labels. Each label counts by how much its sentence resembles the one asked."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from momentloc.models.curve import Curve
from momentloc.models.format_2.boundaries import Format2Curve, Format2Rules
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import CurveScorer
from momentloc.moments import unit

if TYPE_CHECKING:
    from momentloc.models.format_2.refiner import Refiner

BACKGROUND_SHARE = 0.75  # of the mean of unrelated sentences, which is taken from each query
LENGTH_STEPS = np.arange(-4, 5)
LENGTHS_SECONDS = Format2Rules.usual_seconds * np.exp(0.6 * LENGTH_STEPS)  # from 1.5 s to 3 minutes
# Boundaries as zero-shot sets them, at changes of the picture, or at the edges of the score curve.
STYLES = (
    Format2Rules(),
    Format2Rules(inside_weight=0.6, change_weight=1.5),
    Format2Rules(inside_weight=2.5, change_weight=0.2),
)
FAMILIAR = 0.3  # the cosine with a labelled sentence below which a sentence is answered zero-shot


@dataclass(frozen=True)
class Format2Lessons:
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
class Format2Query:
    vector: np.ndarray
    rules: Format2Rules
    words: np.ndarray | None = None  # for the refiner; None if the sentence is unlike the labels


class Format2Adapted(CurveScorer):
    def __init__(self, background: np.ndarray, lessons: Format2Lessons, refiner: "Refiner | None" = None) -> None:
        self.background = background
        self.lessons = lessons
        self.refiner = refiner

    def as_query(self, vectors: np.ndarray) -> Format2Query:
        lessons = self.lessons
        plain = unit(vectors[-1]) - BACKGROUND_SHARE * self.background
        likeness = lessons.sentences @ meaning(vectors, self.background)  # [A + R]
        if likeness.max(initial=0) < FAMILIAR:
            return Format2Query(plain, Format2Rules())
        vector = plain + likeness.clip(0) ** 2 @ lessons.corrections

        # Only accepted labels say anything about boundaries.
        accepted_likeness = likeness[: len(lessons.length_weights)]
        if accepted_likeness.max(initial=0) < FAMILIAR:
            return Format2Query(vector, Format2Rules())
        gains = lessons.length_gains + accepted_likeness @ lessons.length_weights  # [lengths]
        lead_seconds, tail_seconds = lessons.padding_seconds.tolist()
        rules = replace(
            STYLES[int(lessons.style)],
            usual_seconds=LENGTHS_SECONDS[gains.argmax()],
            lead_seconds=lead_seconds,
            tail_seconds=tail_seconds,
        )
        return Format2Query(vector, rules, vectors)

    def score_curve(self, video: Encoded, query: Format2Query) -> Curve:
        if self.refiner and query.words is not None:
            return self.refiner.curve(video, query.vector, query.rules, query.words)
        return Format2Curve(video, query.vector, query.rules)
