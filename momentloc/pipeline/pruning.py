"""Give back the space of videos that are gone."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from momentloc.store.reader import Store
from momentloc.store.records import Folder, Name, Rows
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer, writing


def prune(path: Path) -> list[str]:
    """Returns the videos whose features were dropped. Labels stay."""
    store = Store(path)
    dataset, pictures = store.dataset.name, store.pictures
    del store  # a reader would keep the old shards alive
    with writing(path, dataset, pictures) as writer:
        catalogue, embedded = writer.catalogue, writer.embedded()
        with catalogue.transaction():
            catalogue.put(replace(name, present=False) for name in _deleted(writer))
            catalogue.delete(Rows, "WHERE content NOT IN (SELECT content FROM names WHERE present)")
        dropped = embedded - writer.embedded()
        _compact(writer)
        return [video for video, name in writer.names().items() if name.content in dropped]


def _deleted(writer: Writer) -> list[Name]:
    """A folder with none of its videos left may be an unplugged disk, and loses nothing."""
    deleted = []
    for folder in writer.catalogue.select(Folder):
        names = writer.catalogue.select(Name, "WHERE folder = ? AND present AND file != ''", folder.id)
        gone = [name for name in names if not os.path.lexists(Path(folder.path, name.file))]
        deleted += gone if len(gone) < len(names) else []
    return deleted


def _compact(writer: Writer) -> None:
    """Rewrite each shard that holds unused rows."""
    store, by_shard = Store(writer.path), defaultdict(list)
    for rows in writer.catalogue.select(Rows, "WHERE row_count"):
        by_shard[rows.shard].append(rows)
    for name, used in by_shard.items():
        if sum(rows.row_count for rows in used) < store.shard_rows(name):
            shard = write_shard(writer.path, [Features(r.content, store.timed_rows(r), r.duration) for r in used])
            with writer.catalogue.transaction():
                writer.add_file(shard.name, shard.sha256)
                moves = zip(used, shard.rows, strict=True)
                writer.catalogue.put(replace(old, shard=new.shard, first_row=new.first_row) for old, new in moves)
