"""Moments from an image-text model's frame scores, with nothing trained.

A moment is found at a peak of the score curve. Each span around the peak gets a chance, and the answer is the span
with the highest expected IoU under those chances.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from momentloc.models.boundaries import ZERO_SHOT_RULES, RuledCurve, Rules
from momentloc.models.curve import Curve
from momentloc.models.scorer import Encoded, Scorer, Video
from momentloc.moments import TimedRows, unit


def encode_rows(rows: TimedRows, duration_seconds: float) -> Encoded:
    """A video as a `Curve` reads it."""
    row_of_step, seen = rows.steps()
    tensors = {
        "rows": unit(rows.vectors),  # [rows, D]
        "row_of_step": row_of_step,  # [steps]
        "seen": seen,  # [steps]
        "step_seconds": np.array(rows.step_seconds),
    }
    return Encoded(duration_seconds, tensors)


class CurveScorer(Scorer):
    """A scorer that compares each frame with one vector."""

    any_length = True
    comparable_scores = True
    has_score_curve = True

    @abstractmethod
    def score_curve(self, video: Encoded, query: Any) -> Curve:
        """How well the query fits each step of the video."""

    def index_probe(self, vectors: np.ndarray) -> np.ndarray:
        return self.as_query(vectors).vector

    def videos_needed(self, top: int) -> int:
        return top

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            assert video.read_timed
            encoded.append(encode_rows(video.read_timed(), video.duration_seconds))
        return encoded

    def predict(self, videos: Sequence[Encoded], words: Sequence[Any], top: int) -> list[np.ndarray]:
        curves = (self.score_curve(video, query) for video, query in zip(videos, words, strict=True))
        return [np.array(list(islice(curve.moments(), top))) for curve in curves]

    def weigh_spans(self, video: Encoded, words: Any) -> np.ndarray:
        curve = self.score_curve(video, words)
        spans, chances = curve.spans_around(int(curve.peaks.argmax()), curve.seen)
        return np.column_stack([curve.seconds(spans), chances])

    def finest_seconds(self, video: Encoded) -> float:
        return float(video.tensors["step_seconds"])


@dataclass(frozen=True, eq=False)
class Probe:
    """A query as zero-shot compares it with frames. `adapt` may change each part."""

    vector: np.ndarray  # [D]
    rules: Rules = ZERO_SHOT_RULES
    offset: float = 0  # keeps the scores of a changed vector at the level of the plain one's
    even_score: float | None = None  # from which a hit is a match, if labels have taught that

    def curve(self, video: Encoded) -> RuledCurve:
        return RuledCurve(video, self.vector, self.rules, self.offset)


class ZeroShot(CurveScorer):
    def __init__(self, background: np.ndarray | None) -> None:
        """`background` is the mean unit vector of many unrelated phrases; None when the query is a picture."""
        self.background = background

    def as_query(self, vectors: np.ndarray) -> Probe:
        whole = unit(vectors[-1])  # an image-text model's last vector stands for the whole sentence
        return Probe(whole if self.background is None else whole - self.background)

    def score_curve(self, video: Encoded, query: Probe) -> RuledCurve:
        return query.curve(video)
