"""Which hits to label next."""

from collections.abc import Callable, Sequence

import numpy as np

from momentloc import moments
from momentloc.labels.editor import Label
from momentloc.moments import Moment

SENTENCES, HITS_EACH = 8, 10
Suggestion = tuple[str, Moment]


def suggest(labels: Sequence[Label], search: Callable[[str, int], list[Moment]], count: int) -> list[Suggestion]:
    """Unlabelled hits of the latest sentences. New videos come first, since `adapt` judges by video; then doubt."""
    newest_first = sorted(labels, key=lambda label: -label.id)
    worded = [label.sentence for label in newest_first if any(map(str.isalnum, label.sentence))]
    latest = list(dict.fromkeys(worded))[:SENTENCES]
    hits = [(sentence, hit) for sentence in latest for hit in search(sentence, HITS_EACH)]
    hits = [(sentence, hit) for sentence, hit in hits if not any(_covers(x, sentence, hit) for x in labels)]
    hits.sort(key=lambda pair: abs(0.5 - (0.5 if pair[1].confidence is None else pair[1].confidence)))
    seen, fresh, others = {label.video for label in labels}, list[Suggestion](), list[Suggestion]()
    for sentence, hit in hits:
        (others if hit.video in seen else fresh).append((sentence, hit))
        seen.add(hit.video)
    return (fresh + others)[:count]


def _covers(label: Label, sentence: str, hit: Moment) -> bool:
    same = (label.video, label.sentence) == (hit.video, sentence)
    return same and bool(moments.best_iou(np.array([hit.start, hit.end]), np.array(label.moments)) > 0)
