"""Learns which footage a sentence means, from how its labelled moments differ from the rest of the library."""

from dataclasses import dataclass, replace

import numpy as np

from momentloc.labels.adaptation.cases import Labelling
from momentloc.labels.adaptation.gains import Gain, are_enough
from momentloc.labels.adaptation.ranks import Ranker, Ranks
from momentloc.models.adapted import Finding
from momentloc.models.zero_shot import Probe

RIDGE = 1  # this many times the frames' mean variance is added to their covariance before whitening
# The first suits a sentence that the model half knows. The others suit words that it does not, such as a name.
DOUBTS_LABELS = (30, 6, 1)
LEAST_TEACHERS = 2  # A label is judged if those of other videos count as this many for its sentence.
# A cautious mix seldom harms, and a few labels cannot prove its gain. So it need only gain this many points.
LEAST_GAIN = 1


@dataclass(frozen=True)
class FindingAttempt:
    finding: Finding
    probes: list[Probe]  # each label's sentence, corrected by the labels of other videos
    ranks: Ranks  # with those
    gain: Gain  # of the share of rivals that an accepted moment beats


def attempt(labelling: Labelling, ranker: Ranker, plain: Ranks) -> FindingAttempt | None:
    """Return None if too few labels have related ones in other videos. `plain` has zero-shot's ranks."""
    accepted = np.flatnonzero(labelling.is_accepted)
    has_teacher = np.array([labelling.teacher_weights(label).sum() >= LEAST_TEACHERS for label in accepted.tolist()])
    is_judged = has_teacher & ~np.isnan(plain.overall)  # [A]
    video_numbers = labelling.video_numbers[accepted[is_judged]]
    if not are_enough(video_numbers):
        return None

    def tried(finding: Finding) -> FindingAttempt:
        weights = map(labelling.teacher_weights, range(len(labelling.cases)))
        probes = list(map(finding.corrected, labelling.probes, weights))
        ranks = ranker.ranks(probes)
        gain = Gain.of(plain.overall[is_judged], ranks.overall[is_judged], video_numbers, ranks.sentences_fit)
        gain = replace(gain, helps=gain.after - gain.before >= LEAST_GAIN)
        return FindingAttempt(finding, probes, ranks, gain)

    best = tried(_learn(labelling))
    for doubt_labels in DOUBTS_LABELS[1:]:
        bolder = tried(replace(best.finding, doubt_labels=np.array(doubt_labels)))
        comparison = Gain.of(best.ranks.overall[is_judged], bolder.ranks.overall[is_judged], video_numbers, True)
        if not comparison.helps:
            break
        best = bolder
    return best


def _learn(labelling: Labelling) -> Finding:
    frames = labelling.frames
    mean_frame = frames.mean(0)
    centred = frames - mean_frame
    covariance = centred.T @ centred / len(frames)  # [D, D]
    ridge = max(RIDGE * covariance.diagonal().mean(), 1e-9) * np.eye(len(covariance), dtype=np.float32)
    differences = np.array([case.mean_frame for case in labelling.cases]) - mean_frame  # [L, D]
    return Finding(
        meanings=labelling.meanings,
        looks=np.linalg.solve(covariance + ridge, differences.T).T.copy(),
        is_accepted=labelling.is_accepted,
        mean_frame=mean_frame,
        covariance=covariance,
        doubt_labels=np.array(DOUBTS_LABELS[0]),
    )
