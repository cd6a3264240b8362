"""Embeds a single video or picture by the same code as `extract`, but without a cluster and with a cache."""

import io
import logging
import os
import zipfile
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from momentloc import files
from momentloc.encoders import picture_recipes
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.feature_extractor import FEWEST_DECODERS, Embeds, WorkConfig, build_extractor
from momentloc.encoders.image_text_preprocessing import RESAMPLING
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media import photos
from momentloc.media.container import VideoError
from momentloc.moments import TimedRows
from momentloc.progress import Progress, abridged

log = logging.getLogger(__name__)

CACHE_VERSION = 2  # It is part of each cache key, so raise it when a change makes decoding give other pixels.


class FileEmbedder:
    """Embeds files that are in no store. The network is loaded only when a file is not in the cache."""

    def __init__(self, embedder: Embedder, device: str, precision: str) -> None:
        self.embedder = embedder
        self.recipe = embedder.pictures
        self.hardware, self.precision = picture_recipes.choose_hardware(
            embedder, device, precision, for_library=self.recipe.skip_alike
        )

    def check_video(self, path: Path) -> None:
        require(os.path.isfile(path), f"No such video: {str(path)[:200]}. Check the path.")

    def video(self, path: Path) -> tuple[TimedRows, float]:
        """A video's rows, and its duration in seconds. Damaged spans have no rows, and bring a warning."""
        self.check_video(path)
        key = [CACHE_VERSION, self.recipe.to_json(), self.precision, str(path.resolve()), files.stamp(path)]
        cache_path = files.cache_folder() / "features" / f"{files.fingerprint(key)}.npz"
        arrays = _read_cached(cache_path)
        if arrays is None:
            arrays = self._extract(path)
            _write_cached(cache_path, arrays)
        lost_seconds = arrays["lost"].tolist()
        if lost_seconds:
            spans = [f"{start:.1f} to {end:.1f} s" for start, end in lost_seconds]
            log.warning("%s is damaged; lost %s", path, abridged(spans))
        rows = TimedRows.regular(arrays["rows"], self.recipe.step_seconds)
        return rows.without(lost_seconds), float(arrays["duration"])

    def picture(self, path: Path) -> np.ndarray:
        """A picture's row, as `[1, feature_dim]`."""
        side = self.recipe.preprocessing.crop
        resample = RESAMPLING[self.recipe.preprocessing.interpolation]
        try:
            with Image.open(path) as image:
                square = photos.as_seen(image).resize((side, side), resample)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise MomentlocError(
                f"Cannot read the picture {path}: {first_line(error)}. Give a JPEG or a PNG."
            ) from error
        clips = np.array(square)[None, None]  # [1, 1, side, side, 3]
        return self._network(clips)

    def _extract(self, path: Path) -> dict[str, np.ndarray]:
        log.info("Extracting %s with %s; the features are kept for the next sentence", path, self.recipe.backbone)
        work = WorkConfig(decoders=FEWEST_DECODERS, salvage=True)
        with (
            closing(build_extractor(self._network, self.recipe, work)) as extractor,
            Progress("Video", 1) as progress,
        ):

            def report() -> None:
                share = sum(extractor.shares_done().values())
                progress.advance(0, f"{share:.0%}", share)

            [outcome] = extractor.run([(path.name, path)], report)
        if outcome.rows is None:
            raise VideoError(path, outcome.error)
        return {
            "rows": outcome.rows,
            "duration": np.array(outcome.findings.duration_seconds),
            "lost": np.array(outcome.findings.lost_seconds),
        }

    @cached_property
    def _network(self) -> Embeds:
        return picture_recipes.load_network(self.embedder, self.hardware, self.precision)


def _read_cached(path: Path) -> dict[str, np.ndarray] | None:
    """A video's cached arrays, or None if their file is absent or damaged."""
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        saved = np.load(file)
        return {name: saved[name] for name in ("rows", "duration", "lost")}
    return None


def _write_cached(path: Path, arrays: dict[str, np.ndarray]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    with suppress(MomentlocError):  # A cache that cannot be written only costs time.
        files.write_bytes(path, buffer.getbuffer())
