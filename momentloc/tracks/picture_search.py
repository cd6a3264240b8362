"""The picture track's stages of a search: the index proposes videos, and the scorer finds their moments."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from momentloc.batches import batches
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import ZeroShot
from momentloc.moments import Moment
from momentloc.scoring import confidence
from momentloc.scoring.confidence import Yardstick
from momentloc.scoring.examples import stored_video
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.scoring.runner import Footage, ScorerRunner, Wanted
from momentloc.store.reader import Store
from momentloc.store.records import Entry
from momentloc.tracks.base import SearchRequest, Selection, TrackSearch
from momentloc.tracks.picture_index import PictureIndex

BLOCK_ROWS = 100_000  # videos are encoded and scored this many rows at a time
CACHE_BYTES = 2 << 30
INDEXED_CACHE_BYTES = CACHE_BYTES // 8  # the index proposes other videos each time, so few are worth keeping
REMEMBERED_YARDSTICKS = 4


class PictureSearch(TrackSearch):
    def __init__(self, store: Store, scorer: LoadedScorer) -> None:
        self._store = store
        self._scorer = scorer
        self._index = PictureIndex(store)
        self._for_sentences = FootageCache(store, scorer.runner)
        self._for_examples = FootageCache(store, ScorerRunner(ZeroShot(background=None)))
        self.yardstick = lru_cache(REMEMBERED_YARDSTICKS)(self._measure_yardstick)

    def candidates(self, request: SearchRequest) -> list[Entry]:
        """Every video of a small library. In a large one, those that the index proposes and those that it lacks."""
        if not self._uses_index(request):
            return request.videos.entries
        scorer = self._cache(request).runner.scorer
        probe = scorer.index_probe(self._words(request))
        if probe is None:  # a trained model has no vector to look up, so the image-text model proposes its videos
            probe = self._scorer.zero_shot_query(request.sentence)
        proposed = self._index.shortlist(request.videos, probe, scorer.videos_needed(request.top))
        return self._index.unindexed(request.videos) + proposed

    def score(self, request: SearchRequest, candidates: Sequence[Entry]) -> list[Moment]:
        cache = self._cache(request)
        keep_bytes = INDEXED_CACHE_BYTES if self._uses_index(request) else CACHE_BYTES
        blocks = batches(candidates, lambda entry: entry.rows.row_count, BLOCK_ROWS)
        encoded_blocks = (cache.encode(block, keep_bytes) for block in blocks)
        wanted = Wanted(request.top, request.per_video, request.length_seconds)
        return cache.runner.best_moments(encoded_blocks, self._words(request), wanted)

    def with_confidence(self, request: SearchRequest, hits: list[Moment]) -> list[Moment]:
        if request.example is not None:
            return hits
        return self._scorer.judged(hits, request.sentence, partial(self.yardstick, request.videos), self._video)

    def footage(self, entry: Entry) -> Footage:
        """One video, as the scorer has encoded it."""
        return self._for_sentences.encode([entry], CACHE_BYTES)[0]

    def _measure_yardstick(self, videos: Selection) -> Yardstick:
        return self._scorer.yardstick(confidence.sample_frames(self._store, videos.entries))

    def _video(self, video: str) -> Video:
        return stored_video(self._store, self._store.entry(video))

    def _uses_index(self, request: SearchRequest) -> bool:
        return not request.exact and self._index.covers_any(request.videos)

    def _cache(self, request: SearchRequest) -> "FootageCache":
        """A picture is always compared zero-shot, whichever scorer answers sentences."""
        return self._for_sentences if request.example is None else self._for_examples

    def _words(self, request: SearchRequest) -> np.ndarray:
        return self._scorer.words_of(request.sentence) if request.example is None else request.example


class FootageCache:
    """A store's videos as one scorer encodes them. The first ones are kept, up to a size."""

    def __init__(self, store: Store, runner: ScorerRunner) -> None:
        self.runner = runner
        self._store = store
        self._kept: dict[str, Footage] = {}
        self._kept_bytes = 0

    def encode(self, entries: Sequence[Entry], keep_bytes: int) -> list[Footage]:
        lacking = [entry for entry in entries if entry.name.id not in self._kept]
        videos = [stored_video(self._store, entry) for entry in lacking]
        fresh = {}
        for entry, video, windows in zip(lacking, videos, self.runner.encode(videos), strict=True):
            footage = Footage(video, self._store.file(entry.name), windows)
            fresh[video.id] = footage
            if self._kept_bytes < keep_bytes:
                self._kept[video.id] = footage
                self._kept_bytes += footage.size_bytes
        return [fresh.get(entry.name.id) or self._kept[entry.name.id] for entry in entries]
