"""What `adapt` did, in plain words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.datasets import Query
from momentloc.labels.adaptation import shapes, thresholds
from momentloc.labels.adaptation.gains import LEAST_LABELS, LEAST_VIDEOS, Gain
from momentloc.labels.adaptation.learning import Conclusion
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


def summary(conclusion: Conclusion, taught: Taught, kept: str = "zero-shot") -> str:
    """One line for the whole, and one for each part. `kept` names the scorer that stays in use if nothing helps."""
    amount = f"{counted(len(taught.accepted), 'label')} in {counted(taught.video_count, 'video')}"
    if not conclusion.boundaries:
        needed = f"Judging a gain needs at least {LEAST_LABELS} accepted labels in {LEAST_VIDEOS} videos."
        if taught.rejected:
            needed += f" Until then, the {len(taught.rejected):,} rejected cannot be used."
        return f"Kept {kept}: {amount}. {needed}"
    lines = [
        f"Adapted to {amount}." if conclusion.helps else f"Kept {kept}: {amount} gave no clear gain.",
        f"Labels: {_labels(taught)}",
        f"What to find: {_finding(conclusion.finding)}",
        f"What counts as a match: {_threshold(conclusion)}",
        f"Where moments begin and end: {_boundaries(conclusion.boundaries, conclusion.lessons.shapes)}",
        "Each label was checked without the labels of its own video.",
    ]
    if not conclusion.helps:
        is_already_met = conclusion.boundaries.before > ALREADY_MET_MIOU
        advice = "Label moments that search missed or cut badly" if is_already_met else "Label more videos"
        lines[-1] += f" {advice}, and try again."
    return "\n".join(lines)


def _labels(taught: Taught) -> str:
    counts = Counter(query.sentence for query in (*taught.accepted, *taught.rejected))
    commonest = [f'"{sentence[:QUOTED_CHARACTERS]}" ({count})' for sentence, count in counts.most_common()]
    verdicts = f"{len(taught.accepted):,} accepted from {taught.origin} and {len(taught.rejected):,} rejected"
    return f"{verdicts}, for {abridged(commonest)}."


def _finding(gain: Gain | None) -> str:
    if not gain:
        return f"unchanged. It needs {LEAST_LABELS} labels of the same or similar sentences, in {LEAST_VIDEOS} videos."
    figures = f"Your moments outrank {gain.before:.0f}% of the wrong ones without it, and {gain.after:.0f}% with it."
    change = f"learnt from the {counted(gain.labels, 'accepted label')} whose sentences recur."
    return f"{_decision(gain, change)} {figures}"


def _threshold(conclusion: Conclusion) -> str:
    gain = conclusion.threshold
    if not gain:
        return f"unchanged. It needs {thresholds.LEAST_OF_EACH} accepted and as many rejected hits of one sentence."
    learnt = conclusion.lessons.thresholds
    change = f"learnt for {counted(len(learnt.even_scores) if learnt else 0, 'sentence')}."
    figures = f"Search would agree with {gain.before:.0f}% of your verdicts without it, and {gain.after:.0f}% with it."
    return f"{_decision(gain, change)} {figures}"


def _boundaries(gain: Gain, learnt: Shapes | None) -> str:
    used = f"{gain.labels:,} of the labels" if gain.labels == shapes.MOST_LABELS else "the accepted labels"
    change = f"learnt from {used}{_shape_changes(learnt) if learnt else ''}."
    figures = f"Answers overlap your moments by {gain.before:.0f}% without it, and {gain.after:.0f}% with it."
    return f"{_decision(gain, change)} {figures}"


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


def _decision(gain: Gain, change: str) -> str:
    if gain.is_clear:
        return change
    if gain.helps:
        return "not used, since the labels fit no better than chance. Check that they are not mixed up, or label more."
    return "not used, since the gain is not clear."
