"""What `adapt` did, in plain words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.datasets import Query
from momentloc.labels.adaptation import shapes, thresholds
from momentloc.labels.adaptation.learning import Outcome
from momentloc.labels.adaptation.trials import LEAST_LABELS, LEAST_VIDEOS, Trial
from momentloc.models.adapted import Shapes
from momentloc.progress import abridged, counted

# If zero-shot's mIoU is above this, the labels are mostly its own hits, accepted as they were, and teach little.
ALREADY_MET_MIOU = 70
NOTABLE_RATIO = 1.15  # a smaller change of length is not mentioned
QUOTED_CHARACTERS = 40


@dataclass(frozen=True)
class Taught:
    """The labels that `adapt` was given, and where they came from."""

    accepted: Sequence[Query]
    rejected: Sequence[Query]
    video_count: int  # of the accepted ones
    origin: str


def summary(outcome: Outcome, taught: Taught, kept: str = "zero-shot") -> str:
    """One line for the whole, and one for each part. `kept` names the scorer that stays in use if nothing helps."""
    amount = f"{counted(len(taught.accepted), 'label')} in {counted(taught.video_count, 'video')}"
    if not outcome.boundaries:
        return f"Kept {kept}: {amount}. Judging a gain needs at least {LEAST_LABELS} in {LEAST_VIDEOS} videos."
    lines = [
        f"Adapted to {amount}." if outcome.has_gain else f"Kept {kept}: {amount} gave no clear gain.",
        f"Labels: {_labels(taught)}",
        f"What to find: {_finding(outcome.finding)}",
        f"What counts as a match: {_threshold(outcome)}",
        f"Where moments begin and end: {_boundaries(outcome.boundaries, outcome.lessons.shapes)}",
        "Each label was checked without the labels of its own video.",
    ]
    if not outcome.has_gain:
        is_already_met = outcome.boundaries.before > ALREADY_MET_MIOU
        advice = "Label moments that search missed or cut badly" if is_already_met else "Label more videos"
        lines[-1] += f" {advice}, and try again."
    return "\n".join(lines)


def _labels(taught: Taught) -> str:
    counts = Counter(query.sentence for query in (*taught.accepted, *taught.rejected))
    commonest = [f'"{sentence[:QUOTED_CHARACTERS]}" ({count})' for sentence, count in counts.most_common()]
    verdicts = f"{len(taught.accepted):,} accepted from {taught.origin} and {len(taught.rejected):,} rejected"
    return f"{verdicts}, for {abridged(commonest)}."


def _finding(trial: Trial | None) -> str:
    if not trial:
        return f"unchanged. It needs {LEAST_LABELS} labels of the same or similar sentences, in {LEAST_VIDEOS} videos."
    figures = f"Your moments ranked above {trial.before:.0f}% of the wrong ones before, and {trial.after:.0f}% after."
    change = f"learnt from the {counted(trial.labels, 'accepted label')} whose sentences recur."
    return f"{_decision(trial, change)} {figures}"


def _threshold(outcome: Outcome) -> str:
    trial = outcome.threshold
    if not trial:
        return f"unchanged. It needs {thresholds.LEAST_OF_EACH} accepted and as many rejected hits of one sentence."
    learnt = outcome.lessons.thresholds
    change = f"learnt for {counted(len(learnt.even_scores) if learnt else 0, 'sentence')}."
    figures = f"Search agreed with {trial.before:.0f}% of your verdicts before, and {trial.after:.0f}% after."
    return f"{_decision(trial, change)} {figures}"


def _boundaries(trial: Trial, learnt: Shapes | None) -> str:
    used = f"{trial.labels:,} of the labels" if trial.labels == shapes.MOST_LABELS else "the accepted labels"
    change = f"learnt from {used}{_shape_changes(learnt) if learnt else ''}."
    figures = f"Answers overlapped your moments by {trial.before:.0f}% before, and {trial.after:.0f}% after."
    return f"{_decision(trial, change)} {figures}"


def _shape_changes(learnt: Shapes) -> str:
    changes = []
    ratio = learnt.length_ratio(np.zeros(len(learnt.meanings)))
    if max(ratio, 1 / ratio) > NOTABLE_RATIO:
        changes.append(f"are expected to last {ratio:.1f} times as long")
    lead_seconds, tail_seconds = learnt.padding_seconds.tolist()
    if round(lead_seconds):
        changes.append(f"begin {abs(lead_seconds):.0f} s {'earlier' if lead_seconds > 0 else 'later'}")
    if round(tail_seconds):
        changes.append(f"end {abs(tail_seconds):.0f} s {'later' if tail_seconds > 0 else 'earlier'}")
    return f", so that moments {' and '.join(changes)}" if changes else ""


def _decision(trial: Trial, change: str) -> str:
    if trial.is_clear:
        return change
    if trial.has_gain:
        return "unchanged, since the labels fit no better than chance. Check that they are not mixed up, or label more."
    return "unchanged, since the gain is not clear."
