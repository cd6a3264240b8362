"""Free the space of deleted videos as a watcher goes, so that a store of passing footage stays the same size."""

import math
import time
from collections import defaultdict
from pathlib import Path

from momentloc.ingest import compaction
from momentloc.ingest.presence import Presence, nearest_folder, presence
from momentloc.ingest.watching.witness import Witness
from momentloc.store.inventory import Inventory
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, Name
from momentloc.store.writer import Writer, maintaining

MOST_USED_SHARE = 0.5  # A shard is written again only once most of it is unused.
SWEEP_SECONDS = 5  # between tries to delete the files that a reader holds


class Tidier:
    def __init__(self, witness: Witness, keep_seconds: float) -> None:
        self._witness = witness
        self._keep_seconds = keep_seconds
        self._gone_since: dict[str, float] = {}  # by content, on the monotonic clock
        self._next_sweep = math.inf

    def after_pass(self, store: Store) -> None:
        now = time.monotonic()
        gone = _departed(store.inventory()).keys() & store.marks(PICTURES).keys()
        self._gone_since = {content: self._gone_since.get(content, now) for content in gone}
        if store.has_unused_files():
            self._next_sweep = min(self._next_sweep, now + SWEEP_SECONDS)

    def tidy_if_due(self, path: Path) -> None:
        """Rows are kept for a while, since a file that is being moved is deleted before it arrives."""
        now = time.monotonic()
        ripe = {content for content, since in self._gone_since.items() if since + self._keep_seconds <= now}
        if not ripe and now < self._next_sweep:
            return
        with maintaining(path) as writer:
            spared = self._drop(ripe, writer)
            self._next_sweep = now + SWEEP_SECONDS if writer.sweep() else math.inf
        waiting = {content: since for content, since in self._gone_since.items() if content not in ripe}
        self._gone_since = waiting | dict.fromkeys(spared, now + self._keep_seconds + SWEEP_SECONDS)

    def _drop(self, ripe: set[str], writer: Writer) -> set[str]:
        """Returns those that may only be on a disk that is unplugged. Labelled footage stays until `prune`."""
        known = writer.inventory()
        labelled = {label.content for label in writer.label_table.all()}
        departed = {content: names for content, names in _departed(known).items() if content in ripe - labelled}
        deleted = {content for content, names in departed.items() if all(self._is_gone(x, known) for x in names)}
        dropped = [rows for rows in writer.rows_of_all_tracks() if rows.content in deleted]
        with writer.transaction():
            writer.drop_rows(dropped)
            writer.drop_spent_names()
        compaction.compact(writer, {rows.shard for rows in dropped}, MOST_USED_SHARE)
        return departed.keys() - deleted

    def _is_gone(self, name: Name, known: Inventory) -> bool:
        """One that is there may have just come back, and be waiting to settle."""
        path = known.path_of(name)
        if self._witness.is_unplugged(path):
            return False
        state = presence(name, known)
        if state is Presence.IN_EMPTY_FOLDER:
            return self._witness.has_seen(nearest_folder(path))
        return state is Presence.DELETED


def _departed(known: Inventory) -> dict[str, list[Name]]:
    """The names of each content that no file has now."""
    present = {name.content for name in known.names.values() if name.present}
    departed = defaultdict(list)
    for name in known.names.values():
        if name.content not in present:
            departed[name.content].append(name)
    return departed
