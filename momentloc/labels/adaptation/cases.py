"""The labels to learn from."""

import logging
from collections.abc import Sequence
from functools import cache

import numpy as np

from momentloc.datasets import Query
from momentloc.errors import require
from momentloc.labels.adaptation.lessons import Case
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import ZeroShot
from momentloc.progress import counted
from momentloc.scoring.examples import Vocabulary, stored_video
from momentloc.store.reader import Store

log = logging.getLogger(__name__)
MAX_LABELS = 5000  # the cost grows with their cube


def usable(queries: Sequence[Query], store: Store) -> list[Query]:
    """Those that lie in a video of the store. Any that their file marks as `test` are left for `evaluate`."""
    inside = (query.within(store.videos[query.video].rows.duration) for query in queries if query.video in store.videos)
    found = [query for query in inside if query.moments]
    if len(found) < len(queries):
        log.warning("Left out, with no video or outside it: %s", counted(len(queries) - len(found), "label"))
    kept = [query for query in found if query.split != "test"]
    if found and not kept:
        log.warning("Every label is marked test. Learning from them leaves none to evaluate on")
    elif len(kept) < len(found):
        log.info("Leaving out %s marked test", counted(len(found) - len(kept), "label"))
    require(len(kept or found) <= MAX_LABELS, f"`adapt` takes up to {MAX_LABELS:,} labels. Use `train --model span`.")
    return kept or found


def prepare(queries: Sequence[Query], store: Store, words: Vocabulary, background: np.ndarray) -> list[Case]:
    @cache
    def encoded(video: str) -> Encoded:
        return ZeroShot(background).encode([stored_video(store, store.videos[video])])[0]

    words.prepare(query.sentence for query in queries)
    return [
        Case(
            store.videos[query.video].name.content,
            encoded(query.video),
            words.words(query.sentence),
            np.array(query.moments),
            background,
        )
        for query in queries
    ]
