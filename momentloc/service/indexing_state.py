"""How far the indexing of a store has got, whichever process is doing it."""

from dataclasses import dataclass
from pathlib import Path

from momentloc.store import activity
from momentloc.store.reader import Store


@dataclass(frozen=True)
class IndexingState:
    is_indexing: bool
    track: str | None  # whose rows are being made
    done: int  # of that track's files
    total: int
    failed: dict[str, str]  # the reason for each video


def of(store: Path) -> IndexingState:
    failed = {failure.video: failure.reason for failure in Store(store).failures()}
    current = activity.read(store)
    if not current:
        return IndexingState(False, None, 0, 0, failed)
    return IndexingState(True, current.track or None, current.done, current.total, failed)
