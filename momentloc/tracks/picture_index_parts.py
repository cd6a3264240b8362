"""What stands for a library's pictures in its nearest-neighbour index."""

import numpy as np

from momentloc.kinds import VIDEO
from momentloc.models.curve import peak_vectors
from momentloc.moments import TimedRows
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, Rows
from momentloc.store.writer import Writer
from momentloc.tracks import index_parts

SMALL_ROWS = 36_000  # a library with fewer rows is scanned exactly
WAITING_ROWS = 7_200  # and so are its newest videos, until they have this many
PART_ROWS = 360_000
STRIDE_SECONDS = 2  # the score curve is smooth enough to be sampled this sparsely


def update(writer: Writer) -> None:
    videos = [rows for rows in writer.rows(PICTURES).values() if rows.kind == VIDEO]
    index_parts.update(writer, PICTURES, videos, index_parts.Sizes(SMALL_ROWS, WAITING_ROWS, PART_ROWS), _sample)


def _sample(store: Store, video: Rows) -> tuple[np.ndarray, np.ndarray]:
    rows = store.timed_rows(video)
    steps = _sampled_steps(rows)
    return peak_vectors(rows, steps), steps


def _sampled_steps(rows: TimedRows) -> np.ndarray:
    """The middle step of each row, but at most one in each stride."""
    middles = (rows.seconds.mean(1) / rows.step_seconds).astype(int)
    stride_steps = max(round(STRIDE_SECONDS / rows.step_seconds), 1)
    _, first_in_each_stride = np.unique(middles // stride_steps, return_index=True)
    return middles[first_in_each_stride]
