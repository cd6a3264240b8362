"""Learns the score that divides a sentence's accepted hits from its rejected ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.labels.adaptation.cases import Case, Labelling
from momentloc.labels.adaptation.gains import Gain, are_enough
from momentloc.labels.adaptation.ranks import Ranks
from momentloc.models.adapted import SAME, Thresholds
from momentloc.models.zero_shot import Probe
from momentloc.results import LIKELY
from momentloc.scoring.confidence import Scale, Yardstick

LEAST_OF_EACH = 3  # a sentence needs this many accepted hits, and as many rejected ones


@dataclass(frozen=True)
class ThresholdsAttempt:
    thresholds: Thresholds
    gain: Gain  # of the share of labels on the right side of 50%


def attempt(labelling: Labelling, probes: Sequence[Probe], ranks: Ranks) -> ThresholdsAttempt | None:
    """Return None if no sentence has enough of both verdicts. `probes` are as the run will ask, but held out."""
    scores = np.array([_score(case, probe) for case, probe in zip(labelling.cases, probes, strict=True)])
    groups = _sentence_groups(labelling, np.isfinite(scores))
    judged = np.concatenate([np.zeros(0, int), *groups])
    if not are_enough(labelling.video_numbers[judged]):
        return None

    yardstick = Yardstick.measure(labelling.bank, labelling.frames)
    is_accepted = labelling.is_accepted
    usual_verdicts = []
    taught_verdicts = []
    for group in groups:
        words = labelling.cases[group[0]].words
        usual = Scale.of(labelling.bank, yardstick, words, probes[group[0]], best_score=scores[group].max())
        for label in group.tolist():
            others = group[labelling.video_numbers[group] != labelling.video_numbers[label]]
            usual_verdicts.append(usual.confidence(scores[label]) >= LIKELY)
            taught_verdicts.append(scores[label] >= _even_score(scores[others], is_accepted[others]))

    was_right = (usual_verdicts == is_accepted[judged]).astype(float)
    is_right = (taught_verdicts == is_accepted[judged]).astype(float)
    thresholds = Thresholds(
        meanings=labelling.meanings[[group[0] for group in groups]],
        even_scores=np.array([_even_score(scores[group], is_accepted[group]) for group in groups]),
    )
    gain = Gain.of(was_right, is_right, labelling.video_numbers[judged], ranks.accepted_beat_rejected)
    return ThresholdsAttempt(thresholds, gain)


def _sentence_groups(labelling: Labelling, is_usable: np.ndarray) -> list[np.ndarray]:
    """The labels of each sentence that has enough of both verdicts, in more than one video."""
    first_of_sentence = (labelling.likeness > SAME).argmax(1)  # [L]
    groups = []
    for first in np.unique(first_of_sentence):
        group = np.flatnonzero((first_of_sentence == first) & is_usable)
        accepted_count = np.count_nonzero(labelling.is_accepted[group])
        has_both = min(accepted_count, len(group) - accepted_count) >= LEAST_OF_EACH
        if has_both and np.ptp(labelling.video_numbers[group]):
            groups.append(group)
    return groups


def _score(case: Case, probe: Probe) -> float:
    return float(probe.curve(case.video).peaks[case.inside].max())


def _even_score(scores: np.ndarray, is_accepted: np.ndarray) -> float:
    """The cut between two neighbouring scores that leaves the fewest labels on the wrong side."""
    ordered = np.sort(scores)
    cuts = (ordered[:-1] + ordered[1:]) / 2 if len(scores) > 1 else ordered
    mistakes = np.count_nonzero((scores >= cuts[:, None]) != is_accepted, axis=1)
    best_cuts = cuts[mistakes == mistakes.min()]
    return float(best_cuts[len(best_cuts) // 2])
