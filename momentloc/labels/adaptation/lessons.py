"""The few numbers: a usual length for each kind of sentence, where boundaries fall, and a correction to the words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from momentloc import moments
from momentloc.models import adapted
from momentloc.models.adapted import LENGTH_STEPS, LENGTHS_SECONDS, STYLES, Lessons
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import Curve, ZeroShot, best_guess

RIDGE = 1.0
CORRECTION_WEIGHT = 2.0
DOUBT_LABELS = 10  # a gain that this many labels show is half believed
STEP_COST, STEP_COST_OF_ONE_LABEL = 0.0005, 0.1  # IoU that a length must gain, by its squared steps from the usual
STANDARD_ERRORS = 2  # by which a style or a padding must gain
NO_PADDING = np.zeros(2)
ZERO_SHOT_CELL = 0, len(LENGTH_STEPS) // 2


@dataclass(frozen=True, eq=False)
class Case:
    """A label, as zero-shot sees it."""

    group: str  # its video's content: copies are held out together
    video: Encoded
    words: np.ndarray  # [words + 1, D]
    truth: np.ndarray  # [M, 2] seconds
    background: np.ndarray

    @cached_property
    def meaning(self) -> np.ndarray:
        return adapted.meaning(self.words, self.background)

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.video, ZeroShot(self.background).as_query(self.words))

    @cached_property
    def inside(self) -> np.ndarray:
        """`[steps]`: whether each is nearest to a part of the label."""
        firsts, ends = (self.truth / self.curve.step_seconds + 0.5).astype(int).T
        steps, firsts = np.arange(len(self.curve.seen))[:, None], firsts.clip(max=len(self.curve.seen) - 1)
        return ((firsts <= steps) & (steps < np.maximum(ends, firsts + 1))).any(1)

    @cached_property
    def look(self) -> np.ndarray:
        """`[D]`: how its frames differ from the rest of its video."""
        rows, row_of_step = self.video.tensors["rows"], self.video.tensors["row_of_step"]
        shares = self.inside / self.inside.sum() - 1 / len(row_of_step)
        return np.bincount(row_of_step, shares, len(rows)).astype(np.float32) @ rows

    @cached_property
    def answers(self) -> np.ndarray:
        """`[styles, lengths, 2]` seconds: the first under each set of rules."""
        evidence = self.curve.evidence_around(int(self.curve.peaks.argmax()), self.curve.seen)
        each = [[replace(style, usual_seconds=seconds) for seconds in LENGTHS_SECONDS] for style in STYLES]
        return self.curve.seconds(
            np.array([[best_guess(evidence.spans, evidence.chances(x)) for x in row] for row in each])
        )

    def ious(self, padding_seconds: np.ndarray = NO_PADDING) -> np.ndarray:
        """`[styles, lengths]`."""
        padded = (self.answers + padding_seconds * (-1, 1)).clip(0, self.video.duration_seconds)
        return moments.best_iou(padded, self.truth)

    def iou_of(self, span_seconds: np.ndarray) -> float:
        return float(moments.best_iou(span_seconds, self.truth))


def nothing(dim: int) -> Lessons:
    """With these, the scorer is zero-shot."""
    empty, lengths = np.zeros((0, dim), np.float32), len(LENGTHS_SECONDS)
    return Lessons(empty, empty, np.zeros((0, lengths)), np.zeros(lengths), np.array(0), NO_PADDING)


def learn(accepted: Sequence[Case], rejected: Sequence[Case]) -> Lessons:
    """Two kernel ridge regressions over the sentences."""
    sentences = np.array([case.meaning for case in (*accepted, *rejected)])
    likeness, count = sentences @ sentences.T, len(accepted)
    looks = np.array([case.look for case in accepted] + [-case.look for case in rejected])
    corrections = CORRECTION_WEIGHT * _ridge(likeness.clip(0) ** 2, looks)

    padding = _padding(accepted)
    ious = _across_lengths(np.array([case.ious(padding) for case in accepted]))  # [A, styles, lengths]
    style = _style(ious)
    gains = ious[:, style] - ious[:, style, ZERO_SHOT_CELL[1], None]
    caution = (STEP_COST + STEP_COST_OF_ONE_LABEL / count) * LENGTH_STEPS**2
    return Lessons(
        sentences,
        corrections.astype(np.float32),
        _ridge(likeness[:count, :count], gains - gains.mean(0)),
        gains.mean(0) * count / (count + DOUBT_LABELS) - caution,
        np.array(style),
        padding,
    )


def _ridge(kernel: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.solve(kernel + RIDGE * np.eye(len(kernel)), targets)


def _across_lengths(ious: np.ndarray) -> np.ndarray:
    """Neighbouring lengths share their luck."""
    weights = np.exp(-0.5 * (LENGTH_STEPS - LENGTH_STEPS[:, None]) ** 2)
    return ious @ (weights / weights.sum(0))


def _style(ious: np.ndarray) -> int:
    """Zero-shot's, unless another is clearly better when each has its best length."""
    at_best = ious[:, np.arange(len(STYLES)), ious.mean(0).argmax(1)]  # [A, styles]
    return int(_sure_gain(at_best - at_best[:, :1]).argmax())


def _padding(cases: Sequence[Case]) -> np.ndarray:
    """How far outside zero-shot's answers the labels usually begin and end, if adding that clearly helps."""
    gaps = []
    for case in cases:
        overlaps = moments.iou(answer := case.answers[ZERO_SHOT_CELL], case.truth)
        if overlaps.any():
            gaps.append((case.truth[overlaps.argmax()] - answer) * (-1, 1))
    padding = np.median(gaps or [NO_PADDING], 0)
    gains = np.array([(case.ious(padding) - case.ious())[ZERO_SHOT_CELL] for case in cases])
    return padding if _sure_gain(gains) > 0 else NO_PADDING


def _sure_gain(gains: np.ndarray) -> np.ndarray:
    return gains.mean(0) - STANDARD_ERRORS * gains.std(0) / np.sqrt(len(gains))
