"""The rows of many photos as one matrix, since reading and scoring thousands one by one would take seconds."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from momentloc.moments import unit
from momentloc.store.reader import Store
from momentloc.store.records import Entry


class PhotoRows:
    def __init__(self, store: Store, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._store = store

    def nearest(self, query: np.ndarray, count: int) -> list[Entry]:
        """The `count` photos that have the highest products with a `[D]` query."""
        if len(self.entries) <= count:
            return list(self.entries)
        best = np.argsort(-(self._vectors @ query), kind="stable")[:count]
        return [self.entries[index] for index in best]

    def of(self, entries: Sequence[Entry]) -> np.ndarray:
        """`[len(entries), D]` unit vectors."""
        return self._vectors[[self._places[entry.name.id] for entry in entries]]

    @cached_property
    def _vectors(self) -> np.ndarray:
        return unit(self._store.first_rows([entry.rows for entry in self.entries]))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {entry.name.id: place for place, entry in enumerate(self.entries)}
