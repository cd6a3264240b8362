"""Copy features that a user already holds into a store."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from momentloc.datasets import Dataset, didemo
from momentloc.errors import MomentlocError, require
from momentloc.progress import Progress
from momentloc.store.foreign import Foreign
from momentloc.store.recipe import Recipe
from momentloc.store.shards import VideoRows, write_shard
from momentloc.store.writer import Writer

SHARD_BYTES = 128 << 20


def plan(source: Path, arrays: Mapping[str, Foreign], durations: Mapping[str, float], rate: float) -> Recipe:
    unknown = [video for video in arrays if video not in durations]
    require(
        rate or not unknown,
        f"The annotations give no duration for '{unknown and unknown[0]}'. Give --rate ROWS_PER_SECOND.",
    )
    for array in arrays.values():
        try:
            return Recipe("imported", source.resolve().name, array.rows().shape[1], rows_per_second=rate)
        except ValueError as error:
            reason = error
    raise MomentlocError(f"No features in {source} can be read: {reason}. Check --features.")


def run(dataset: Dataset, arrays: Mapping[str, Foreign], durations: Mapping[str, float], writer: Writer) -> None:
    recipe = writer.manifest.recipe
    ready: list[VideoRows] = []
    held_bytes = 0
    with Progress("Importing", len(arrays)) as progress:
        for video, array in arrays.items():
            progress.advance()
            # A corrected annotation changes the time that each row stands for.
            stamp = array.stamp if recipe.rows_per_second else f"{array.stamp}:{durations[video]}"
            if writer.is_current(video, stamp):
                continue
            try:
                rows = _without_padding(array.rows(), dataset, durations.get(video))
                if rows.shape[1] != recipe.feature_dim:
                    raise ValueError(f"it has {rows.shape[1]} channels, and the others {recipe.feature_dim}")
            except ValueError as error:
                writer.add_failure(video, str(error))
                continue
            duration = len(rows) / recipe.rows_per_second if recipe.rows_per_second else durations[video]
            ready.append(VideoRows(video, rows, duration, "", stamp))
            held_bytes += rows.nbytes
            if held_bytes > SHARD_BYTES:
                writer.add_shard(write_shard(writer.path, ready))
                ready, held_bytes = [], 0
    if ready:
        writer.add_shard(write_shard(writer.path, ready))


def _without_padding(rows: np.ndarray, dataset: Dataset, duration_seconds: float | None) -> np.ndarray:
    """DiDeMo's features have six rows even where the video has five chunks."""
    if dataset is didemo.DATASET and duration_seconds and len(rows) == didemo.CHUNKS:
        return rows[: round(duration_seconds / didemo.CHUNK_SECONDS)]
    return rows
