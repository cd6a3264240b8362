"""The picture track's stages of a search: the index proposes videos, and the scorer finds their moments."""

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from momentloc import files
from momentloc.batches import batches
from momentloc.kinds import PHOTO, VIDEO
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import Probe, ZeroShot, encode_rows
from momentloc.moments import Moment
from momentloc.scoring import confidence
from momentloc.scoring.confidence import Yardstick
from momentloc.scoring.examples import stored_video
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.scoring.runner import Footage, ScorerRunner, Wanted
from momentloc.store.caching import remembering
from momentloc.store.reader import Store
from momentloc.store.records import Entry
from momentloc.tracks.base import SearchRequest, Selection, TrackSearch
from momentloc.tracks.photo_rows import PhotoRows
from momentloc.tracks.picture_index import PictureIndex

BLOCK_ROWS = 100_000  # videos are encoded and scored this many rows at a time
CACHE_BYTES = 2 << 30
INDEXED_CACHE_BYTES = CACHE_BYTES // 8  # the index proposes other videos each time, so few are worth keeping
REMEMBERED_YARDSTICKS = 4
KEPT_YARDSTICKS = 256  # from one state of the store to the next


@dataclass(frozen=True)
class _ByKind:
    """The part of a selection that has pictures."""

    videos: Selection
    photos: PhotoRows


class PictureSearch(TrackSearch):
    def __init__(self, store: Store, scorer: LoadedScorer) -> None:
        self._store = store
        self._scorer = scorer
        self._index = PictureIndex(store)
        self._for_sentences = FootageCache(store, scorer.runner, purpose=scorer)
        self._for_examples = FootageCache(store, ScorerRunner(ZeroShot(background=None)), purpose="examples")
        self.yardstick = remembering(REMEMBERED_YARDSTICKS, self._yardstick_of)
        self._by_kind = remembering(REMEMBERED_YARDSTICKS, self._split_by_kind)

    def candidates(self, request: SearchRequest) -> list[Entry]:
        """Every video of a small library. In a large one, those that the index proposes and those that it lacks.

        Of the photos, only the nearest.
        """
        videos = self._by_kind(request.videos).videos
        photos = self._by_kind(request.videos).photos
        needed = self._cache(request).runner.scorer.videos_needed(request.top)
        near_photos = photos.nearest(self._probe(request), max(needed, request.top)) if photos.entries else []
        if not self._uses_index(request):
            return videos.entries + near_photos
        return self._index.unindexed(videos) + self._index.shortlist(videos, self._probe(request), needed) + near_photos

    def score(self, request: SearchRequest, candidates: Sequence[Entry]) -> list[Moment]:
        photos = [entry for entry in candidates if entry.kind == PHOTO]
        if not photos or self._cache(request).runner.scorer.has_score_curve:
            return self._best_moments(request, candidates)

        # A trained model chooses between a video's moments, and a photo has only one. So zero-shot scores the photos,
        # and puts each among the model's hits by what it gives those.
        probe = Probe(self._probe(request))
        video_hits = self._best_moments(request, [entry for entry in candidates if entry.kind == VIDEO])
        photo_hits = [self._photo_hit(entry, probe) for entry in photos]
        photo_hits.sort(key=lambda hit: -hit.score)
        merged = heapq.merge(video_hits, photo_hits, key=lambda hit: -self._zero_shot_score(hit, probe))
        return list(islice(merged, request.top))

    def _photo_hit(self, entry: Entry, probe: Probe) -> Moment:
        hit = Moment(entry.name.id, 0, entry.rows.duration, score=0, path=str(self._store.file(entry.name)))
        return replace(hit, score=self._zero_shot_score(hit, probe))

    def _zero_shot_score(self, hit: Moment, probe: Probe) -> float:
        rows = self._store.entry(hit.video).rows
        return probe.curve(encode_rows(self._store.timed_rows(rows), rows.duration)).score_of(hit.start, hit.end)

    def _probe(self, request: SearchRequest) -> np.ndarray:
        """`[D]`. A trained model has no vector to look up, so the image-text model's stands in."""
        probe = self._cache(request).runner.scorer.index_probe(self._words(request))
        return self._scorer.zero_shot_query(request.sentence) if probe is None else probe

    def _best_moments(self, request: SearchRequest, candidates: Sequence[Entry]) -> list[Moment]:
        if request.videos.entries and not candidates:  # as with only recordings, which need no text encoder
            return []
        cache = self._cache(request)
        keep_bytes = INDEXED_CACHE_BYTES if self._uses_index(request) else CACHE_BYTES
        blocks = batches(candidates, lambda entry: entry.rows.row_count, BLOCK_ROWS)
        encoded_blocks = (cache.encode(block, keep_bytes) for block in blocks)
        wanted = Wanted(request.top, request.per_video, request.length_seconds)
        return cache.runner.best_moments(encoded_blocks, self._words(request), wanted)

    def with_confidence(self, request: SearchRequest, hits: list[Moment]) -> list[Moment]:
        if request.example is not None:
            return hits
        yardstick = partial(self.yardstick, request.videos)
        return self._scorer.judged(hits, request.sentence, yardstick, self._video, request.doubt_of_pictures)

    def has_any(self, videos: Selection) -> bool:
        by_kind = self._by_kind(videos)
        return bool(by_kind.videos.entries or by_kind.photos.entries)

    def footage(self, entry: Entry) -> Footage:
        """One video, as the scorer has encoded it."""
        return self._for_sentences.encode([entry], CACHE_BYTES)[0]

    def _yardstick_of(self, videos: Selection) -> Yardstick:
        """In a large library, a new video seldom joins the sample."""
        sampled = confidence.sample(entry for entry in videos.entries if entry.rows.row_count)
        key = files.fingerprint([entry.name.content for entry in sampled])
        measure = partial(self._measure_yardstick, videos, sampled)
        return self._store.memory("yardsticks").recall(sampled[0].rows.shard, key, measure, KEPT_YARDSTICKS)

    def _measure_yardstick(self, videos: Selection, sampled: Sequence[Entry]) -> Yardstick:
        frames = []
        if sampled_videos := [entry for entry in sampled if entry.kind == VIDEO]:
            frames.append(confidence.sample_frames(self._store, sampled_videos))
        if sampled_photos := [entry for entry in sampled if entry.kind == PHOTO]:
            frames.append(self._by_kind(videos).photos.of(sampled_photos))
        return self._scorer.yardstick(np.concatenate(frames))

    def _split_by_kind(self, selection: Selection) -> _ByKind:
        videos = [entry for entry in selection.entries if entry.kind == VIDEO]
        photos = [entry for entry in selection.entries if entry.kind == PHOTO]
        return _ByKind(Selection(videos), PhotoRows(self._store, photos))

    def _video(self, video: str) -> Video:
        return stored_video(self._store, self._store.entry(video))

    def _uses_index(self, request: SearchRequest) -> bool:
        return not request.exact and self._index.covers_any(self._by_kind(request.videos).videos)

    def _cache(self, request: SearchRequest) -> "FootageCache":
        """A picture is always compared zero-shot, whichever scorer answers sentences."""
        return self._for_sentences if request.example is None else self._for_examples

    def _words(self, request: SearchRequest) -> np.ndarray:
        return self._scorer.words_of(request.sentence) if request.example is None else request.example


class FootageCache:
    """A store's videos as one scorer encodes them. The first ones are kept, up to a size, even as others are added."""

    def __init__(self, store: Store, runner: ScorerRunner, purpose: Hashable) -> None:
        self.runner = runner
        self._store = store
        self._kept = store.memory(purpose)  # each content's windows, by its shard and its first row
        self._footage: dict[str, Footage] = {}  # of the kept videos, by their ids in this state of the store

    def encode(self, entries: Sequence[Entry], keep_bytes: int) -> list[Footage]:
        lacking = [entry for entry in entries if not self._recalls(entry)]
        videos = [stored_video(self._store, entry) for entry in lacking]
        fresh = {}
        for entry, video, windows in zip(lacking, videos, self.runner.encode(videos), strict=True):
            footage = Footage(video, self._store.file(entry.name), windows)
            fresh[video.id] = footage
            if self._kept.size < keep_bytes:
                self._kept.put(entry.rows.shard, entry.rows.first_row, windows, footage.size_bytes)
        return [fresh.get(entry.name.id) or self._footage[entry.name.id] for entry in entries]

    def _recalls(self, entry: Entry) -> bool:
        if entry.name.id not in self._footage and (windows := self._kept.get(entry.rows.shard, entry.rows.first_row)):
            video = stored_video(self._store, entry)
            self._footage[video.id] = Footage(video, self._store.file(entry.name), windows)
        return entry.name.id in self._footage
