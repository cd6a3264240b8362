"""One scorer over a store's videos: all of them, or those that the index proposes."""

from collections.abc import Callable, Sequence

import numpy as np

from momentloc.batches import batches
from momentloc.models.zero_shot import ZeroShot
from momentloc.moments import Moment
from momentloc.retrieval.filters import Filter
from momentloc.scoring.examples import stored_video
from momentloc.scoring.loaded_scorer import Footage, best_moments
from momentloc.scoring.runner import ScorerRunner
from momentloc.store.records import Entry
from momentloc.tracks.picture_index import Retriever

BLOCK_ROWS = 100_000
RUN_SHORTLIST = 50  # videos of a large library that a trained model scores, at least
CACHE_BYTES = 2 << 30


class Scanner:
    def __init__(self, retriever: Retriever, runner: ScorerRunner) -> None:
        self.retriever, self.runner = retriever, runner
        self._encoded: dict[str, Footage] = {}
        self._encoded_bytes = 0

    def search(
        self, query: np.ndarray, probe: Callable[[], np.ndarray] | None, top: int, per_video: int, where: Filter
    ) -> list[Moment]:
        """`probe` gives the vector to look up in the index."""
        retriever, scorer = self.retriever, self.runner.scorer
        entries, keep = retriever.entries(where), CACHE_BYTES
        if probe and retriever.uses_index(where):
            count = top if isinstance(scorer, ZeroShot) else max(top, RUN_SHORTLIST)
            entries, keep = retriever.unindexed(where) + retriever.shortlist(where, probe(), count), CACHE_BYTES // 8
        blocks = (self.encode(block, keep) for block in batches(entries, lambda e: e.rows.row_count, BLOCK_ROWS))
        if isinstance(scorer, ZeroShot):
            videos = (footage for block in blocks for footage in block)
            found = scorer.best_of(((each, each.windows[0].encoded) for each in videos), query, top, per_video)
            return [footage.moment(*row) for footage, row in found]
        hits: list[Moment] = []
        for block in blocks:
            hits += best_moments(self.runner, block, query, min(top, per_video))
            hits = sorted(hits, key=lambda moment: -moment.score)[:top]
        return hits

    def encode(self, entries: Sequence[Entry], keep_bytes: int = CACHE_BYTES) -> list[Footage]:
        store, new = self.retriever.store, [entry for entry in entries if entry.name.id not in self._encoded]
        videos, fresh = [stored_video(store, entry) for entry in new], {}
        for entry, video, windows in zip(new, videos, self.runner.encode(videos), strict=True):
            fresh[video.id] = footage = Footage(video, store.file(entry.name), windows)
            if self._encoded_bytes < keep_bytes:
                self._encoded[video.id] = footage
                self._encoded_bytes += footage.size_bytes
        return [fresh.get(entry.name.id) or self._encoded[entry.name.id] for entry in entries]
