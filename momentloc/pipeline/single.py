"""One video's features, by the same code as `extract`, without a cluster and with a cache."""

import io
import logging
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.errors import MomentlocError, require
from momentloc.extractors.features import FeatureExtractor
from momentloc.extractors.video.container import VideoError
from momentloc.hardware import Hardware
from momentloc.pipeline.video_recipe import WorkConfig, build_extractor
from momentloc.store.manifest import BACKBONE
from momentloc.store.recipe import VIDEO_FIELDS
from momentloc.training.run import Run

log = logging.getLogger(__name__)


class CachedExtractor:
    def __init__(self, run: Run, hardware: Hardware) -> None:
        self.run, self.hardware = run, hardware

    def features(self, path: Path) -> tuple[np.ndarray, float]:
        """`[clips, feature_dim]` and the duration in seconds."""
        self.run.require_backbone()
        require(path.is_file(), f"No such video: {path}. Check the path.")
        recipe = [getattr(self.run.recipe, name) for name in VIDEO_FIELDS]
        key = files.fingerprint([recipe, self.hardware.precision, str(path.resolve()), files.stamp(path)])
        cached = files.cache_folder() / "features" / f"{key}.npz"
        if cached.exists():
            with np.load(cached) as saved:
                return saved["rows"], float(saved["duration_seconds"])
        log.info("Extracting %s with %s; the features are kept for the next sentence", path, self.run.recipe.backbone)
        with closing(self._extractor) as extractor:
            [result] = extractor.run([(path.name, path)])
        if result.rows is None:
            raise VideoError(path, result.error)
        image = io.BytesIO()
        np.savez(image, rows=result.rows, duration_seconds=result.findings.duration_seconds)
        with suppress(MomentlocError):  # a cache that cannot be written costs time, not the answer
            files.write_bytes(cached, image.getbuffer())
        return result.rows, result.findings.duration_seconds

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return build_extractor(self.run.recipe, self.run.path / BACKBONE, self.hardware, WorkConfig())
