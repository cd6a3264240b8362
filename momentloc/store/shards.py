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


@dataclass(frozen=True)
class Shard:
    name: str
    sha256: str
    rows: list[Rows]


def write_shard(store: Path, videos: Sequence[Features]) -> Shard:
    name = f"{SHARDS}/{uuid.uuid4().hex}.h5"
    records, first = [], 0
    # Built in memory, because HDF5 does not recover from a write that fails on a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file["seconds"] = np.concatenate([video.rows.seconds for video in videos])
        shape = len(file["seconds"]), videos[0].rows.vectors.shape[1]
        features = file.create_dataset("features", shape, np.float32)
        for video in videos:
            count = len(video.rows.vectors)
            features[first : first + count] = video.rows.vectors
            records.append(
                Rows(
                    content=video.content,
                    track=PICTURES,
                    shard=name,
                    first_row=first,
                    row_count=count,
                    clips=video.rows.step_count,
                    duration=video.duration_seconds,
                    mark=video.content,
                    precision=video.precision,
                    hdr=video.hdr,
                    lost=video.lost,
                    recorded=video.recorded,
                    skip_alike=video.skip_alike,
                )
            )
            first += count
    files.write_bytes(store / name, image.getbuffer())
    return Shard(name, hashlib.sha256(image.getbuffer()).hexdigest(), records)


class OpenShard:
    def __init__(self, path: Path) -> None:
        file = h5py.File(path, locking=False)
        self.features, self.seconds = file["features"], file.get("seconds")  # format 1 kept no times

    def read(self, rows: Rows, step_seconds: float, steps: range) -> TimedRows:
        """Times count from the first of `steps`."""
        first = rows.first_row
        if rows.row_count == rows.clips:
            return TimedRows.regular(self.features[first + steps.start : first + steps.stop], step_seconds)
        seconds = self.seconds[first : first + rows.row_count] - steps.start * step_seconds
        low = max(int(seconds[:, 0].searchsorted(0, "right")) - 1, 0)
        high = max(int(seconds[:, 0].searchsorted(len(steps) * step_seconds)), low + 1)
        return TimedRows(self.features[first + low : first + high], seconds[low:high], len(steps), step_seconds)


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
            self.vectors = np.memmap(path, np.float32, "r", file["vectors"].id.get_offset(), file["vectors"].shape)
            self.rows, self.offsets = file["word_rows"][()], file["word_offsets"][()]

    def read(self, position: int) -> np.ndarray:
        return np.asarray(self.vectors[self.rows[self.offsets[position] : self.offsets[position + 1]]])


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
