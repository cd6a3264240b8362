"""Give back the space of videos that are gone."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from momentloc.ingest.presence import Presence, presence
from momentloc.progress import abridged, counted
from momentloc.store.inventory import Inventory
from momentloc.store.reader import Store
from momentloc.store.records import Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer, writing

log = logging.getLogger(__name__)


def prune(path: Path) -> list[str]:
    """Returns the videos whose features were dropped. Labels stay."""
    store = Store(path)
    dataset = store.dataset.name
    pictures = store.pictures
    del store  # a reader would keep the old shards alive
    with writing(path, dataset, pictures) as writer:
        known = writer.inventory()
        deleted, doubtful = _absent_files(known)
        here = {name.content for name in known.names.values() if name.present and name not in deleted}
        kept = here | {name.content for name in doubtful}
        dropped = writer.embedded() - kept
        with writer.transaction():
            writer.mark_absent(deleted)
            writer.drop_rows(rows for rows in writer.rows_of_all_tracks() if rows.content not in kept)
        _report_spared(doubtful, known, writer)
        _compact(writer)
        return [video for video, name in known.names.items() if name.content in dropped]


def _absent_files(known: Inventory) -> tuple[set[Name], set[Name]]:
    """The videos that were deleted, and those that may only be on a disk that is unplugged."""
    deleted = set()
    doubtful = set()
    by_folder: dict[int, dict[Name, Presence]] = defaultdict(dict)
    for name in known.names.values():
        if name.file:
            by_folder[name.folder][name] = presence(known.path_of(name))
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


def _compact(writer: Writer) -> None:
    """Rewrite each shard that holds unused rows."""
    store = Store(writer.path)
    by_shard = defaultdict(list)
    for rows in writer.rows_of_all_tracks():
        if rows.row_count:
            by_shard[rows.shard].append(rows)
    for name, used in by_shard.items():
        if sum(rows.row_count for rows in used) < store.shard_rows(name):
            features = [Features(rows.content, store.timed_rows(rows), rows.duration) for rows in used]
            shard = write_shard(writer.path, features)
            moves = zip(used, shard.rows, strict=True)
            with writer.transaction():
                writer.add_file(shard.name, shard.sha256)
                writer.put_rows(replace(old, shard=new.shard, first_row=new.first_row) for old, new in moves)
