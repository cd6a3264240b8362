"""Find the lines that are nearest to a query in meaning, through the index where a library is large enough for one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from momentloc.store.caching import remembering
from momentloc.store.line_table import LinePlace
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, Entry, Rows
from momentloc.store.writer import Writer
from momentloc.tracks import index_parts
from momentloc.tracks.base import Selection
from momentloc.tracks.index_parts import Coverage, IndexPart, OpenParts

SMALL_LINES = 20_000  # a library, or a filter's part of one, with fewer lines is scanned exactly
WAITING_LINES = 4_000  # and so are its newest videos, until they have this many
PART_LINES = 200_000
PROBED_SHARE = 0.5  # of the index's lists; a query is further from its lines than those are from each other
PROPOSED_PER_LINE = 2  # The index's cosines are rough, so it proposes more lines than are wanted.
KEPT_LINES = 2 * SMALL_LINES  # the most whose vectors stay in memory
REMEMBERED_SELECTIONS = 4

# A sentence often leaves its subject to those around it, so its vector is mixed with theirs.
CONTEXT_LINES = 2
CONTEXT_SHARE = 1 / 3


def update(writer: Writer) -> None:
    videos = writer.rows(SPEECH).values()
    index_parts.update(writer, SPEECH, videos, index_parts.Sizes(SMALL_LINES, WAITING_LINES, PART_LINES), _sample)


def _sample(store: Store, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    return in_context(store.timed_rows(rows).vectors), np.arange(rows.row_count)


def in_context(values: np.ndarray) -> np.ndarray:
    """`[lines, H]` vectors, or `[lines]` cosines, each mixed with the mean of those around it."""
    positions = np.arange(len(values))
    offsets = range(-CONTEXT_LINES, CONTEXT_LINES + 1)
    sums_around = sum(values.take(positions + offset, axis=0, mode="clip") for offset in offsets)
    return (1 - CONTEXT_SHARE) * values + CONTEXT_SHARE / len(offsets) * sums_around


@dataclass(frozen=True, eq=False)
class Spoken:
    """The videos of a selection in which something is said."""

    entries: dict[str, Entry]  # by content
    line_count: int


class SpeechIndex:
    """Of one state of a store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        recipe, self._rows, self._indexed = store.track_state(SPEECH)
        self.model: str = recipe["meaning"]  # the sentence encoder that made all the rows
        self.spoken = remembering(REMEMBERED_SELECTIONS, self._find_spoken)
        self._coverage = remembering(REMEMBERED_SELECTIONS, self._find_coverage)
        self._parts = OpenParts(store)
        self._kept = store.memory(SPEECH)  # each content's [lines, H], by its shard and its first row

    @cached_property
    def line_count(self) -> int:
        return sum(rows.row_count for rows in self._rows.values())

    def nearest(self, videos: Spoken, query: np.ndarray, count: int, exact: bool) -> dict[LinePlace, float]:
        """The `count` lines of the highest cosines with an `[H]` query, best first."""
        coverage = Coverage([], list(videos.entries.values())) if exact else self._coverage(videos)
        cosines = self._scan([entry.name.content for entry in coverage.unindexed], query, count)
        for place in _proposed(coverage.parts, query, PROPOSED_PER_LINE * count):
            cosines[place] = self.cosine(place, query)
        return dict(sorted(cosines.items(), key=lambda pair: -pair[1])[:count])

    def cosine(self, place: LinePlace, query: np.ndarray) -> float:
        """Reads only the lines around the place, however long its video is."""
        rows = self._rows[place.content]
        if place.position >= rows.row_count:  # its subtitles have just been replaced
            return 0
        first = max(place.position - CONTEXT_LINES, 0)
        end = min(place.position + CONTEXT_LINES + 1, rows.row_count)
        if (kept := self._kept.get(rows.shard, rows.first_row)) is not None:
            vectors = kept[first:end]
        else:
            around = replace(rows, first_row=rows.first_row + first, row_count=end - first)
            vectors = self._store.timed_rows(around).vectors
        return float(in_context(vectors @ query)[place.position - first])

    def _scan(self, contents: Sequence[str], query: np.ndarray, count: int) -> dict[LinePlace, float]:
        if not contents:
            return {}
        by_content = [in_context(self._vectors(content) @ query) for content in contents]
        firsts = np.cumsum([0, *map(len, by_content)])
        cosines = np.concatenate(by_content)
        best = np.argpartition(-cosines, min(count, len(cosines) - 1))[:count]
        owners = firsts.searchsorted(best, "right") - 1
        return {
            LinePlace(contents[owner], int(row - firsts[owner])): float(cosines[row])
            for owner, row in zip(owners, best, strict=True)
        }

    def _vectors(self, content: str) -> np.ndarray:
        """`[lines, H]`."""
        rows = self._rows[content]
        vectors = self._kept.get(rows.shard, rows.first_row)
        if vectors is None:
            vectors = self._store.timed_rows(rows).vectors
            if self._kept.size < KEPT_LINES:
                self._kept.put(rows.shard, rows.first_row, vectors, size=len(vectors))
        return vectors

    def _find_spoken(self, videos: Selection) -> Spoken:
        entries = {entry.name.content: entry for entry in videos.entries if entry.name.content in self._rows}
        return Spoken(entries, sum(self._rows[content].row_count for content in entries))

    def _find_coverage(self, videos: Spoken) -> Coverage:
        return self._parts.coverage(videos.entries, self._indexed if videos.line_count >= SMALL_LINES else [])


def _proposed(parts: Sequence[IndexPart], query: np.ndarray, count: int) -> list[LinePlace]:
    """Up to `count` lines of all the parts together, by their rough cosines."""
    found: list[tuple[float, IndexPart, int]] = []
    for part in parts:
        cosines, positions = part.index.search(query, min(count, len(part.allowed)), part.allowed, PROBED_SHARE)
        found += [(cosine, part, position) for cosine, position in zip(cosines, positions, strict=True)]
    found.sort(key=lambda each: -each[0])
    return [
        LinePlace(part.entry_at(position).name.content, int(part.index.steps[position]))
        for _, part, position in found[:count]
    ]
