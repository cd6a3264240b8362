"""The program that `faiss_process` runs. It alone imports faiss, and nothing imports it.

Each request is the name of a method of `Indexes` and its arguments. Each answer is a result and an error's text.
"""

import os
import pickle
import queue
import sys
import threading
from typing import Any

import faiss
import numpy as np


class Indexes:
    def __init__(self) -> None:
        self._loaded: dict[int, Any] = {}

    def build(self, layout: str, vectors: np.ndarray, training_positions: np.ndarray) -> np.ndarray:
        """The bytes of a new index."""
        index: Any = faiss.index_factory(vectors.shape[1], layout, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.niter = 8
        index.pq.cp.max_points_per_centroid = 128
        # With any higher minimum, a small part prints warnings.
        index.pq.cp.min_points_per_centroid = 1
        index.cp.min_points_per_centroid = 1
        index.train(vectors[training_positions])
        index.add(vectors)
        return faiss.serialize_index(index)

    def load(self, key: int, serialized: np.ndarray) -> None:
        self._loaded[key] = faiss.deserialize_index(serialized)

    def unload(self, key: int) -> None:
        del self._loaded[key]

    def search(
        self, key: int, query: np.ndarray, count: int, probed_share: float, allowed_bits: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        index = self._loaded[key]
        selector = None
        if allowed_bits is not None:
            selector = faiss.IDSelectorBitmap(len(allowed_bits), faiss.swig_ptr(allowed_bits))
        lists = int(np.ceil(index.nlist * probed_share))
        options = faiss.SearchParametersIVF(nprobe=lists, sel=selector)  # type: ignore[call-arg]
        [products], [positions] = index.search(query, count, params=options)
        return products, positions


def listen(requests: queue.Queue[tuple[str, tuple]]) -> None:
    """In a thread of its own, so that even a long build ends as soon as the parent is gone."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever faiss prints must not reach the parent as an answer
    requests: queue.Queue[tuple[str, tuple]] = queue.Queue()
    threading.Thread(target=listen, args=[requests], daemon=True).start()
    indexes = Indexes()
    while True:
        method, arguments = requests.get()
        answer: tuple[Any, str | None]
        try:
            answer = getattr(indexes, method)(*arguments), None
        except Exception as error:  # one bad part must not cost the parts that are loaded
            answer = None, f"{type(error).__name__}: {error}"
        try:
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
        except BrokenPipeError:
            os._exit(0)


if __name__ == "__main__":
    serve()
