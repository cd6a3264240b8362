"""Look a query up in a large library's nearest-neighbour index.

The index holds compressed vectors, so it only proposes places. The videos' own rows then put those in order.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from momentloc.models.curve import CONTEXT_SECONDS
from momentloc.models.zero_shot import Probe, encode_rows
from momentloc.store.caching import remembering
from momentloc.store.reader import Store
from momentloc.store.records import Entry
from momentloc.tracks.base import Selection
from momentloc.tracks.index_parts import Coverage, IndexPart, OpenParts

EXACT_ROWS = 36_000  # a filter that leaves fewer rows needs no index
REMEMBERED_SELECTIONS = 4

# How many vectors to ask the index for. One scene fills many places in the ranking, so it is many for each video.
NEIGHBOURS_PER_VIDEO = 40
FEWEST_NEIGHBOURS = 800
NEIGHBOURS_GROWTH = 8  # if they came from too few videos

# How many of the proposed places to check against the videos' own rows.
CHECKED_PER_VIDEO = 10
FEWEST_CHECKED = 200
PLACES_IN_ONE_VIDEO = 3
PLACE_SECONDS = 8


@dataclass(frozen=True)
class _Place:
    entry: Entry
    step: int


class PictureIndex:
    """Of one state of a store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._coverage = remembering(REMEMBERED_SELECTIONS, self._find_coverage)
        self._parts = OpenParts(store)

    def covers_any(self, videos: Selection) -> bool:
        return bool(self._coverage(videos).parts)

    def unindexed(self, videos: Selection) -> list[Entry]:
        """The newest videos, and those of a damaged part."""
        return self._coverage(videos).unindexed

    def shortlist(self, videos: Selection, query: np.ndarray, count: int) -> list[Entry]:
        """The `count` indexed videos that are likeliest to have the highest zero-shot peaks for a `[D]` query."""
        parts = self._coverage(videos).parts
        largest_part = max(len(part.allowed) for part in parts)
        neighbours = max(NEIGHBOURS_PER_VIDEO * count, FEWEST_NEIGHBOURS)
        checked = max(CHECKED_PER_VIDEO * count, FEWEST_CHECKED)
        while True:
            places = self._propose(parts, query, min(neighbours, largest_part), checked)
            video_count = len({place.entry.name.id for place in places})
            if video_count >= count or neighbours >= largest_part:
                break
            neighbours *= NEIGHBOURS_GROWTH
        places.sort(key=lambda place: -self._exact_peak(place, query))
        ranked = {place.entry.name.id: place.entry for place in places}
        return list(ranked.values())[:count]

    def _propose(self, parts: list[IndexPart], query: np.ndarray, neighbours: int, count: int) -> list[_Place]:
        """Up to `count` distinct places, by their rough products with the query."""
        found = [part.index.search(query, neighbours, part.allowed) for part in parts]
        products = np.concatenate([part_products for part_products, _ in found])
        positions = np.concatenate([part_positions for _, part_positions in found])
        part_numbers = np.repeat(np.arange(len(parts)), [len(part_products) for part_products, _ in found])

        place_steps = self._steps(PLACE_SECONDS)
        places: dict[tuple[str, int], _Place] = {}
        places_in_video: Counter[str] = Counter()
        for neighbour in np.argsort(-products):
            part = parts[part_numbers[neighbour]]
            entry = part.entry_at(positions[neighbour])
            step = int(part.index.steps[positions[neighbour]])
            key = entry.name.id, step // place_steps
            if key not in places and places_in_video[entry.name.id] < PLACES_IN_ONE_VIDEO:
                places[key] = _Place(entry, step)
                places_in_video[entry.name.id] += 1
            if len(places) == count:
                break
        return list(places.values())

    def _exact_peak(self, place: _Place, query: np.ndarray) -> float:
        """Reads only the minute around the place, however long its video is."""
        near_steps = self._steps(PLACE_SECONDS)
        reach_steps = near_steps + self._steps(CONTEXT_SECONDS)
        first = max(place.step - reach_steps, 0)
        end = min(place.step + reach_steps + 1, place.entry.rows.clips)
        rows = self._store.timed_rows(place.entry.rows, range(first, end))
        peaks = Probe(query).curve(encode_rows(rows, duration_seconds=0)).peaks
        centre = place.step - first
        return float(peaks[max(centre - near_steps, 0) : centre + near_steps + 1].max())

    def _steps(self, seconds: float) -> int:
        return max(round(seconds / self._store.embedder().pictures.step_seconds), 1)

    def _find_coverage(self, videos: Selection) -> Coverage:
        by_content = {entry.name.content: entry for entry in videos.entries}
        row_count = sum(entry.rows.row_count for entry in by_content.values())
        if not self._store.is_library or row_count < EXACT_ROWS:
            return Coverage([], videos.entries)
        return self._parts.coverage(by_content, self._store.indexed())
