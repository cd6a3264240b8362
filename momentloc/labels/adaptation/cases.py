"""Chooses the labels that `adapt` learns from, and encodes their videos and sentences."""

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
MAX_LABELS = 5000  # The cost of learning grows with the cube of their number.


def usable(queries: Sequence[Query], store: Store) -> list[Query]:
    """Return the labels that lie in a video of the store. Those marked `test` are left out, unless all of them are."""
    in_store = [query for query in queries if query.video in store.videos]
    clipped = [query.within(store.videos[query.video].rows.duration) for query in in_store]
    found = [query for query in clipped if query.moments]
    if len(found) < len(queries):
        log.warning("Left out, with no video or outside it: %s", counted(len(queries) - len(found), "label"))
    kept = [query for query in found if query.split != "test"]
    if found and not kept:
        log.warning("Every label is marked test. Learning from them leaves none to evaluate on")
        kept = found
    elif len(kept) < len(found):
        log.info("Leaving out %s marked test", counted(len(found) - len(kept), "label"))
    require(len(kept) <= MAX_LABELS, f"`adapt` takes up to {MAX_LABELS:,} labels. Use `train --model span`.")
    return kept


def prepare(queries: Sequence[Query], store: Store, words: Vocabulary, background: np.ndarray) -> list[Case]:
    """Turn each label into a case. Labels on the same video share its encoding."""

    @cache
    def encoded(video: str) -> Encoded:
        stored = stored_video(store, store.videos[video])
        return ZeroShot(background).encode([stored])[0]

    words.prepare(query.sentence for query in queries)
    return [
        Case(
            group=store.videos[query.video].name.content,
            video=encoded(query.video),
            words=words.words(query.sentence),
            truth=np.array(query.moments),
            background=background,
        )
        for query in queries
    ]
