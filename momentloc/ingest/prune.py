"""Give back the space of videos that are gone."""

import logging
from collections import defaultdict
from pathlib import Path

from momentloc.ingest import compaction
from momentloc.ingest.presence import Presence, presence
from momentloc.progress import abridged, counted
from momentloc.store.inventory import Inventory
from momentloc.store.records import Name
from momentloc.store.writer import Writer, maintaining

log = logging.getLogger(__name__)


def prune(path: Path) -> list[str]:
    """Returns the videos whose features were dropped. Labels stay."""
    with maintaining(path) as writer:
        known = writer.inventory()
        deleted, doubtful = _absent_files(known)
        here = {name.content for name in known.names.values() if name.present and name not in deleted}
        kept = here | {name.content for name in doubtful}
        dropped = writer.embedded() - kept
        with writer.transaction():
            writer.mark_absent(deleted)
            writer.drop_rows(rows for rows in writer.rows_of_all_tracks() if rows.content not in kept)
        _report_spared(doubtful, known, writer)
        compaction.compact(writer)
        return [video for video, name in known.names.items() if name.content in dropped]


def _absent_files(known: Inventory) -> tuple[set[Name], set[Name]]:
    """The videos that were deleted, and those that may only be on a disk that is unplugged."""
    deleted = set()
    doubtful = set()
    by_folder: dict[int, dict[Name, Presence]] = defaultdict(dict)
    for name in known.names.values():
        if name.file:
            by_folder[name.folder][name] = presence(name, known)
    for states in by_folder.values():
        is_plugged_in = Presence.THERE in states.values()
        for name, state in states.items():
            if state is Presence.DELETED and is_plugged_in:
                deleted.add(name)
            elif state is not Presence.THERE:
                doubtful.add(name)
    return deleted, doubtful


def _report_spared(doubtful: set[Name], known: Inventory, writer: Writer) -> None:
    elsewhere = {name.content for name in known.names.values() if name.present and name not in doubtful}
    only_there = writer.embedded() - elsewhere
    spared = [name for name in doubtful if name.content in only_there]
    if spared:
        log.warning(
            "Kept %s, which may be on a disk that is unplugged: %s is empty, absent or unreadable. "
            "If a subfolder is empty for good, remove it and prune again",
            counted(len(spared), "video"),
            abridged(sorted({str(known.path_of(name).parent) for name in spared}), 2),
        )
