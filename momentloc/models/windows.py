"""What MCN, CTRL and ROLE share: sliding windows as candidates, and the choice of windows to train on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from momentloc import moments, settings
from momentloc.errors import require
from momentloc.models.base import Inputs, Model
from momentloc.models.calibration import Standardise
from momentloc.models.pooling import running_sums
from momentloc.models.scorer import Example, Video

TACOS_FPS = 29.4
POSITIVE_IOU = 0.5  # a positive window has more than this IoU with the labelled moment
POSITIVE_OUTSIDE_SHARE = 0.15  # and less than this share of it lies outside that moment
OWN_NEGATIVE_IOU = 0.3  # a negative window of the same video has less than this IoU with every labelled moment
LEAST_CHUNK_SHARE = 0.02  # a last chunk that is shorter than this share of a chunk is only a rounding error

WINDOW_PRESETS: dict[str, dict[str, Any]] = {
    "activitynet": {"window_seconds": (8, 16, 32, 64, 128)},
    "tacos": {"window_seconds": tuple(frames / TACOS_FPS for frames in (64, 128, 256, 512))},
    "didemo": {"chunk_seconds": 5.0, "nms": 1.0},
    "qvhighlights": {"window_seconds": (4, 8, 16, 32, 64, 128)},
}


@dataclass(frozen=True)
class WindowConfig:
    window_seconds: tuple[float, ...] = (64 / 24, 128 / 24, 256 / 24, 512 / 24)  # 64 to 512 frames at 24 fps
    window_overlap: float = 0.8
    chunk_seconds: float = 0  # if set, the candidates are all runs of such chunks instead of windows
    own_negatives: int = 8  # how many negative windows a query takes from its own video
    nms: float = 0.5

    def __post_init__(self) -> None:
        settings.require_positive(self, "nms")
        settings.require_positive(self, "chunk_seconds", "own_negatives", or_zero=True)
        settings.require_share(self, "window_overlap")
        require(min(self.window_seconds, default=0) > 0, "Setting window_seconds needs lengths above 0.")


@dataclass(frozen=True)
class WindowSample:
    """The windows on which one query trains in one step."""

    spans: np.ndarray  # [1 + own_negatives, 2] seconds: the positive window, and then the negatives
    truth: np.ndarray  # [2] seconds: the labelled moment that the positive was chosen for
    has_negatives: bool  # if false, the negatives only fill their places, and the loss must ignore them


class WindowModel(Model):
    """A model whose candidates are sliding windows of a few lengths."""

    presets: ClassVar = WINDOW_PRESETS
    negative_iou: ClassVar = OWN_NEGATIVE_IOU
    config: WindowConfig

    def __init__(self, config: WindowConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.standardise = Standardise(feature_dim)

    def calibrate(self, examples: Sequence[Example]) -> None:
        self.standardise.calibrate(examples)

    def prepare_inputs(self, video: Video) -> Inputs:
        return {"sums": running_sums(video.read())}

    def candidates(self, duration_seconds: float) -> np.ndarray:
        chunk_seconds = self.config.chunk_seconds
        if chunk_seconds:
            chunk_count = math.ceil(duration_seconds / chunk_seconds - LEAST_CHUNK_SHARE)
            return moments.chunk_runs(max(chunk_count, 1), chunk_seconds)

        overlap = self.config.window_overlap
        windows = [moments.sliding_windows(duration_seconds, length, overlap) for length in self.config.window_seconds]
        return np.unique(np.concatenate(windows), axis=0)

    def _sample_windows(self, example: Example, rng: np.random.Generator) -> WindowSample:
        """Draw one of the example's moments, a positive window for it, and negative windows of the same video."""
        windows = self.candidates(example.video.duration_seconds)  # [C, 2]
        truth = example.moments[rng.integers(len(example.moments))]

        iou = moments.iou(windows, truth)
        seconds_inside = np.diff(np.clip(windows, *truth))[:, 0]
        share_outside = 1 - seconds_inside / np.diff(windows)[:, 0]
        positives = np.flatnonzero((iou > POSITIVE_IOU) & (share_outside < POSITIVE_OUTSIDE_SHARE))
        chosen_positive = rng.choice(positives) if len(positives) else iou.argmax()

        negatives = np.flatnonzero(moments.best_iou(windows, example.moments) < self.negative_iou)
        has_negatives = len(negatives) > 0
        chosen_negatives = rng.choice(negatives if has_negatives else [0], self.config.own_negatives)
        return WindowSample(windows[[chosen_positive, *chosen_negatives]], truth, has_negatives)
