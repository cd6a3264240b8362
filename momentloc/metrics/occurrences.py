"""Scores the hits of a search over many videos against every labelled occurrence of its sentence.

A hit is right if it overlaps a labelled moment that no earlier hit has found. It finds only one: the one that it fits
best. A hit that overlaps only moments already found is a repeat, which counts neither way. Any other is a false alarm.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

import numpy as np

from momentloc.datasets.base import Span
from momentloc.moments import Moment, iou
from momentloc.results import AtThreshold

Occurrences = Mapping[str, Sequence[Span]]  # The labelled moments of one sentence, by video.

LEAST_DEPTH = 100
HITS_PER_MOMENT = 2  # A sentence with many moments needs more hits, or it could never find them all.


class HitKind(Enum):
    RIGHT = auto()
    REPEAT = auto()
    FALSE_ALARM = auto()


def depth(moment_count: int) -> int:
    """Return how many of a sentence's best hits its average precision reads."""
    return max(LEAST_DEPTH, HITS_PER_MOMENT * moment_count)


def classify(hits: Sequence[Moment], occurrences: Occurrences) -> list[HitKind]:
    """Say what each hit is. They come best first."""
    is_found = {video: np.zeros(len(spans), bool) for video, spans in occurrences.items()}
    kinds = []
    for hit in hits:
        spans = np.reshape(occurrences.get(hit.video, []), (-1, 2))
        overlaps = iou(spans, np.array([hit.start, hit.end]))
        if not overlaps.any():
            kinds.append(HitKind.FALSE_ALARM)
            continue
        new_overlaps = np.where(is_found[hit.video], 0, overlaps)
        if new_overlaps.any():
            is_found[hit.video][new_overlaps.argmax()] = True
            kinds.append(HitKind.RIGHT)
        else:
            kinds.append(HitKind.REPEAT)
    return kinds


def average_precision(kinds: Sequence[HitKind], moment_count: int) -> float:
    """Return the mean, over the moments, of the precision at the hit that finds each. One not found counts as 0."""
    is_right = np.array([kind is HitKind.RIGHT for kind in kinds if kind is not HitKind.REPEAT], bool)
    precisions = is_right.cumsum() / np.arange(1, len(is_right) + 1)
    return _percent(float(precisions[is_right].sum()), moment_count)


def at_threshold(kinds: Sequence[HitKind], moment_count: int, searched_hours: float) -> AtThreshold:
    """Score the hits that passed a threshold. With several sentences, the hours are those of all their searches."""
    found = kinds.count(HitKind.RIGHT)
    false_alarms = kinds.count(HitKind.FALSE_ALARM)
    counted_hits = found + false_alarms
    return {
        "found": found,
        "false_alarms": false_alarms,
        "precision": _percent(found, counted_hits) if counted_hits else None,
        "recall": _percent(found, moment_count),
        "false_alarms_per_hour": round(false_alarms / searched_hours, 4),
    }


def _percent(part: float, whole: int) -> float:
    return round(100 * part / whole, 2)
