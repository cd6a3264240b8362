"""A search is four stages. Each track chooses candidates, scores them and adds a confidence; then the hits merge."""

import math
import sys
import uuid
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress

from momentloc.errors import NothingToSearch, require
from momentloc.models.scorer import Video
from momentloc.moments import Moment
from momentloc.retrieval import filters
from momentloc.retrieval.filters import Filter
from momentloc.retrieval.hit_kinds import with_kinds
from momentloc.scoring.examples import stored_video
from momentloc.scoring.gauge import Gauge
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.caching import remembering
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, TEXT
from momentloc.tracks.base import SearchRequest, Selection, TrackSearch
from momentloc.tracks.picture_search import PictureSearch
from momentloc.tracks.registry import TRACKS

MAX_TOP = 1000
REMEMBERED_FILTERS = 4
FIRST_LOOK = 32  # how many hits `find_all` looks at, before it looks deeper
SAME_SIGHT_IOU = 0.5
DEEPER = 4  # how many times as many hits `find_all` looks at each time


class Search:
    """All that searches share while a store stays as it is."""

    def __init__(self, store: Store, scorer: LoadedScorer) -> None:
        self.store = store
        self.version = uuid.uuid4().hex
        self.select = remembering(REMEMBERED_FILTERS, self._select)
        self._scorer = scorer

    @cached_property
    def tracks(self) -> dict[str, TrackSearch]:
        """Those that the store has rows of."""
        names = [name for name in TRACKS if name == PICTURES or self.store.has_rows(name)]
        return {name: TRACKS[name].search(self.store, self._scorer) for name in names}

    @property
    def pictures(self) -> PictureSearch:
        pictures = self.tracks[PICTURES]
        assert isinstance(pictures, PictureSearch)
        return pictures

    @property
    def has_confidence(self) -> bool:
        return self._scorer.has_confidence

    def run(self, request: SearchRequest, only_track: str | None = None) -> list[Moment]:
        request = self._with_topicality(request, only_track)
        hits: dict[TrackSearch, list[Moment]] = {}
        for track in self._chosen(only_track):
            candidates = track.candidates(request)
            scored = track.score(request, candidates)
            hits[track] = with_kinds(track.with_confidence(request, scored), self.store)
        return merge(hits, request.top, request.per_video)

    def find_all(self, request: SearchRequest, min_confidence: float, only_track: str | None = None) -> list[Moment]:
        """Every hit that is confident enough. The request's `top` is only how many to look at first."""
        check_confidence(min_confidence)
        require(
            self.has_confidence,
            f"{self.store.path} holds {self.store.pictures.backbone} features, whose hits have no confidence. "
            "Ask for the top hits, or make a store with `index` or `extract --text-model`.",
        )
        request = self._with_topicality(request, only_track)
        hits = {track: _all_of(track, request, min_confidence) for track in self._chosen(only_track)}
        if request.length_seconds is None and self.pictures in hits:
            hits[self.pictures] = _joined(hits[self.pictures])
        hits = {track: with_kinds(own_hits, self.store) for track, own_hits in hits.items()}
        return merge(hits, sys.maxsize, request.per_video)

    def gauge(self, sentence: str, videos: Selection) -> Gauge:
        """For a sentence in the pictures of any of these videos."""

        def video_of(video: str) -> Video:
            return stored_video(self.store, self.store.entry(video))

        return self._scorer.gauge(sentence, self.pictures.yardstick(videos), video_of)

    def require_track(self, name: str) -> None:
        require(name in TRACKS, f"The tracks are {', '.join(TRACKS)}; {name} is none of them.")
        if name not in self.tracks:
            raise NothingToSearch(f"{self.store.path} has no {name}. Run `index --{name}`.")

    def _with_topicality(self, request: SearchRequest, only_track: str | None) -> SearchRequest:
        """It only settles a contest, so it stays 0 unless some of the videos have pictures and some have speech."""
        if only_track or not self.pictures.has_any(request.videos):
            return request
        return replace(request, topicality=sum(track.topicality(request) for track in self.tracks.values()))

    def _chosen(self, name: str | None) -> list[TrackSearch]:
        if name is None:
            return list(self.tracks.values())
        self.require_track(name)
        return [self.tracks[name]]

    def _select(self, where: Filter) -> Selection:
        return Selection(filters.select(where, self.store))


def _all_of(track: TrackSearch, request: SearchRequest, min_confidence: float) -> list[Moment]:
    """Look deeper until the last hits all fail. A trained model's hits are not in the order of their confidence."""
    while True:
        hits = track.with_confidence(request, track.score(request, track.candidates(request)))
        is_confident = [(hit.confidence or 0) >= min_confidence for hit in hits]
        if len(hits) < request.top or not any(is_confident[-request.top // DEEPER :]):
            return list(compress(hits, is_confident))
        request = replace(request, top=DEEPER * request.top)


def _joined(hits: list[Moment]) -> list[Moment]:
    """Hits that touch are one occurrence. It has the place, the score and the confidence of the best of them."""
    runs: list[list[int]] = []  # each has the ranks of hits that touch
    run_end_seconds = 0.0
    for rank, hit in sorted(enumerate(hits), key=lambda pair: (pair[1].video, pair[1].start)):
        if runs and hits[runs[-1][0]].video == hit.video and hit.start <= run_end_seconds:
            runs[-1].append(rank)
            run_end_seconds = max(run_end_seconds, hit.end)
        else:
            runs.append([rank])
            run_end_seconds = hit.end

    joined = []
    for run in sorted(runs, key=min):
        parts = [hits[rank] for rank in run]
        end = max(part.end for part in parts)
        throughout = any(part.throughout for part in parts)
        joined.append(replace(hits[min(run)], start=parts[0].start, end=end, throughout=throughout))
    return joined


def merge(hits: Mapping[TrackSearch, list[Moment]], top: int, per_video: int) -> list[Moment]:
    """Take the next hit of whichever track's next hit stands highest, so that each track keeps its own order."""
    waiting = {track: deque(own_hits) for track, own_hits in hits.items() if own_hits}
    merged: list[Moment] = []
    taken_from: dict[str, list[Moment]] = defaultdict(list)
    while waiting and len(merged) < top:
        track = max(waiting, key=lambda track: track.standing(waiting[track][0]))
        hit = waiting[track].popleft()
        if not waiting[track]:
            del waiting[track]
        taken = taken_from[hit.video]
        if len(taken) < per_video and not any(_are_one_sight(hit, other) for other in taken):
            merged.append(hit)
            taken.append(hit)
    return merged


def _are_one_sight(first: Moment, second: Moment) -> bool:
    """The picture model reads large text too, so both tracks often find the same slide."""
    if {first.track, second.track} != {PICTURES, TEXT}:
        return False
    shared_seconds = min(first.end, second.end) - max(first.start, second.start)
    return shared_seconds >= SAME_SIGHT_IOU * (max(first.end, second.end) - min(first.start, second.start))


def check_count(count: int, name: str = "top") -> None:
    require(1 <= count <= MAX_TOP, f"{name} must be from 1 to {MAX_TOP}, not {count}.")


def check_confidence(min_confidence: float) -> None:
    require(0 < min_confidence <= 1, f"min_confidence must be above 0 and at most 1, not {min_confidence}.")


def check_length(seconds: float | None) -> None:
    require(seconds is None or 0 < seconds < math.inf, f"A moment's length must be above 0 seconds, not {seconds}.")
