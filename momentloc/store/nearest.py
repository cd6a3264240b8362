"""A part of a library's nearest-neighbour index: compressed vectors of many videos, in one shard, searched by faiss."""

import io
import uuid
from pathlib import Path
from typing import Any

import faiss
import h5py
import numpy as np

from momentloc import files
from momentloc.store.shards import SHARDS

VECTORS_PER_LIST = 700
PROBED_SHARE = 0.25  # of the lists
PROBED_PER_NEIGHBOUR = 20
CHANNELS_PER_CODE = 3  # a code has 4 bits
TRAINING_VECTORS = 12_000


def write(store: Path, vectors: np.ndarray, steps: np.ndarray) -> str:
    """`steps` says where in its video each of `[N, D]` vectors is. Returns the shard's name."""
    vectors = _padded(vectors)
    width, lists = vectors.shape[1], max(len(vectors) // VECTORS_PER_LIST, 1)
    layout = f"IVF{lists},PQ{width // CHANNELS_PER_CODE}x4fsr"
    index: Any = faiss.index_factory(width, layout, faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.niter, index.pq.cp.max_points_per_centroid = 8, 128
    index.pq.cp.min_points_per_centroid = index.cp.min_points_per_centroid = 1  # or it prints warnings
    index.train(vectors[np.random.default_rng(0).integers(len(vectors), size=TRAINING_VECTORS)])
    index.add(vectors)
    with h5py.File(image := io.BytesIO(), "w") as file:
        file["faiss"], file["steps"] = faiss.serialize_index(index), steps.astype(np.int32)
    files.write_bytes(store / (name := f"{SHARDS}/{uuid.uuid4().hex}.h5"), image.getbuffer())
    return name


class OpenPart:
    def __init__(self, path: Path) -> None:
        with h5py.File(path, locking=False) as file:
            self.steps: np.ndarray = file["steps"][()]
            try:
                self._index: Any = faiss.deserialize_index(file["faiss"][()])
            except RuntimeError as error:
                raise ValueError("it is not a faiss index") from error

    def search(self, query: np.ndarray, count: int, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rough products and the positions of the best vectors, among those that the mask allows."""
        bits = np.packbits(allowed, bitorder="little")
        selector = None if allowed.all() else faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        # The fewer vectors are allowed, the further away the best of them may be.
        share = max(PROBED_SHARE, PROBED_PER_NEIGHBOUR * count / len(allowed)) / allowed.mean()
        lists = int(np.ceil(self._index.nlist * min(share, 1)))
        options = faiss.SearchParametersIVF(nprobe=lists, sel=selector)  # type: ignore[call-arg]
        [products], [positions] = self._index.search(_padded(query[None]), count, params=options)
        return products[positions >= 0], positions[positions >= 0]


def _padded(vectors: np.ndarray) -> np.ndarray:
    lacking = -vectors.shape[1] % (2 * CHANNELS_PER_CODE)
    return np.ascontiguousarray(np.pad(vectors, ((0, 0), (0, lacking))) if lacking else vectors, np.float32)
