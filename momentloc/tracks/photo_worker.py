"""Embeds photos in batches, by the network that embeds a video's frames. Each photo gets one row."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from momentloc import files
from momentloc.batches import batches
from momentloc.encoders.clip_batches import Embeds
from momentloc.encoders.image_text_preprocessing import RESAMPLING
from momentloc.errors import first_line
from momentloc.kinds import PHOTO, PHOTO_SECONDS
from momentloc.media import photos
from momentloc.moments import TimedRows
from momentloc.recipes import Extracted, Preprocessing
from momentloc.store.shards import Features
from momentloc.tracks.base import Embedded, Todo, Unusable

# A JPEG is decoded at no less than this many times the network's side, so that our filter does the last of the scaling.
DRAFT_FACTOR = 2


@dataclass(frozen=True)
class _Decoded:
    video: str
    pixels: np.ndarray  # [side, side, 3]
    content: str
    taken: float | None


def embed(todos: Sequence[Todo], network: Embeds, recipe: Extracted, threads: int) -> Iterator[Embedded | Unusable]:
    """Threads decode the next photos while the network runs."""
    with ThreadPoolExecutor(threads) as decoders:
        results = decoders.map(partial(_decode, recipe.preprocessing), todos)
        for batch in batches(results, lambda result: isinstance(result, _Decoded), network.batch):
            yield from (result for result in batch if isinstance(result, Unusable))
            if decoded := [result for result in batch if isinstance(result, _Decoded)]:
                clips = np.stack([photo.pixels for photo in decoded])[:, None]  # [B, 1, side, side, 3]
                rows = np.array(network(clips))  # [B, feature_dim]
                for photo, row in zip(decoded, rows, strict=True):
                    yield _with_row(photo, row, recipe.step_seconds, network.precision)


def _decode(preprocessing: Preprocessing, todo: Todo) -> _Decoded | Unusable:
    """An image-text model sees the whole picture, squashed to a square."""
    side = preprocessing.crop
    try:
        upright = photos.read(todo.path, DRAFT_FACTOR * side)
        square = upright.resize((side, side), RESAMPLING[preprocessing.interpolation])
        return _Decoded(todo.name.id, np.asarray(square), files.sha256(todo.path), photos.taken(todo.path))
    except photos.PhotoError as error:
        return Unusable(todo.name.id, error.reason)
    except Exception as error:  # whatever one file provokes must cost only that file
        return Unusable(todo.name.id, first_line(error))


def _with_row(photo: _Decoded, row: np.ndarray, step_seconds: float, precision: str) -> Embedded | Unusable:
    if not np.isfinite(row).all():
        return Unusable(photo.video, "its features are not finite; try --precision fp32")
    rows = TimedRows.regular(row[None], step_seconds)
    features = Features(photo.content, rows, PHOTO_SECONDS, precision, recorded=photo.taken, mark=PHOTO)
    return Embedded(photo.video, features)
