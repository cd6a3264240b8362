"""Which videos a search must score: a large library's index proposes places, and their own rows rank them."""

import logging
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from momentloc.errors import MomentlocError
from momentloc.models import zero_shot
from momentloc.models.scorer import Video
from momentloc.retrieval import filters
from momentloc.retrieval.filters import Filter
from momentloc.store import shards
from momentloc.store.reader import Store
from momentloc.store.records import Entry

if TYPE_CHECKING:
    from momentloc.store.nearest import OpenPart

log = logging.getLogger(__name__)

EXACT_ROWS = 36_000  # a filter that leaves fewer needs no index
NEIGHBOURS_PER_VIDEO = 40  # one scene fills many places in the ranking
CHECKED_PER_VIDEO, CHECKED_AT_LEAST = 10, 200
PLACES_IN_ONE_VIDEO, PLACE_SECONDS = 3, 8


@dataclass(frozen=True)
class _Part:
    """A part of the index, as one filter sees it."""

    index: "OpenPart"
    entries: list[Entry]
    firsts: np.ndarray  # each entry's first position, rising
    allowed: np.ndarray  # by position


@dataclass(frozen=True)
class _Place:
    product: float
    entry: Entry
    step: int


class Retriever:
    """Of one state of a store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.entries = lru_cache(4)(self._entries)
        self._divided = lru_cache(4)(self._divide)
        self._open = lru_cache(None)(self._open_part)

    def uses_index(self, where: Filter) -> bool:
        return bool(self._divided(where)[0])

    def unindexed(self, where: Filter) -> list[Entry]:
        return self._divided(where)[1]

    def shortlist(self, where: Filter, query: np.ndarray, count: int) -> list[Entry]:
        """The indexed videos that are likeliest to have the highest zero-shot peaks."""
        parts, neighbours = self._divided(where)[0], NEIGHBOURS_PER_VIDEO * max(count, 20)
        wanted, most = max(CHECKED_PER_VIDEO * count, CHECKED_AT_LEAST), max(len(part.allowed) for part in parts)
        while True:
            places = self._places(parts, query, min(neighbours, most), wanted)
            if len({place.entry.name.id for place in places}) >= count or neighbours >= most:
                break
            neighbours *= 8
        ranked = sorted(places, key=lambda place: -self._exact_peak(place, query))
        return list({place.entry.name.id: place.entry for place in ranked}.values())[:count]

    def _places(self, parts: list[_Part], query: np.ndarray, neighbours: int, wanted: int) -> list[_Place]:
        found = [part.index.search(query, neighbours, part.allowed) for part in parts]
        products, positions = (np.concatenate(column) for column in zip(*found, strict=True))
        owners = np.repeat(np.arange(len(parts)), [len(each) for each, _ in found])
        places: dict[tuple[str, int], _Place] = {}
        taken: Counter[str] = Counter()
        for n in np.argsort(-products):
            part = parts[owners[n]]
            entry = part.entries[part.firsts.searchsorted(positions[n], "right") - 1]
            step = int(part.index.steps[positions[n]])
            key = entry.name.id, step // self._steps(PLACE_SECONDS)
            if key not in places and taken[entry.name.id] < PLACES_IN_ONE_VIDEO:
                places[key] = _Place(products[n], entry, step)
                taken[entry.name.id] += 1
            if len(places) == wanted:
                break
        return list(places.values())

    def _exact_peak(self, place: _Place, query: np.ndarray) -> float:
        """Reads only the minute around the place, however long its video is."""
        near, rows = self._steps(PLACE_SECONDS), place.entry.rows
        reach = near + self._steps(zero_shot.CONTEXT_SECONDS)
        first = max(place.step - reach, 0)
        window = self.store.timed_rows(rows, range(first, min(place.step + reach + 1, rows.clips)))
        [encoded] = zero_shot.ZeroShot(None).encode([Video.of("", 0, lambda: window)])
        centre = place.step - first
        return float(zero_shot.Curve(encoded, query).peaks[max(centre - near, 0) : centre + near + 1].max())

    def _steps(self, seconds: float) -> int:
        return max(round(seconds / self.store.embedder().pictures.step_seconds), 1)

    def _entries(self, where: Filter) -> list[Entry]:
        entries = filters.apply(where, self.store, list(self.store.videos.values()))
        return self._without_copies(entries) if self.store.is_library else entries

    def _without_copies(self, entries: list[Entry]) -> list[Entry]:
        """One name for each content: the first whose file is there."""
        chosen: dict[str, Entry] = {}
        for entry in entries:
            first = chosen.setdefault(entry.name.content, entry)
            if first is not entry and not os.path.exists(self.store.file(first.name) or ""):
                chosen[entry.name.content] = entry
        return list(chosen.values())

    def _divide(self, where: Filter) -> tuple[list[_Part], list[Entry]]:
        entries = {entry.name.content: entry for entry in self.entries(where)}
        if not self.store.is_library or sum(entry.rows.row_count for entry in entries.values()) < EXACT_ROWS:
            return [], self.entries(where)
        by_shard, parts = defaultdict(list), []
        for indexed in self.store.indexed():
            if indexed.content in entries:
                by_shard[indexed.shard].append(indexed)
        for shard, members in by_shard.items():
            if index := self._open(shard):
                allowed = np.zeros(len(index.steps), bool)
                for member in members:
                    allowed[member.first : member.first + member.count] = True
                firsts = np.array([member.first for member in members])
                parts.append(_Part(index, [entries.pop(member.content) for member in members], firsts, allowed))
        return parts, list(entries.values())

    def _open_part(self, shard: str) -> "OpenPart | None":
        from momentloc.store import nearest

        try:
            with shards.reading(self.store.path, shard) as path:
                return nearest.OpenPart(path)
        except MomentlocError as error:
            log.warning("Searching slowly, without a part of the index. %s", error)
            return None
