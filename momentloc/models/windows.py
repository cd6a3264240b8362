"""What MCN, CTRL and ROLE share: sliding windows as candidates and, for the last two, context, offsets and losses."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from momentloc import moments, settings
from momentloc.errors import require
from momentloc.models import base
from momentloc.models.base import Inputs, Model
from momentloc.models.scorer import Encoded, Example, Video

TACOS_FPS = 29.4
POSITIVE_IOU = 0.5
POSITIVE_OUTSIDE_SHARE = 0.15
OWN_NEGATIVE_IOU = 0.3
MIN_MOMENT_SECONDS = 0.01

WINDOWS: dict[str, dict[str, Any]] = {
    "activitynet": {"window_seconds": (8, 16, 32, 64, 128)},
    "tacos": {"window_seconds": tuple(frames / TACOS_FPS for frames in (64, 128, 256, 512))},
    "didemo": {"chunk_seconds": 5.0, "nms": 1.0},
    "qvhighlights": {"window_seconds": (4, 8, 16, 32, 64, 128)},
}
CONTEXTS: dict[str, dict[str, Any]] = {
    "activitynet": {"context_seconds": 16, "location_weight": 0.04},
    "tacos": {"context_seconds": 128 / TACOS_FPS, "location_weight": 0.01 * TACOS_FPS},
    "didemo": {"context_seconds": 5, "location_weight": 0},
    "qvhighlights": {"context_seconds": 8, "location_weight": 0.04},
}


@dataclass(frozen=True)
class WindowConfig:
    window_seconds: tuple[float, ...] = (64 / 24, 128 / 24, 256 / 24, 512 / 24)
    window_overlap: float = 0.8
    chunk_seconds: float = 0  # if set, the candidates are all runs of such chunks instead of windows
    own_negatives: int = 8  # windows of the query's own video
    nms: float = 0.5

    def __post_init__(self) -> None:
        settings.require_positive(self, "nms")
        settings.require_positive(self, "chunk_seconds", "own_negatives", or_zero=True)
        settings.require_share(self, "window_overlap")
        require(min(self.window_seconds, default=0) > 0, "Setting window_seconds needs lengths above 0.")


@dataclass(frozen=True)
class ContextConfig(WindowConfig):
    context_seconds: float = 128 / 24
    location_weight: float = 0.24  # per second: the authors' 0.01 per frame, at 24 fps

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "context_seconds", "location_weight", or_zero=True)


class WindowModel(Model):
    presets: ClassVar = WINDOWS
    negative_iou: ClassVar = OWN_NEGATIVE_IOU
    config: WindowConfig

    def __init__(self, config: WindowConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.standardise = base.Standardise(feature_dim)

    def calibrate(self, examples: Sequence[Example]) -> None:
        self.standardise.calibrate(examples)

    def candidates(self, duration_seconds: float) -> np.ndarray:
        if chunk := self.config.chunk_seconds:
            # A last chunk of a few frames is a rounding error, not a chunk.
            return moments.chunk_runs(max(math.ceil(duration_seconds / chunk - 0.02), 1), chunk)
        overlap = self.config.window_overlap
        windows = [moments.sliding_windows(duration_seconds, length, overlap) for length in self.config.window_seconds]
        return np.unique(np.concatenate(windows), axis=0)

    def _sample(self, example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One positive window and then the negatives; the positive's truth; whether negatives exist."""
        windows = self.candidates(example.video.duration_seconds)
        truth = example.moments[rng.integers(len(example.moments))]
        iou = moments.iou(windows, truth)
        inside = np.diff(np.clip(windows, *truth))[:, 0] / np.diff(windows)[:, 0]
        positive = np.flatnonzero((iou > POSITIVE_IOU) & (1 - inside < POSITIVE_OUTSIDE_SHARE))
        negative = np.flatnonzero(moments.best_iou(windows, example.moments) < self.negative_iou)
        chosen = rng.choice(positive) if len(positive) else iou.argmax()
        others = rng.choice(negative if len(negative) else [0], self.config.own_negatives)
        return windows[[chosen, *others]], truth, np.array(len(negative) > 0)


class AligningModel(WindowModel):
    """Scores a window with its context, and moves its ends. Equations are numbered as in ROLE's paper."""

    presets: ClassVar = {dataset: WINDOWS[dataset] | CONTEXTS[dataset] for dataset in WINDOWS}
    config: ContextConfig

    @abstractmethod
    def project_windows(self, features: Tensor) -> Inputs:
        """`[..., 3, D]` features of before, during and after to all that a query needs of them."""

    @abstractmethod
    def read_query(self, inputs: Inputs) -> Inputs:
        """`final` has one vector for each sentence; any other tensor has an entry for each word."""

    @abstractmethod
    def forward(self, query: Inputs, windows: Inputs) -> Tensor:
        """`[B, C, 3]`: score, start offset and end offset, for `[B or 1, C, ...]` windows."""

    def loss(self, inputs: Inputs) -> Tensor:
        query = self.read_query(inputs)
        shared = self(query, self.project_windows(inputs["positives"][None]))  # [part, B, 3]
        own = shared[torch.arange(len(shared)), inputs["position"]]
        batch = shared.shape[1]
        alignment = (1 + 1 / batch) * functional.softplus(-own[:, 0])  # Equation 6
        alignment = alignment + (functional.softplus(shared[..., 0]) * inputs["misaligned"]).sum(1) / batch
        if self.config.own_negatives:
            scores = self(query, self.project_windows(inputs["negatives"]))[..., 0]
            alignment = alignment + functional.softplus(scores).mean(1) * inputs["has_negatives"]
        location = (own[:, 1:] - inputs["offsets"]).abs().sum(1)  # Equation 7
        return (alignment + self.config.location_weight * location).mean()  # Equation 8

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        spans, truths, has_negatives = (np.stack(x) for x in zip(*(self._sample(e, rng) for e in batch), strict=True))
        features = torch.stack([self._features(e.video, s) for e, s in zip(batch, spans, strict=True)])
        videos = np.array([example.video.id for example in batch])
        # Another query's window is no negative if it shows this query's moment too.
        misaligned = [
            (videos != e.video.id) | (moments.best_iou(spans[:, 0], e.moments) < OWN_NEGATIVE_IOU) for e in batch
        ]
        return (
            base.pad_words([example.words for example in batch[part]])
            | {
                "positives": features[:, 0],  # [B, 3, D]
                "negatives": features[part, 1:],  # [part, own_negatives, 3, D]
                "has_negatives": torch.from_numpy(has_negatives[part]),
                "misaligned": torch.from_numpy(np.array(misaligned) & ~np.eye(len(batch), dtype=bool))[part],
                "position": torch.arange(len(batch))[part],
                "offsets": torch.from_numpy(truths - spans[:, 0]).float()[part],
            }
        )

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            spans = self.candidates(video.duration_seconds)
            windows = self.project_windows(self._features(video, spans).to(self.device))
            encoded.append(Encoded(video.duration_seconds, windows | {"spans": torch.from_numpy(spans)}))
        return encoded

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        queries = self.read_query(base.to_device(base.pad_words(words), self.device))
        spans, scores = [], []
        for index, video in enumerate(videos):
            count = len(words[index])
            query = {name: x[index, None] if name == "final" else x[index, None, :count] for name, x in queries.items()}
            windows = {name: tensor[None] for name, tensor in video.tensors.items() if name != "spans"}
            output = self(query, windows)[0].cpu()
            spans.append(self._shift(video, output[:, 1:]))
            scores.append(output[:, 0].sigmoid())
        return pad_sequence(spans, True), pad_sequence(scores, True, -math.inf)

    def _shift(self, video: Encoded, offsets: Tensor) -> Tensor:
        spans = video.tensors["spans"]
        if not self.config.location_weight:  # the offsets were never trained
            return spans
        moved = (spans + offsets).clamp(0, video.duration_seconds)
        return torch.where(moved[:, 1:] - moved[:, :1] > MIN_MOMENT_SECONDS, moved, spans)

    def _features(self, video: Video, spans: np.ndarray) -> Tensor:
        start, end, context = spans[:, 0], spans[:, 1], self.config.context_seconds
        thirds = np.stack([start - context, start, start, end, end, end + context], 1).reshape(-1, 2)
        return base.span_means(video.read(), video.duration_seconds, thirds).view(len(spans), 3, -1)
