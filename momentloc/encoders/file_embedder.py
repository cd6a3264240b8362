"""One file's features, by the same code as `extract`, without a cluster and with a cache."""

import io
import logging
import os
import zipfile
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from momentloc import files
from momentloc.encoders import picture_recipes
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.feature_extractor import Embeds, WorkConfig, build_extractor
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media.container import VideoError
from momentloc.moments import TimedRows
from momentloc.progress import Progress, abridged

log = logging.getLogger(__name__)
CACHE_VERSION = 2  # raise it when decoding comes to give other pixels


class FileEmbedder:
    def __init__(self, embedder: Embedder, device: str, precision: str) -> None:
        self.embedder, self.recipe = embedder, embedder.pictures
        self.hardware, self.precision = picture_recipes.choose_hardware(
            embedder, device, precision, self.recipe.skip_alike
        )

    def check_video(self, path: Path) -> None:
        require(os.path.isfile(path), f"No such video: {str(path)[:200]}. Check the path.")

    def video(self, path: Path) -> tuple[TimedRows, float]:
        """Its rows, and its duration in seconds."""
        self.check_video(path)
        key = [CACHE_VERSION, self.recipe.to_json(), self.precision, str(path.resolve()), files.stamp(path)]
        cached = files.cache_folder() / "features" / f"{files.fingerprint(key)}.npz"
        arrays = _read_cached(cached) or self._extract(path, cached)
        if lost := arrays["lost"].tolist():
            log.warning(
                "%s is damaged; lost %s", path, abridged([f"{start:.1f} to {end:.1f} s" for start, end in lost])
            )
        return TimedRows.regular(arrays["rows"], self.recipe.step_seconds).without(lost), float(arrays["duration"])

    def picture(self, path: Path) -> np.ndarray:
        """`[1, feature_dim]`."""
        side = self.recipe.preprocessing.crop
        try:
            with Image.open(path) as image:
                upright = ImageOps.exif_transpose(image).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise MomentlocError(
                f"Cannot read the picture {path}: {first_line(error)}. Give a JPEG or a PNG."
            ) from error
        return self._network(np.array(upright)[None, None])

    def _extract(self, path: Path, cached: Path) -> dict[str, np.ndarray]:
        log.info("Extracting %s with %s; the features are kept for the next sentence", path, self.recipe.backbone)
        work = WorkConfig(salvage=True)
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
        found = outcome.findings
        arrays = {
            "rows": outcome.rows,
            "duration": np.array(found.duration_seconds),
            "lost": np.array(found.lost_seconds),
        }
        np.savez(image := io.BytesIO(), allow_pickle=False, **arrays)
        with suppress(MomentlocError):  # a cache that cannot be written costs time, not the answer
            files.write_bytes(cached, image.getbuffer())
        return arrays

    @cached_property
    def _network(self) -> Embeds:
        return picture_recipes.load_network(self.embedder, self.hardware, self.precision)


def _read_cached(path: Path) -> dict[str, np.ndarray] | None:
    """None if it is absent or damaged."""
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        saved = np.load(file)
        return {name: saved[name] for name in ("rows", "duration", "lost")}
    return None
