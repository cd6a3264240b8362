"""The HDF5 files of a store. Each is written once, whole, by one writer."""

import hashlib
import io
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from momentloc import files
from momentloc.datasets.base import Span
from momentloc.errors import MomentlocError, first_line
from momentloc.moments import TimedRows
from momentloc.store.records import PICTURES, Rows

SHARDS = "shards"
QUERIES = "queries.h5"


@dataclass(frozen=True)
class Features:
    """One content's rows, on their way into a shard."""

    content: str
    rows: TimedRows
    duration_seconds: float
    precision: str | None = None
    hdr: bool | None = None
    lost: tuple[Span, ...] = ()
    recorded: float | None = None
    skip_alike: bool = False
    mark: str = ""  # see `Rows.mark`; by default, the content


@dataclass(frozen=True)
class Shard:
    name: str  # empty if no video had any rows, so that there is no file
    sha256: str
    rows: list[Rows]  # for each video, in the order in which they were given


def write_shard(store: Path, videos: Sequence[Features], track: str = PICTURES) -> Shard:
    filled = [video.rows for video in videos if len(video.rows.vectors)]
    name = f"{SHARDS}/{uuid.uuid4().hex}.h5" if filled else ""
    records = []
    first_row = 0
    for video in videos:
        records.append(_record(video, track, name, first_row))
        first_row += len(video.rows.vectors)
    if not filled:
        return Shard(name, "", records)

    # The file is built in memory, because HDF5 does not recover from a write that fails on a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file["seconds"] = np.concatenate([rows.seconds for rows in filled])
        features = file.create_dataset("features", (first_row, filled[0].vectors.shape[1]), np.float32)
        for video, record in zip(videos, records, strict=True):
            if record.row_count:
                features[record.first_row : record.first_row + record.row_count] = video.rows.vectors
    files.write_bytes(store / name, image.getbuffer())
    return Shard(name, hashlib.sha256(image.getbuffer()).hexdigest(), records)


def _record(video: Features, track: str, shard: str, first_row: int) -> Rows:
    row_count = len(video.rows.vectors)
    return Rows(
        content=video.content,
        track=track,
        shard=shard if row_count else "",
        first_row=first_row,
        row_count=row_count,
        clips=video.rows.step_count,
        duration=video.duration_seconds,
        mark=video.mark or video.content,
        precision=video.precision,
        hdr=video.hdr,
        lost=video.lost,
        recorded=video.recorded,
        skip_alike=video.skip_alike,
    )


class OpenShard:
    def __init__(self, path: Path) -> None:
        file = h5py.File(path, locking=False)
        self.features = file["features"]  # [rows, feature_dim]
        self.seconds = file.get("seconds")  # [rows, 2]; format 1 kept no times

    def read(self, rows: Rows, step_seconds: float, steps: range) -> TimedRows:
        """The pictures of some steps of a video. Times count from the first of those steps."""
        first = rows.first_row
        if rows.row_count == rows.clips:
            return TimedRows.regular(self.features[first + steps.start : first + steps.stop], step_seconds)
        seconds = self.seconds[first : first + rows.row_count] - steps.start * step_seconds
        starts = seconds[:, 0]
        low = max(int(starts.searchsorted(0, "right")) - 1, 0)  # the row that is on show at the first step
        high = max(int(starts.searchsorted(len(steps) * step_seconds)), low + 1)
        return TimedRows(self.features[first + low : first + high], seconds[low:high], len(steps), step_seconds)

    def read_with_own_times(self, rows: Rows) -> TimedRows:
        """For a track whose rows are not sampled in even steps."""
        own = slice(rows.first_row, rows.first_row + rows.row_count)
        return TimedRows(self.features[own], self.seconds[own], rows.clips, step_seconds=1)


def write_sentences(path: Path, vectors: np.ndarray, rows: Sequence[np.ndarray]) -> None:
    """`rows[i]` lists the rows of `vectors` that are the words of sentence i."""
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file["vectors"] = vectors.astype(np.float32, copy=False)
        file["word_rows"] = np.concatenate(rows)
        file["word_offsets"] = np.cumsum([0] + [len(sentence) for sentence in rows])
    files.write_bytes(path, image.getbuffer())


class OpenSentences:
    def __init__(self, path: Path) -> None:
        with h5py.File(path, locking=False) as file:
            # Mapped, not read: a text encoder gives every word of every sentence its own row.
            vectors = file["vectors"]
            self.vectors = np.memmap(path, np.float32, "r", vectors.id.get_offset(), vectors.shape)
            self.word_rows = file["word_rows"][()]
            self.word_offsets = file["word_offsets"][()]

    def read(self, position: int) -> np.ndarray:
        """`[words, word_dim]`."""
        return np.asarray(self.vectors[self.rows_of(position)])

    def rows_of(self, position: int) -> np.ndarray:
        """`[words]`: which of the vectors they are."""
        first, end = self.word_offsets[position : position + 2]
        return self.word_rows[first:end]


def read_format_1_queries(store: Path, name: str) -> list[dict[str, Any]]:
    with reading(store, name) as path, h5py.File(path, locking=False) as file:
        return json.loads(file["queries"][()])


@contextmanager
def reading(store: Path, name: str) -> Iterator[Path]:
    try:
        yield store / name
    except (OSError, KeyError, ValueError) as error:
        raise MomentlocError(
            f"Cannot read {store / name}: {first_line(error)}\n"
            f"Run `inspect {store} --verify`, then the command that made the store, to repair it."
        ) from error
