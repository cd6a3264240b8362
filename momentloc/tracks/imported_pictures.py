"""The picture track, copied from features that the user already holds."""

import hashlib
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from momentloc.datasets import Dataset
from momentloc.errors import require
from momentloc.moments import TimedRows
from momentloc.recipes import Imported
from momentloc.store.facts import Json
from momentloc.store.foreign import Foreign
from momentloc.store.reader import Store
from momentloc.store.records import Name
from momentloc.store.shards import Features
from momentloc.store.writer import Writer
from momentloc.tracks.base import Embedded, Todo, Unusable, Workplace
from momentloc.tracks.pictures import PictureTrack

SAMPLED_ARRAYS = 15
MAX_ROW_SECONDS = 600


def plan(source_name: str, arrays: Iterable[Foreign], rows_per_second: float | None) -> Imported:
    """The recipe, with the width that most of the first few readable arrays have."""
    shapes: list[tuple[int, ...]] = []
    first_reason = ""
    for array in arrays:
        try:
            shapes.append(array.rows().shape)
        except ValueError as error:
            first_reason = first_reason or str(error)
        if len(shapes) == SAMPLED_ARRAYS:
            break
    require(shapes, f"No features in {source_name} can be read: {first_reason}. Check --features.")
    # One odd array must not decide the width. A transposed one still has it as its other side, which breaks a tie.
    widths = Counter(width for _, width in shapes)
    sides = Counter(side for shape in shapes for side in set(shape))
    feature_dim = max(widths, key=lambda width: (widths[width], sides[width]))
    return Imported(source_name, feature_dim, rows_per_second)


@dataclass
class ImportedPictures(PictureTrack):
    imported: Imported
    dataset: Dataset
    arrays: Mapping[str, Foreign]  # by video id
    durations_seconds: Mapping[str, float]  # as annotated
    model_folder: Path | None = None  # of an image-text model that is not from the hub

    activity = "Importing"
    videos_per_task = sys.maxsize  # only its size ends a shard
    shard_seconds = math.inf
    shard_bytes = 128 << 20

    def recipe(self) -> Json:
        return self.imported.to_json()

    def before_embedding(self, writer: Writer) -> None:
        """The text model may be named, or corrected, after the rows were imported."""
        writer.follow_track(self.name, self.recipe())
        writer.set_facts(model_folder=str(self.model_folder) if self.model_folder else None)

    def pending(self, videos: Sequence[Name], store: Store) -> list[Todo]:
        return [replace(todo, needs_worker=False) for todo in super().pending(videos, store)]

    def embed(self, todos: Iterator[Todo], workplace: Workplace) -> Iterator[Embedded | Unusable]:
        for todo in todos:
            video = todo.name.id
            try:
                features = self._read(video)
            except ValueError as error:
                yield Unusable(video, str(error))
            else:
                yield Embedded(video, features)

    def _read(self, video: str) -> Features:
        """Raises ValueError with the reason if the array cannot be used."""
        rows = self._without_padding(self.arrays[video].rows(), self.durations_seconds.get(video))
        feature_dim = self.imported.feature_dim
        if rows.shape[1] != feature_dim:
            hint = "; is it transposed?" if len(rows) == feature_dim else ""
            raise ValueError(f"it has {rows.shape[1]} channels, and the others {feature_dim}{hint}")

        rate = self.imported.rows_per_second
        duration_seconds = len(rows) / rate if rate else self.durations_seconds[video]
        row_seconds = duration_seconds / len(rows)
        if row_seconds > MAX_ROW_SECONDS:
            raise ValueError(f"each row would last {row_seconds:.3g} s; the limit is {MAX_ROW_SECONDS}")

        content = hashlib.sha256(np.ascontiguousarray(rows).data)
        content.update(repr(float(duration_seconds)).encode())
        return Features(content.hexdigest(), TimedRows.regular(rows, row_seconds), duration_seconds)

    def _without_padding(self, rows: np.ndarray, duration_seconds: float | None) -> np.ndarray:
        """DiDeMo's features have six rows even where the video has five chunks."""
        chunk_seconds = self.dataset.chunk_seconds
        if chunk_seconds and duration_seconds and len(rows) * chunk_seconds == self.dataset.first_seconds:
            return rows[: max(round(duration_seconds / chunk_seconds), 1)]
        return rows
