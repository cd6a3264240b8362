"""Write the HDF5 files of a store."""

import hashlib
import io
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from momentloc import files
from momentloc.datasets import Query
from momentloc.store.manifest import Entry

SHARDS = "shards"
QUERIES = "queries.h5"
ENCODER = "encoder"


@dataclass(frozen=True)
class VideoRows:
    id: str
    rows: np.ndarray  # [clips, feature_dim]
    duration_seconds: float
    file: str
    stamp: str


@dataclass(frozen=True)
class Shard:
    name: str
    sha256: str
    entries: dict[str, Entry]


def write_shard(store: Path, videos: Sequence[VideoRows]) -> Shard:
    name = f"{SHARDS}/{uuid.uuid4().hex}.h5"
    entries, first = {}, 0
    # Built in memory, because HDF5 does not recover from a write that fails on a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        shape = sum(len(video.rows) for video in videos), videos[0].rows.shape[1]
        features = file.create_dataset("features", shape, np.float32)
        for video in videos:
            features[first : first + len(video.rows)] = video.rows
            entries[video.id] = Entry(name, first, len(video.rows), video.duration_seconds, video.file, video.stamp)
            first += len(video.rows)
    files.write_bytes(store / name, image.getbuffer())
    return Shard(name, hashlib.sha256(image.getbuffer()).hexdigest(), entries)


def write_queries(path: Path, queries: Sequence[Query], vectors: np.ndarray, rows: Sequence[np.ndarray]) -> None:
    """`rows[i]` lists the rows of `vectors` that are the words of query i."""
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file["queries"] = json.dumps([vars(query) for query in queries])
        file["vectors"] = vectors.astype(np.float32, copy=False)
        file["word_rows"] = np.concatenate(rows)
        file["word_offsets"] = np.cumsum([0] + [len(query) for query in rows])
    files.write_bytes(path, image.getbuffer())
