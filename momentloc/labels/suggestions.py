"""Chooses the hits that are most worth labelling next."""

from collections.abc import Callable, Sequence

import numpy as np

from momentloc import moments
from momentloc.labels.editor import Label
from momentloc.moments import Moment

SENTENCES = 8  # This many of the latest labelled sentences are searched for again.
HITS_PER_SENTENCE = 10

Suggestion = tuple[str, Moment]  # A sentence, and a hit for it.


def suggest(labels: Sequence[Label], search: Callable[[str, int], list[Moment]], count: int) -> list[Suggestion]:
    """Return unlabelled hits for the latest sentences, the most doubtful first.

    One hit from each video that has no label comes before the rest, because `adapt` judges its gain by video.
    """
    unlabelled = []
    for sentence in _latest_sentences(labels):
        for hit in search(sentence, HITS_PER_SENTENCE):
            if not any(_covers(label, sentence, hit) for label in labels):
                unlabelled.append((sentence, hit))
    unlabelled.sort(key=_certainty)

    seen_videos = {label.video for label in labels}
    in_new_videos = []
    in_seen_videos = []
    for sentence, hit in unlabelled:
        if hit.video in seen_videos:
            in_seen_videos.append((sentence, hit))
        else:
            in_new_videos.append((sentence, hit))
            seen_videos.add(hit.video)
    return (in_new_videos + in_seen_videos)[:count]


def _latest_sentences(labels: Sequence[Label]) -> list[str]:
    newest_first = sorted(labels, key=lambda label: -label.id)
    searchable = [label.sentence for label in newest_first if any(map(str.isalnum, label.sentence))]
    return list(dict.fromkeys(searchable))[:SENTENCES]


def _certainty(suggestion: Suggestion) -> float:
    """Return how far a hit's confidence is from even odds. A hit with no confidence is wholly uncertain."""
    _, hit = suggestion
    return 0.0 if hit.confidence is None else abs(0.5 - hit.confidence)


def _covers(label: Label, sentence: str, hit: Moment) -> bool:
    if label.video != hit.video or label.sentence != sentence:
        return False
    span = np.array([hit.start, hit.end])
    return bool(moments.best_iou(span, np.array(label.moments)) > 0)
