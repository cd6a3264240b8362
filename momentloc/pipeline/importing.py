"""Copy features that a user already holds into a store."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from itertools import islice

import numpy as np

from momentloc.datasets import Dataset
from momentloc.errors import require
from momentloc.moments import TimedRows
from momentloc.progress import Progress
from momentloc.recipes import Imported
from momentloc.store.foreign import Foreign
from momentloc.store.records import Failure, Folder, Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer

SHARD_BYTES = 128 << 20
SAMPLED_ARRAYS = 15
MAX_ROW_SECONDS = 600


def plan(source: str, arrays: Mapping[str, Foreign], durations: Mapping[str, float], rate: float | None) -> Imported:
    unknown = [video for video in arrays if video not in durations]
    require(
        rate or not unknown,
        f"The annotations give no duration for '{unknown and unknown[0]}'. Give --rate ROWS_PER_SECOND.",
    )
    reasons: list[str] = []
    shapes = list(islice(filter(None, (_shape(array, reasons) for array in arrays.values())), SAMPLED_ARRAYS))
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
    def __init__(self, dataset: Dataset, recipe: Imported, durations: Mapping[str, float]) -> None:
        self.dataset, self.recipe, self.durations = dataset, recipe, durations

    def run(self, arrays: Mapping[str, Foreign], writer: Writer, folder: Folder) -> None:
        before, embedded = writer.names(), writer.embedded()
        ready: dict[Name, Features] = {}
        held_bytes = 0
        writer.catalogue.delete(Failure, "")  # each is tried again
        with Progress("Importing", len(arrays)) as progress:
            for video, array in arrays.items():
                progress.advance()
                # A corrected annotation changes the time that each row stands for.
                stamp = array.stamp if self.recipe.rows_per_second else f"{array.stamp}:{self.durations[video]}"
                if (old := before.get(video)) and old.present and old.stamp == stamp and old.content in embedded:
                    continue
                try:
                    features = self._read(video, array)
                except ValueError as error:
                    writer.add_failure(Failure(video, folder.id, str(error)))
                    continue
                ready[Name(video, features.content, video, folder.id, "", stamp)] = features
                held_bytes += features.rows.vectors.nbytes
                if held_bytes > SHARD_BYTES:
                    writer.add_shard(write_shard(writer.path, list(ready.values())), ready)
                    ready, held_bytes = {}, 0
        if ready:
            writer.add_shard(write_shard(writer.path, list(ready.values())), ready)

    def _read(self, video: str, array: Foreign) -> Features:
        rows, rate = self._without_padding(array.rows(), self.durations.get(video)), self.recipe.rows_per_second
        if rows.shape[1] != self.recipe.feature_dim:
            hint = "; is it transposed?" if len(rows) == self.recipe.feature_dim else ""
            raise ValueError(f"it has {rows.shape[1]} channels, and the others {self.recipe.feature_dim}{hint}")
        duration = len(rows) / rate if rate else self.durations[video]
        if duration / len(rows) > MAX_ROW_SECONDS:
            raise ValueError(f"each row would last {duration / len(rows):.3g} s; the limit is {MAX_ROW_SECONDS}")
        content = hashlib.sha256(np.ascontiguousarray(rows).data)
        content.update(repr(float(duration)).encode())
        return Features(content.hexdigest(), TimedRows.regular(rows, duration / len(rows)), duration)

    def _without_padding(self, rows: np.ndarray, duration_seconds: float | None) -> np.ndarray:
        """DiDeMo's features have six rows even where the video has five chunks."""
        chunk = self.dataset.chunk_seconds
        if chunk and duration_seconds and len(rows) * chunk == self.dataset.first_seconds:
            return rows[: max(round(duration_seconds / chunk), 1)]
        return rows
