"""Build the parts of a library's nearest-neighbour index, in step with its rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from momentloc.batches import batches
from momentloc.kinds import VIDEO
from momentloc.models.curve import peak_vectors
from momentloc.moments import TimedRows
from momentloc.progress import Progress
from momentloc.store import nearest
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, Indexed, Rows
from momentloc.store.writer import Writer

SMALL_ROWS = 36_000  # a library with fewer rows is scanned exactly
WAITING_ROWS = 7_200  # and so are its newest videos, until they have this many
PART_ROWS = 360_000
STRIDE_SECONDS = 2  # the score curve is smooth enough to be sampled this sparsely


def update(writer: Writer) -> None:
    """New videos go into new parts, along with those of any part that is small or mostly deleted."""
    present = set(writer.contents().values())
    videos = [rows for content, rows in writer.rows(PICTURES).items() if content in present and rows.kind == VIDEO]
    part_of = {member.content: member.shard for member in writer.indexed()}
    rows_in_part: Counter[str | None] = Counter()  # None stands for no part
    for rows in videos:
        rows_in_part[part_of.get(rows.content)] += rows.row_count
    if rows_in_part.total() < SMALL_ROWS or rows_in_part[None] < WAITING_ROWS:
        return

    large_parts = {part for part, row_count in rows_in_part.items() if part and row_count >= PART_ROWS / 2}
    due = [rows for rows in videos if part_of.get(rows.content) not in large_parts]
    with Progress("Building the search index, video", len(due)) as progress:
        for members in batches(due, lambda rows: rows.row_count, PART_ROWS):
            _add_part(writer, members)
            progress.advance(len(members))


def _add_part(writer: Writer, videos: Sequence[Rows]) -> None:
    store = Store(writer.path)
    steps = []
    vectors = []
    for video in videos:
        rows = store.timed_rows(video)
        steps.append(_sampled_steps(rows))
        vectors.append(peak_vectors(rows, steps[-1]))
    shard = nearest.write(writer.path, np.concatenate(vectors), np.concatenate(steps))

    members = []
    first = 0
    for video, own_steps in zip(videos, steps, strict=True):
        members.append(Indexed(video.content, shard, first, len(own_steps)))
        first += len(own_steps)
    writer.add_index_part(shard, members)


def _sampled_steps(rows: TimedRows) -> np.ndarray:
    """The middle step of each row, but at most one in each stride."""
    middles = (rows.seconds.mean(1) / rows.step_seconds).astype(int)
    stride_steps = max(round(STRIDE_SECONDS / rows.step_seconds), 1)
    _, first_in_each_stride = np.unique(middles // stride_steps, return_index=True)
    return middles[first_in_each_stride]
