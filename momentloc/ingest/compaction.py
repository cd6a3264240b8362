"""Write shards again without the rows that are no longer used."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from momentloc.store.reader import Store
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer


def compact(writer: Writer, among: Collection[str] | None = None, most_used_share: float = 1) -> None:
    """Rewrite each shard, or each `among` some, of whose rows less than that share is used."""
    store = Store(writer.path)
    by_shard = defaultdict(list)
    for rows in writer.rows_of_all_tracks():
        if rows.row_count and (among is None or rows.shard in among):
            by_shard[rows.shard].append(rows)
    for name, used in by_shard.items():
        if sum(rows.row_count for rows in used) < most_used_share * store.shard_rows(name):
            features = [Features(rows.content, store.timed_rows(rows), rows.duration) for rows in used]
            shard = write_shard(writer.path, features)
            moves = zip(used, shard.rows, strict=True)
            with writer.transaction():
                writer.add_file(shard.name, shard.sha256)
                writer.put_rows(replace(old, shard=new.shard, first_row=new.first_row) for old, new in moves)
