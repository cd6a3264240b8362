"""Keep a library's nearest-neighbour index in step with its rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from momentloc.batches import batches
from momentloc.models.zero_shot import peak_vectors
from momentloc.moments import TimedRows
from momentloc.progress import Progress
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, Indexed, Rows
from momentloc.store.writer import Writer

SMALL_ROWS = 36_000  # a library of fewer is scanned exactly
WAITING_ROWS = 7_200  # and so are the newest videos, until they have this many
PART_ROWS = 360_000
STRIDE_SECONDS = 2  # the score curve is smooth enough to be sampled this sparsely


def update(writer: Writer) -> None:
    """New videos go into new parts, along with those of any part that is small or mostly deleted."""
    present = set(writer.contents().values())
    videos = [rows for content, rows in writer.rows(PICTURES).items() if content in present]
    part_of = {indexed.content: indexed.shard for indexed in writer.indexed()}
    sizes: Counter[str | None] = Counter()
    for rows in videos:
        sizes[part_of.get(rows.content)] += rows.row_count
    if sizes.total() < SMALL_ROWS or sizes[None] < WAITING_ROWS:
        return
    due = [rows for rows in videos if rows.content not in part_of or sizes[part_of[rows.content]] < PART_ROWS / 2]
    with Progress("Building the search index, video", len(due)) as progress:
        for part in batches(due, lambda rows: rows.row_count, PART_ROWS):
            _add_part(writer, part)
            progress.advance(len(part))


def _add_part(writer: Writer, videos: Sequence[Rows]) -> None:
    from momentloc.store import nearest

    store, steps, vectors = Store(writer.path), [], []
    for rows in map(store.timed_rows, videos):
        steps.append(_sampled_steps(rows))
        vectors.append(peak_vectors(rows, steps[-1]))
    shard = nearest.write(writer.path, np.concatenate(vectors), np.concatenate(steps))
    firsts = np.cumsum([0, *map(len, steps)]).tolist()
    members = [Indexed(rows.content, shard, firsts[n], len(steps[n])) for n, rows in enumerate(videos)]
    writer.add_index_part(shard, members)


def _sampled_steps(rows: TimedRows) -> np.ndarray:
    """The middle of each row, and at most one in a stride."""
    middles = (rows.seconds.mean(1) / rows.step_seconds).astype(int)
    return middles[np.unique(middles // max(round(STRIDE_SECONDS / rows.step_seconds), 1), return_index=True)[1]]
