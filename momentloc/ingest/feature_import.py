"""Copy features that a user already holds into a store."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from momentloc.errors import require
from momentloc.ingest.sources.dataset_files import ImportedFeatures
from momentloc.moments import TimedRows
from momentloc.progress import Progress
from momentloc.recipes import Imported
from momentloc.store.foreign import Foreign
from momentloc.store.records import Failure, Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer

SHARD_BYTES = 128 << 20
SAMPLED_ARRAYS = 15
MAX_ROW_SECONDS = 600


def plan(source: str, arrays: Iterable[Foreign], rate: float | None) -> Imported:
    reasons: list[str] = []
    shapes = list(islice(filter(None, (_shape(array, reasons) for array in arrays)), SAMPLED_ARRAYS))
    require(shapes, f"No features in {source} can be read: {reasons and reasons[0]}. Check --features.")
    # One odd array must not decide the width. A transposed one still has it as its other side.
    widths, sides = Counter(width for _, width in shapes), Counter(side for shape in shapes for side in set(shape))
    return Imported(source, max(widths, key=lambda width: (widths[width], sides[width])), rate)


def _shape(array: Foreign, reasons: list[str]) -> tuple[int, ...] | None:
    try:
        return array.rows().shape
    except ValueError as error:
        reasons.append(str(error))
        return None


class Importer:
    def __init__(self, source: ImportedFeatures, recipe: Imported) -> None:
        self.source = source
        self.recipe = recipe

    def run(self, videos: list[Name], writer: Writer) -> None:
        ready: dict[Name, Features] = {}
        held_bytes = 0
        with Progress("Importing", len(videos)) as progress:
            for name in videos:
                progress.advance()
                try:
                    features = self._read(name.id, self.source.array_of[name.id])
                except ValueError as error:
                    writer.add_failure(Failure(name.id, name.folder, str(error)))
                    continue
                ready[replace(name, content=features.content)] = features
                held_bytes += features.rows.vectors.nbytes
                if held_bytes > SHARD_BYTES:
                    writer.add_shard(write_shard(writer.path, list(ready.values())), ready)
                    ready = {}
                    held_bytes = 0
        if ready:
            writer.add_shard(write_shard(writer.path, list(ready.values())), ready)

    def _read(self, video: str, array: Foreign) -> Features:
        rows, rate = self._without_padding(array.rows(), self.source.durations.get(video)), self.recipe.rows_per_second
        if rows.shape[1] != self.recipe.feature_dim:
            hint = "; is it transposed?" if len(rows) == self.recipe.feature_dim else ""
            raise ValueError(f"it has {rows.shape[1]} channels, and the others {self.recipe.feature_dim}{hint}")
        duration = len(rows) / rate if rate else self.source.durations[video]
        if duration / len(rows) > MAX_ROW_SECONDS:
            raise ValueError(f"each row would last {duration / len(rows):.3g} s; the limit is {MAX_ROW_SECONDS}")
        content = hashlib.sha256(np.ascontiguousarray(rows).data)
        content.update(repr(float(duration)).encode())
        return Features(content.hexdigest(), TimedRows.regular(rows, duration / len(rows)), duration)

    def _without_padding(self, rows: np.ndarray, duration_seconds: float | None) -> np.ndarray:
        """DiDeMo's features have six rows even where the video has five chunks."""
        chunk = self.source.dataset.chunk_seconds
        if chunk and duration_seconds and len(rows) * chunk == self.source.dataset.first_seconds:
            return rows[: max(round(duration_seconds / chunk), 1)]
        return rows
