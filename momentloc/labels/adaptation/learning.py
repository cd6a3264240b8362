"""Learns each part in turn, on top of the earlier parts that helped, and keeps it if it clearly helps too."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from momentloc import moments
from momentloc.labels.adaptation import finding, shapes, thresholds
from momentloc.labels.adaptation.cases import Case, Labelling
from momentloc.labels.adaptation.gains import Gain
from momentloc.labels.adaptation.ranks import Ranker
from momentloc.models.adapted import Lessons
from momentloc.models.zero_shot import Probe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Conclusion:
    """The lessons, and each part's gain. A part that had too few labels has none."""

    lessons: Lessons
    finding: Gain | None = None
    threshold: Gain | None = None
    boundaries: Gain | None = None
    overall: Gain | None = None  # of the IoU of the first answer in each label's video, from the kept parts

    @property
    def helps(self) -> bool:
        return any(vars(self.lessons).values())


def learn(labelling: Labelling) -> Conclusion:
    ranker = Ranker(labelling)
    lessons = Lessons()
    probes = labelling.probes
    ranks = ranker.ranks(probes)

    log.info("Learning which footage the sentences mean")
    found = finding.attempt(labelling, ranker, ranks)
    if found and found.gain.is_clear:
        lessons = replace(lessons, finding=found.finding)
        probes = found.probes
        ranks = found.ranks

    divided = thresholds.attempt(labelling, probes, ranks)
    if divided and divided.gain.is_clear:
        lessons = replace(lessons, thresholds=divided.thresholds)

    log.info("Learning where their moments begin and end")
    shaped = shapes.attempt(labelling, probes, ranks)
    if shaped and shaped.gain.is_clear:
        lessons = replace(lessons, shapes=shaped.shapes)

    overall = None
    if shaped:
        final_probes = {label: probes[label] for label in shaped.rules}
        if lessons.shapes:
            final_probes = {label: replace(probes[label], rules=rules) for label, rules in shaped.rules.items()}
        overall = _overall_gain(labelling, list(final_probes), list(final_probes.values()))
    return Conclusion(
        lessons,
        finding=found.gain if found else None,
        threshold=divided.gain if divided else None,
        boundaries=shaped.gain if shaped else None,
        overall=overall,
    )


def _overall_gain(labelling: Labelling, labels: Sequence[int], probes: Sequence[Probe]) -> Gain:
    cases = [labelling.cases[label] for label in labels]
    plain_probes = [labelling.probes[label] for label in labels]
    before = np.array(list(map(_first_answer_iou, cases, plain_probes)))
    after = np.array(list(map(_first_answer_iou, cases, probes)))
    return Gain.of(before, after, labelling.video_numbers[list(labels)], labels_fit=True)


def _first_answer_iou(case: Case, probe: Probe) -> float:
    start, end, _ = next(probe.curve(case.video).moments())
    return float(moments.best_iou(np.array([start, end]), case.truth))
