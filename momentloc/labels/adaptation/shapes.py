"""Learns where moments begin and end: their lengths, the weights of zero-shot's cues, and a lead and a tail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from momentloc import moments
from momentloc.labels.adaptation.cases import Case, Labelling
from momentloc.labels.adaptation.gains import Gain, are_enough
from momentloc.labels.adaptation.ranks import Ranks
from momentloc.models.adapted import SAME, Shapes
from momentloc.models.boundaries import ZERO_SHOT_WEIGHTS, RuledCurve, Rules, usual_seconds
from momentloc.models.curve import CONTEXT_SECONDS, best_guess, softmax
from momentloc.models.zero_shot import Probe

MOST_LABELS = 400  # these few numbers gain nothing from more
FOLDS = 5
CAUTION = 0.02  # the cost in IoU, summed over the labels, of the square of a weight's change
FIT_ITERATIONS = 30
STANDARD_ERRORS = 2  # A lead and a tail are used only if their gain is this many standard errors above zero.
OUTWARDS = (-1, 1)  # The directions in which padding moves a span's start and end.


@dataclass(frozen=True)
class ShapesAttempt:
    shapes: Shapes
    rules: dict[int, Rules]  # by label, as they were learnt from other videos
    gain: Gain  # of the IoU of the moment that is found near each label


@dataclass(frozen=True, eq=False)
class Sighting:
    """A label, and the peak near it at which a search would find its moment."""

    label: int
    case: Case
    curve: RuledCurve
    peak: int

    def answer(self, rules: Rules) -> np.ndarray:
        """`[2]` seconds."""
        curve = replace(self.curve, rules=rules)
        return curve.seconds(best_guess(*curve.spans_around(self.peak, curve.seen)))

    def iou(self, span_seconds: np.ndarray) -> float:
        return float(moments.best_iou(span_seconds, self.case.truth))

    @cached_property
    def plain_answer(self) -> np.ndarray:
        return self.answer(Rules())


@dataclass(frozen=True)
class _Choice:
    """The C spans that a sighting's answer is chosen among."""

    cues: np.ndarray  # [cues, C]
    log_counts: np.ndarray  # [C]
    ious: np.ndarray  # [C]


def attempt(labelling: Labelling, probes: Sequence[Probe], ranks: Ranks) -> ShapesAttempt | None:
    """Return None if there are too few accepted labels. `probes` are as the run will ask, but held out."""
    accepted = np.flatnonzero(labelling.is_accepted)
    chosen = accepted[np.linspace(0, len(accepted) - 1, min(len(accepted), MOST_LABELS)).astype(int)]
    video_numbers = labelling.video_numbers[chosen]
    if not are_enough(video_numbers):
        return None
    sightings = [_sighting(labelling, label, probes[label]) for label in chosen.tolist()]

    _, video_ranks = np.unique(video_numbers, return_inverse=True)
    fold_of = dict(zip(sightings, (video_ranks % FOLDS).tolist(), strict=True))
    rules = {}
    for fold in set(fold_of.values()):
        shapes = _learn(labelling, [sighting for sighting in sightings if fold_of[sighting] != fold])
        for label in (sighting.label for sighting in sightings if fold_of[sighting] == fold):
            rules[label] = shapes.rules(shapes.meanings @ labelling.meanings[label])

    before = np.array([sighting.iou(sighting.plain_answer) for sighting in sightings])
    after = np.array([sighting.iou(sighting.answer(rules[sighting.label])) for sighting in sightings])
    gain = Gain.of(before, after, video_numbers, ranks.sentences_fit and ranks.times_fit)
    return ShapesAttempt(_learn(labelling, sightings), rules, gain)


def _sighting(labelling: Labelling, label: int, probe: Probe) -> Sighting:
    """The peak may lie a little outside the label, as a real hit's does, but not in another label of its sentence."""
    case = labelling.cases[label]
    curve = probe.curve(case.video)
    reach = curve.steps_in(CONTEXT_SECONDS)
    is_near = np.convolve(case.inside, np.ones(2 * reach + 1))[reach:-reach] > 0
    is_sibling = (labelling.likeness[label] > SAME) & (labelling.video_numbers == labelling.video_numbers[label])
    for sibling in np.flatnonzero(is_sibling).tolist():
        is_near &= case.inside | ~labelling.cases[sibling].inside
    is_near &= curve.seen
    peak = np.where(is_near if is_near.any() else curve.seen, curve.peaks, -np.inf).argmax()
    return Sighting(label, case, curve, int(peak))


def _learn(labelling: Labelling, sightings: Sequence[Sighting]) -> Shapes:
    padding_seconds = _padding(sightings)
    shapes = Shapes(
        meanings=labelling.meanings[[sighting.label for sighting in sightings]],
        log_length_ratios=np.array([_log_length_ratio(sighting, padding_seconds) for sighting in sightings]),
        weights=np.array(ZERO_SHOT_WEIGHTS),
        padding_seconds=padding_seconds,
    )
    choices = []
    for number, sighting in enumerate(sightings):
        likeness = shapes.meanings @ shapes.meanings[number]
        likeness[number] = 0  # or the label would give away its own length
        choices.append(_choice(sighting, shapes.length_ratio(likeness), padding_seconds))
    return replace(shapes, weights=_best_weights(choices))


def _log_length_ratio(sighting: Sighting, padding_seconds: np.ndarray) -> float:
    length_seconds = np.diff(sighting.case.truth).mean() - padding_seconds.sum()
    counted_seconds = max(length_seconds, sighting.curve.step_seconds)
    return float(np.log(counted_seconds / usual_seconds(sighting.case.video.duration_seconds)))


def _choice(sighting: Sighting, length_ratio: float, padding_seconds: np.ndarray) -> _Choice:
    curve = replace(sighting.curve, rules=Rules(length_ratio=length_ratio))
    grid = curve.grid_around(sighting.peak, curve.seen)
    spans_seconds = curve.seconds(curve.padded(grid.spans, *padding_seconds))
    ious = moments.best_iou(spans_seconds, sighting.case.truth)
    return _Choice(np.array(curve.cues(sighting.peak, grid)), grid.log_counts, ious)


def _best_weights(choices: Sequence[_Choice]) -> np.ndarray:
    """The weights near zero-shot's under which a span that is drawn by its chance has the highest expected IoU."""
    from scipy.optimize import minimize

    plain_weights = np.array(ZERO_SHOT_WEIGHTS)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        change = weights - plain_weights
        loss = CAUTION * change @ change
        gradient = 2 * CAUTION * change
        for choice in choices:
            chances = softmax(weights @ choice.cues + choice.log_counts)
            expected_iou = chances @ choice.ious
            loss -= expected_iou
            gradient -= choice.cues @ (chances * (choice.ious - expected_iou))
        return loss, gradient

    options = {"maxiter": FIT_ITERATIONS}
    return minimize(loss_and_gradient, plain_weights, jac=True, method="L-BFGS-B", options=options).x


def _padding(sightings: Sequence[Sighting]) -> np.ndarray:
    """Return how far outside zero-shot's answers the labels usually begin and end, if adding that clearly helps."""
    no_padding = np.zeros(2)
    gaps = []
    for sighting in sightings:
        overlaps = moments.iou(sighting.plain_answer, sighting.case.truth)
        if overlaps.any():
            nearest_truth = sighting.case.truth[overlaps.argmax()]
            gaps.append((nearest_truth - sighting.plain_answer) * OUTWARDS)
    padding_seconds = np.median(gaps or [no_padding], 0)

    gains = []
    for sighting in sightings:
        padded = (sighting.plain_answer + padding_seconds * OUTWARDS).clip(0, sighting.case.video.duration_seconds)
        gains.append(sighting.iou(padded) - sighting.iou(sighting.plain_answer))
    sure_gain = np.mean(gains) - STANDARD_ERRORS * np.std(gains) / np.sqrt(len(gains))
    return padding_seconds if sure_gain > 0 else no_padding
