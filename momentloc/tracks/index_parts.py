"""The parts of a track's nearest-neighbour index: building them in step with its rows, and opening them to search."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.batches import batches
from momentloc.errors import MomentlocError
from momentloc.progress import Progress
from momentloc.store import nearest, shards
from momentloc.store.nearest import OpenPart
from momentloc.store.reader import Store
from momentloc.store.records import Entry, Indexed, Rows
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)

# Gives the `[N, D]` vectors that stand for a video in the index, and the `[N]` steps at which they are.
Sampler = Callable[[Store, Rows], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Sizes:
    small_rows: int  # a library with fewer rows is scanned exactly
    waiting_rows: int  # and so are its newest videos, until they have this many
    part_rows: int


def update(writer: Writer, track: str, all_rows: Iterable[Rows], sizes: Sizes, sample: Sampler) -> None:
    """New videos go into new parts, along with those of any part that is small or mostly deleted."""
    present = set(writer.contents().values())
    videos = [rows for rows in all_rows if rows.content in present and rows.row_count]
    part_of = {member.content: member.shard for member in writer.indexed(track)}
    rows_in_part: Counter[str | None] = Counter()  # None stands for no part
    for rows in videos:
        rows_in_part[part_of.get(rows.content)] += rows.row_count
    if rows_in_part.total() < sizes.small_rows or rows_in_part[None] < sizes.waiting_rows:
        return

    large_parts = {part for part, row_count in rows_in_part.items() if part and row_count >= sizes.part_rows / 2}
    due = [rows for rows in videos if part_of.get(rows.content) not in large_parts]
    due.sort(key=lambda rows: rows.content)  # Shards have random names, and the same videos must give the same index.
    with Progress("Building the search index, video", len(due)) as progress:
        for members in batches(due, lambda rows: rows.row_count, sizes.part_rows):
            _add_part(writer, members, sample)
            progress.advance(len(members))


def _add_part(writer: Writer, videos: Sequence[Rows], sample: Sampler) -> None:
    store = Store(writer.path)
    vectors, steps = zip(*(sample(store, video) for video in videos), strict=True)
    shard = nearest.write(writer.path, np.concatenate(vectors), np.concatenate(steps))

    members = []
    first = 0
    for video, own_steps in zip(videos, steps, strict=True):
        members.append(Indexed(video.content, shard, first, len(own_steps), video.track))
        first += len(own_steps)
    writer.add_index_part(shard, members)


@dataclass(frozen=True)
class IndexPart:
    """A part of the index, as one selection of videos sees it."""

    index: OpenPart
    entries: list[Entry]
    firsts: np.ndarray  # [entries]: each one's first position in the part, rising
    allowed: np.ndarray  # [positions]: whether each belongs to a selected video

    def entry_at(self, position: int) -> Entry:
        return self.entries[self.firsts.searchsorted(position, "right") - 1]


@dataclass(frozen=True)
class Coverage:
    parts: list[IndexPart]
    unindexed: list[Entry]  # the newest videos, and those of a damaged part


class OpenParts:
    """Each part is opened when it is first needed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._opened = store.memory("index parts")
        self._damaged: set[str] = set()

    def coverage(self, entries: Mapping[str, Entry], indexed: Iterable[Indexed]) -> Coverage:
        """`entries` are by content, and `indexed` is in the order of its positions."""
        unindexed = dict(entries)
        members_by_shard: dict[str, list[Indexed]] = defaultdict(list)
        for member in indexed:
            if member.content in entries:
                members_by_shard[member.shard].append(member)
        parts = []
        for shard, members in members_by_shard.items():
            if index := self._open(shard):
                allowed = np.zeros(len(index.steps), bool)
                for member in members:
                    allowed[member.first : member.first + member.count] = True
                own_entries = [unindexed.pop(member.content) for member in members]
                parts.append(IndexPart(index, own_entries, np.array([member.first for member in members]), allowed))
        return Coverage(parts, list(unindexed.values()))

    def _open(self, shard: str) -> OpenPart | None:
        """None if it is damaged."""
        part = self._opened.get(shard)
        if part or shard in self._damaged:
            return part
        try:
            with shards.reading(self._store.path, shard) as path:
                part = OpenPart(path)
        except MomentlocError as error:
            log.warning("Searching slowly, without a part of the index. %s", error)
            self._damaged.add(shard)
            return None
        self._opened.put(shard, None, part)
        return part
