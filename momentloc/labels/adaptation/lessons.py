"""Learns the few numbers that adapt zero-shot search to a user's labels.

They are a correction to each sentence's vector, a usual length for each kind of sentence, a style of boundary, and a
padding at both ends of a moment.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from momentloc import moments
from momentloc.models import adapted
from momentloc.models.adapted import LENGTH_STEPS, LENGTHS_SECONDS, STYLES, Lessons
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import Curve, ZeroShot, best_guess

RIDGE = 1.0  # The regularisation of both kernel regressions.
CORRECTION_WEIGHT = 2.0  # Scales the learnt correction before it is added to a sentence's vector.
DOUBT_LABELS = 10  # A gain is shrunk towards zero; with this many labels, it is halved.
# Another length must gain this much IoU for each squared step away from the usual one...
STEP_COST = 0.0005
# ...and this much more, divided by the number of labels.
STEP_COST_OF_ONE_LABEL = 0.1
STANDARD_ERRORS = 2  # A style or a padding is used only if its gain is this many standard errors above zero.

NO_PADDING = np.zeros(2)
OUTWARDS = (-1, 1)  # The directions in which padding moves a span's start and end.
ZERO_SHOT_STYLE = 0
ZERO_SHOT_LENGTH = len(LENGTH_STEPS) // 2
ZERO_SHOT_CELL = (ZERO_SHOT_STYLE, ZERO_SHOT_LENGTH)  # Zero-shot's place in a `[styles, lengths]` array.


@dataclass(frozen=True, eq=False)
class Case:
    """A label with its encoded video and sentence, and what zero-shot search makes of them."""

    group: str  # The video's content, so that copies of a video are held out together.
    video: Encoded
    words: np.ndarray  # [words + 1, D]
    truth: np.ndarray  # [moments, 2], in seconds
    background: np.ndarray  # [D]

    @cached_property
    def meaning(self) -> np.ndarray:
        return adapted.meaning(self.words, self.background)

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.video, ZeroShot(self.background).as_query(self.words))

    @cached_property
    def inside(self) -> np.ndarray:
        """A `[steps]` mask of the steps that the label covers. Each of its moments covers at least one."""
        step_count = len(self.curve.seen)
        firsts, ends = (self.truth / self.curve.step_seconds + 0.5).astype(int).T
        firsts = firsts.clip(max=step_count - 1)
        ends = np.maximum(ends, firsts + 1)
        steps = np.arange(step_count)[:, None]
        return ((firsts <= steps) & (steps < ends)).any(1)

    @cached_property
    def look(self) -> np.ndarray:
        """The `[D]` mean of the frames inside the label, less the mean of the whole video."""
        rows = self.video.tensors["rows"]  # [rows, D]
        row_of_step = self.video.tensors["row_of_step"]  # [steps]
        label_weights = np.where(self.inside, 1 / np.count_nonzero(self.inside), 0)
        step_weights = label_weights - 1 / len(row_of_step)
        row_weights = np.bincount(row_of_step, weights=step_weights, minlength=len(rows))
        return row_weights.astype(np.float32) @ rows

    @cached_property
    def answers(self) -> np.ndarray:
        """The best answer for each style and usual length, as `[styles, lengths, 2]` seconds."""
        peak = int(self.curve.peaks.argmax())
        evidence = self.curve.evidence_around(peak, self.curve.seen)
        spans = []
        for style in STYLES:
            rules_by_length = [replace(style, usual_seconds=seconds) for seconds in LENGTHS_SECONDS]
            spans.append([best_guess(evidence.spans, evidence.chances(rules)) for rules in rules_by_length])
        return self.curve.seconds(np.array(spans))

    def ious(self, padding_seconds: np.ndarray = NO_PADDING) -> np.ndarray:
        """Return the `[styles, lengths]` IoUs of the answers, once they are padded."""
        padded = (self.answers + padding_seconds * OUTWARDS).clip(0, self.video.duration_seconds)
        return moments.best_iou(padded, self.truth)

    def iou_of(self, span_seconds: np.ndarray) -> float:
        return float(moments.best_iou(span_seconds, self.truth))


def nothing(dim: int) -> Lessons:
    """Return empty lessons, with which the adapted scorer answers as zero-shot does."""
    no_vectors = np.zeros((0, dim), np.float32)
    length_count = len(LENGTHS_SECONDS)
    return Lessons(
        sentences=no_vectors,
        corrections=no_vectors,
        length_weights=np.zeros((0, length_count)),
        length_gains=np.zeros(length_count),
        style=np.array(ZERO_SHOT_STYLE),
        padding_seconds=NO_PADDING,
    )


def learn(accepted: Sequence[Case], rejected: Sequence[Case]) -> Lessons:
    """Learn from the labels. The corrections and the lengths are kernel ridge regressions over the sentences."""
    accepted_count = len(accepted)
    sentences = np.array([case.meaning for case in (*accepted, *rejected)])  # [labels, D]
    likeness = sentences @ sentences.T  # [labels, labels]

    # A sentence moves towards the look of its accepted moments, and away from that of its rejected ones.
    looks = np.array([case.look for case in accepted] + [-case.look for case in rejected])  # [labels, D]
    corrections = CORRECTION_WEIGHT * _ridge(likeness.clip(0) ** 2, looks)

    padding_seconds = _padding(accepted)
    ious = _smoothed(np.array([case.ious(padding_seconds) for case in accepted]))  # [accepted, styles, lengths]
    style = _style(ious)

    gains = ious[:, style] - ious[:, style, ZERO_SHOT_LENGTH, None]  # [accepted, lengths]
    mean_gains = gains.mean(0)
    believed_gains = mean_gains * accepted_count / (accepted_count + DOUBT_LABELS)
    length_costs = (STEP_COST + STEP_COST_OF_ONE_LABEL / accepted_count) * LENGTH_STEPS**2
    return Lessons(
        sentences=sentences,
        corrections=corrections.astype(np.float32),
        length_weights=_ridge(likeness[:accepted_count, :accepted_count], gains - mean_gains),
        length_gains=believed_gains - length_costs,
        style=np.array(style),
        padding_seconds=padding_seconds,
    )


def _ridge(kernel: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.solve(kernel + RIDGE * np.eye(len(kernel)), targets)


def _smoothed(ious: np.ndarray) -> np.ndarray:
    """Average each length's IoU with its neighbours', so that no length wins by chance alone."""
    weights = np.exp(-0.5 * (LENGTH_STEPS - LENGTH_STEPS[:, None]) ** 2)
    return ious @ (weights / weights.sum(0))


def _style(ious: np.ndarray) -> int:
    """Choose zero-shot's style, unless another is clearly better when each has its best length."""
    best_lengths = ious.mean(0).argmax(1)  # [styles]
    best_ious = ious[:, np.arange(len(STYLES)), best_lengths]  # [accepted, styles]
    gains = best_ious - best_ious[:, ZERO_SHOT_STYLE, None]
    return int(_sure_gain(gains).argmax())


def _padding(cases: Sequence[Case]) -> np.ndarray:
    """Return how far outside zero-shot's answers the labels usually begin and end, if adding that clearly helps."""
    gaps = []
    for case in cases:
        answer = case.answers[ZERO_SHOT_CELL]
        overlaps = moments.iou(answer, case.truth)
        if overlaps.any():
            nearest_truth = case.truth[overlaps.argmax()]
            gaps.append((nearest_truth - answer) * OUTWARDS)
    padding_seconds = np.median(gaps or [NO_PADDING], 0)
    gains = np.array([(case.ious(padding_seconds) - case.ious())[ZERO_SHOT_CELL] for case in cases])
    return padding_seconds if _sure_gain(gains) > 0 else NO_PADDING


def _sure_gain(gains: np.ndarray) -> np.ndarray:
    """Return a lower bound on the mean gain over the first axis."""
    return gains.mean(0) - STANDARD_ERRORS * gains.std(0) / np.sqrt(len(gains))
