"""MCN (Hendricks et al., 2017): the nearest window to the sentence, in a shared space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from momentloc import settings
from momentloc.models import base
from momentloc.models.base import Inputs
from momentloc.models.scorer import Encoded, Example, Video
from momentloc.models.windows import POSITIVE_IOU, WindowConfig, WindowModel


@dataclass(frozen=True)
class McnConfig(WindowConfig):
    hidden: int = 1000  # of the LSTM
    mlp_size: int = 500
    embedding_size: int = 100
    margin: float = 0.1
    other_videos_weight: float = 0.5  # the rest of the loss is against windows of the query's own video

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "hidden", "mlp_size", "embedding_size", "margin", "own_negatives")
        settings.require_share(self, "other_videos_weight")


class Mcn(WindowModel):
    Config = McnConfig
    training_defaults: ClassVar = {"lr": 1e-3, "batch": 50, "epochs": 12, "average": 0.98}
    negative_iou: ClassVar = POSITIVE_IOU  # it moves no ends, so it must learn to rank near misses lower
    config: McnConfig

    def __init__(self, config: McnConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.visual_layer = nn.Linear(2 * feature_dim + 2, config.mlp_size)
        self.visual_output = nn.Linear(config.mlp_size, config.embedding_size)
        self.lstm = nn.LSTM(word_dim, config.hidden, batch_first=True)
        self.query_output = nn.Linear(config.hidden, config.embedding_size)

    def describe(self, video: Video, spans: np.ndarray) -> Inputs:
        """`[C, 2, D]` means of each window and of the whole video, and `[C, 2]` ends as shares of the video."""
        rows, duration = video.read(), video.duration_seconds
        local = base.span_means(rows, duration, spans)
        means = torch.stack([local, rows.mean(0).expand_as(local)], 1)
        return {"means": means, "ends": torch.from_numpy(spans / duration).float()}

    def embed_windows(self, means: Tensor, ends: Tensor) -> Tensor:
        features = functional.normalize(self.standardise(means), dim=-1).flatten(-2)
        return self.visual_output(self.visual_layer(torch.cat([features, ends], -1)).relu()).float()

    def embed_query(self, inputs: Inputs) -> Tensor:
        counts = inputs["word_counts"]
        states = base.run_recurrent(self.lstm, inputs["words"], counts)
        return self.query_output(states[torch.arange(len(states)), counts - 1]).float()

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        """A query's windows: its positive, the same share of the next query's video, and its own negatives."""
        samples, described = [self._sample(example, rng) for example in batch], []
        others = [batch[(index + 1) % len(batch)].video for index in range(len(batch))]
        for example, other, (spans, _, _) in zip(batch[part], others[part], samples[part], strict=True):
            own = self.describe(example.video, spans)
            foreign = self.describe(other, spans[:1] * other.duration_seconds / example.video.duration_seconds)
            described.append({name: torch.cat([own[name][:1], foreign[name], own[name][1:]]) for name in own})
        return base.pad_words([example.words for example in batch[part]]) | {
            "means": torch.stack([each["means"] for each in described]),  # [part, 2 + own_negatives, 2, D]
            "ends": torch.stack([each["ends"] for each in described]),
            "has_negatives": torch.tensor([bool(sample[2]) for sample in samples[part]]),
            "has_other": torch.tensor([e.video.id != v.id for e, v in zip(batch[part], others[part], strict=True)]),
        }

    def loss(self, inputs: Inputs) -> Tensor:
        windows, weight = self.embed_windows(inputs["means"], inputs["ends"]), self.config.other_videos_weight
        distances = (windows - self.embed_query(inputs)[:, None]).square().sum(2)
        excess = (distances[:, :1] - distances[:, 1:] + self.config.margin).relu()
        other, own = excess[:, 0] * inputs["has_other"], excess[:, 1:].mean(1) * inputs["has_negatives"]
        return (weight * other + (1 - weight) * own).mean()

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            spans = self.candidates(video.duration_seconds)
            windows = self.embed_windows(**base.to_device(self.describe(video, spans), self.device))
            encoded.append(Encoded(video.duration_seconds, {"windows": windows, "spans": torch.from_numpy(spans)}))
        return encoded

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """1 / (1 + the squared distance), so that the nearest scores highest."""
        queries = self.embed_query(base.to_device(base.pad_words(words), self.device))
        distances = [(v.tensors["windows"] - query).square().sum(1) for v, query in zip(videos, queries, strict=True)]
        spans = pad_sequence([video.tensors["spans"] for video in videos], True)
        return spans, pad_sequence([1 / (1 + each) for each in distances], True, -math.inf)
