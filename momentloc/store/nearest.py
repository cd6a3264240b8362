"""A part of a library's nearest-neighbour index: compressed vectors of many videos, in one shard, searched by faiss."""

import io
import itertools
import uuid
import weakref
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np

from momentloc import files
from momentloc.store.faiss_process import FaissError, FaissProcess, searcher
from momentloc.store.shards import SHARDS, reading

VECTORS_PER_LIST = 700
PROBED_SHARE = 0.25  # of the lists
PROBED_PER_NEIGHBOUR = 20
CHANNELS_PER_CODE = 3  # a code has 4 bits
TRAINING_VECTORS = 12_000


def write(store: Path, vectors: np.ndarray, steps: np.ndarray) -> str:
    """`steps` says where in its video each of `[N, D]` vectors is. Returns the shard's name."""
    vectors = _padded(vectors)
    lists = max(len(vectors) // VECTORS_PER_LIST, 1)
    codes = vectors.shape[1] // CHANNELS_PER_CODE
    training_positions = np.random.default_rng(0).integers(len(vectors), size=TRAINING_VECTORS)
    # A process of its own gives its memory back, and keeps no search waiting.
    with closing(FaissProcess()) as process:
        serialized = process.call("build", f"IVF{lists},PQ{codes}x4fsr", vectors, training_positions)
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file["faiss"] = serialized
        file["steps"] = steps.astype(np.int32)
    name = f"{SHARDS}/{uuid.uuid4().hex}.h5"
    files.write_bytes(store / name, image.getbuffer())
    return name


def size(store: Path, name: str) -> int:
    """How many vectors a part holds, used or not."""
    with reading(store, name) as path, h5py.File(path, locking=False) as file:
        return len(file["steps"])


class OpenPart:
    _keys = itertools.count()

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._key = next(self._keys)
        with h5py.File(path, locking=False) as file:
            self.steps: np.ndarray = file["steps"][()]
        try:
            searcher.load(self._key, self._serialized)
        except FaissError as error:
            raise ValueError("it is not a faiss index") from error
        weakref.finalize(self, searcher.release, self._key)

    def search(
        self, query: np.ndarray, count: int, allowed: np.ndarray, least_share: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rough products and the positions of the best vectors, among those that the mask allows.

        `least_share` makes it probe more of the lists than it would.
        """
        bits = None if allowed.all() else np.packbits(allowed, bitorder="little")
        # The fewer vectors are allowed, the further away the best of them may be.
        share = max(PROBED_SHARE, least_share, PROBED_PER_NEIGHBOUR * count / len(allowed)) / allowed.mean()
        queries = _padded(query[None])
        products, positions = searcher.search(self._key, self._serialized, queries, count, min(share, 1), bits)
        found = positions >= 0
        return products[found], positions[found]

    def _serialized(self) -> np.ndarray:
        with h5py.File(self._path, locking=False) as file:
            return file["faiss"][()]


def _padded(vectors: np.ndarray) -> np.ndarray:
    lacking = -vectors.shape[1] % (2 * CHANNELS_PER_CODE)
    return np.ascontiguousarray(np.pad(vectors, ((0, 0), (0, lacking))) if lacking else vectors, np.float32)
