"""Read a store."""

import json
import logging
import resource
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from momentloc import datasets, files
from momentloc.datasets import Query
from momentloc.errors import MomentlocError, first_line, require
from momentloc.store.manifest import MANIFEST, Manifest
from momentloc.store.shards import QUERIES

log = logging.getLogger(__name__)
MAX_OPEN_SHARDS = 4096


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = Manifest.load(path)
        self.recipe = self.manifest.recipe
        self.dataset = datasets.get(self.manifest.dataset)
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._shard = lru_cache(min(open_files // 2, MAX_OPEN_SHARDS) if open_files > 0 else MAX_OPEN_SHARDS)(_open)

    @classmethod
    def latest(cls) -> "Store":
        found = files.folders_with(MANIFEST)
        require(found, f"There is no store under ./{files.WORK}. Run `extract` first, or give --store.")
        log.info("Using the latest store, %s", found[0])
        return cls(found[0])

    def features(self, video: str) -> np.ndarray:
        """`[clips, feature_dim]`."""
        entry = self.manifest.videos[video]
        with self._reading(entry.shard) as path:
            return self._shard(path)[entry.first_row : entry.first_row + entry.clips]

    def words(self, index: int) -> np.ndarray:
        """`[words, word_dim]` of the query with this key in `queries`."""
        _, vectors, rows, offsets = self._text
        return np.asarray(vectors[rows[offsets[index] : offsets[index + 1]]])

    @cached_property
    def queries(self) -> dict[int, Query]:
        """The queries that can be used: their video is here, and a moment lies in it."""
        videos = self.manifest.videos
        inside = {
            index: query.within(videos[query.video].duration)
            for index, query in enumerate(self._text[0] if self.manifest.text else [])
            if query.video in videos
        }
        return {index: query for index, query in inside.items() if query.moments}

    def query_counts(self) -> dict[str, int]:
        return dict.fromkeys(self.manifest.annotated, 0) | Counter(query.split for query in self.queries.values())

    def describe(self, with_queries: bool = True) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "path": str(self.path),
            "dataset": manifest.dataset,
            "recipe": vars(self.recipe),
            "videos": {id_: {"clips": e.clips, "duration": e.duration} for id_, e in sorted(manifest.videos.items())},
            "queries": self.query_counts() if with_queries else {},
            "annotated_queries": manifest.annotated,
            "unknown_word_share": manifest.unknown_word_share,
            "missing": manifest.missing,
            "failed": manifest.failed,
        }

    @cached_property
    def _text(self) -> tuple[Sequence[Query], np.ndarray, np.ndarray, np.ndarray]:
        with self._reading(f"{self.manifest.text}/{QUERIES}") as path, h5py.File(path, locking=False) as file:
            queries = [
                Query(**record | {key: tuple(map(tuple, record[key])) for key in ("moments", "votes")})
                for record in json.loads(file["queries"][()])
            ]
            # Mapped, not read: a text encoder gives every word of every query its own row.
            vectors = np.memmap(path, np.float32, "r", file["vectors"].id.get_offset(), file["vectors"].shape)
            return queries, vectors, file["word_rows"][()], file["word_offsets"][()]

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, KeyError, ValueError) as error:
            raise MomentlocError(
                f"Cannot read {self.path / name}: {first_line(error)}\n"
                f"Run `inspect {self.path} --verify`, then the same `extract` command to repair it."
            ) from error


def _open(path: Path) -> h5py.Dataset:
    return h5py.File(path, locking=False)["features"]
