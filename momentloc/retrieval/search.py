"""A search is four stages. Each track chooses candidates, scores them and adds a confidence; then the hits merge."""

import uuid
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from momentloc.errors import require
from momentloc.moments import Moment
from momentloc.retrieval import filters
from momentloc.retrieval.filters import Filter
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES
from momentloc.tracks.base import SearchRequest, Selection, TrackSearch
from momentloc.tracks.picture_search import PictureSearch
from momentloc.tracks.registry import TRACKS

MAX_TOP = 1000
REMEMBERED_FILTERS = 4


class Search:
    """All that searches share while a store stays as it is."""

    def __init__(self, store: Store, scorer: LoadedScorer) -> None:
        self.store = store
        self.version = uuid.uuid4().hex
        self.select = lru_cache(REMEMBERED_FILTERS)(self._select)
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

    def run(self, request: SearchRequest, only_track: str | None = None) -> list[Moment]:
        hits: dict[TrackSearch, list[Moment]] = {}
        for track in self._chosen(only_track):
            candidates = track.candidates(request)
            scored = track.score(request, candidates)
            hits[track] = [replace(hit, confidence=track.confidence(request, hit)) for hit in scored]
        return merge(hits, request.top, request.per_video)

    def _chosen(self, name: str | None) -> list[TrackSearch]:
        if name is None:
            return list(self.tracks.values())
        require(name in TRACKS, f"The tracks are {' and '.join(TRACKS)}, not {name}.")
        require(name in self.tracks, f"{self.store.path} has no {name}. Run `index --{name}`.")
        return [self.tracks[name]]

    def _select(self, where: Filter) -> Selection:
        return Selection(filters.select(where, self.store))


def merge(hits: Mapping[TrackSearch, list[Moment]], top: int, per_video: int) -> list[Moment]:
    """Take the next hit of whichever track's next hit stands highest, so that each track keeps its own order."""
    waiting = {track: deque(own_hits) for track, own_hits in hits.items() if own_hits}
    merged: list[Moment] = []
    taken_from: Counter[str] = Counter()
    while waiting and len(merged) < top:
        track = max(waiting, key=lambda track: track.standing(waiting[track][0]))
        hit = waiting[track].popleft()
        if not waiting[track]:
            del waiting[track]
        if taken_from[hit.video] < per_video:
            merged.append(hit)
            taken_from[hit.video] += 1
    return merged


def check_count(count: int, name: str = "top") -> None:
    require(1 <= count <= MAX_TOP, f"{name} must be from 1 to {MAX_TOP}, not {count}.")
