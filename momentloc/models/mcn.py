"""MCN (Hendricks et al., 2017), which answers with the window that is nearest to the sentence in a shared space."""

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
from momentloc.models.base import Inputs
from momentloc.models.pooling import mean_row, means_from_sums
from momentloc.models.scorer import Encoded, Example, Video
from momentloc.models.tensors import at_last_word, pad_words, run_recurrent, to_device, word_counts_on_cpu
from momentloc.models.windows import POSITIVE_IOU, WindowConfig, WindowModel


@dataclass(frozen=True)
class McnConfig(WindowConfig):
    hidden: int = 1000  # the width of the LSTM
    mlp_size: int = 500
    embedding_size: int = 100
    margin: float = 0.1  # how much nearer than a negative the positive should be, in squared distance
    other_videos_weight: float = 0.5  # the rest of the loss is against windows of the query's own video

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "hidden", "mlp_size", "embedding_size", "margin", "own_negatives")
        settings.require_share(self, "other_videos_weight")


class Mcn(WindowModel):
    """MCN, trained with a ranking loss against windows of the query's own video and of another."""

    Config = McnConfig
    training_defaults: ClassVar = {"lr": 1e-3, "batch": 50, "epochs": 12, "average": 0.98}
    # MCN cannot move a window's ends, so it must learn to rank near misses lower.
    negative_iou: ClassVar = POSITIVE_IOU
    config: McnConfig

    def __init__(self, config: McnConfig, feature_dim: int, word_dim: int) -> None:
        super().__init__(config, feature_dim, word_dim)
        self.visual_layer = nn.Linear(2 * feature_dim + 2, config.mlp_size)
        self.visual_output = nn.Linear(config.mlp_size, config.embedding_size)
        self.lstm = nn.LSTM(word_dim, config.hidden, batch_first=True)
        self.query_output = nn.Linear(config.hidden, config.embedding_size)

    def describe(self, video: Video, spans: np.ndarray) -> Inputs:
        """Return what the network sees of each window.

        Args:
            video: The video that the windows are in.
            spans: The `[C, 2]` windows, in seconds.

        Returns:
            `means`, the `[C, 2, D]` mean features of each window and of the whole video, and `ends`, each window's
            `[C, 2]` start and end as shares of the video.
        """
        sums = self.prepared_inputs(video)["sums"]
        window_means = means_from_sums(sums, video.duration_seconds, spans)  # [C, D]
        video_mean = mean_row(sums).expand_as(window_means)
        return {
            "means": torch.stack([window_means, video_mean], 1),
            "ends": torch.from_numpy(spans / video.duration_seconds).float(),
        }

    def embed_windows(self, means: Tensor, ends: Tensor) -> Tensor:
        """Return the `[..., embedding_size]` place of each window in the shared space.

        Args:
            means: The `[..., 2, D]` means from `describe`.
            ends: The `[..., 2]` ends from `describe`.
        """
        features = functional.normalize(self.standardise(means), dim=-1).flatten(-2)  # [..., 2 * D]
        hidden = self.visual_layer(torch.cat([features, ends], -1)).relu()
        return self.visual_output(hidden).float()

    def embed_query(self, inputs: Inputs) -> Tensor:
        """Return the `[B, embedding_size]` place of each sentence in the shared space.

        Args:
            inputs: The padded `words`, and their `word_counts`.
        """
        states = run_recurrent(self.lstm, inputs["words"], word_counts_on_cpu(inputs))  # [B, W, H]
        return self.query_output(at_last_word(states, inputs["word_counts"])).float()

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        # Draw for the whole batch, so that a query gets the same windows however the batch is divided.
        samples = [self._sample_windows(example, rng) for example in batch]
        described = []
        has_other = []
        for index in range(len(batch))[part]:
            video = batch[index].video
            next_video = batch[(index + 1) % len(batch)].video
            described.append(self._describe_for_training(video, next_video, samples[index].spans))
            has_other.append(next_video.id != video.id)

        return pad_words([example.words for example in batch[part]]) | {
            "means": torch.stack([windows["means"] for windows in described]),  # [part, 2 + own_negatives, 2, D]
            "ends": torch.stack([windows["ends"] for windows in described]),  # [part, 2 + own_negatives, 2]
            "has_negatives": torch.tensor([sample.has_negatives for sample in samples[part]]),
            "has_other": torch.tensor(has_other),
        }

    def loss(self, inputs: Inputs) -> Tensor:
        windows = self.embed_windows(inputs["means"], inputs["ends"])  # [part, 2 + own_negatives, embedding_size]
        queries = self.embed_query(inputs)[:, None]
        distances = (windows - queries).square().sum(2)

        # How far the positive is from being nearer than each negative by the margin.
        shortfall = (distances[:, :1] - distances[:, 1:] + self.config.margin).relu()  # [part, 1 + own_negatives]
        other_video_loss = shortfall[:, 0] * inputs["has_other"]
        own_video_loss = shortfall[:, 1:].mean(1) * inputs["has_negatives"]
        weight = self.config.other_videos_weight
        return (weight * other_video_loss + (1 - weight) * own_video_loss).mean()

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            spans = self.candidates(video.duration_seconds)
            described = to_device(self.describe(video, spans), self.device)
            tensors = {"windows": self.embed_windows(**described), "spans": torch.from_numpy(spans)}
            encoded.append(Encoded(video.duration_seconds, tensors))
        return encoded

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        queries = self.embed_query(to_device(pad_words(words), self.device))
        scores = []
        for video, query in zip(videos, queries, strict=True):
            distances = (video.tensors["windows"] - query).square().sum(1)  # [C]
            scores.append(1 / (1 + distances))  # so that the nearest window scores highest
        spans = pad_sequence([video.tensors["spans"] for video in videos], batch_first=True)
        return spans, pad_sequence(scores, batch_first=True, padding_value=-math.inf)

    def _describe_for_training(self, video: Video, other_video: Video, spans: np.ndarray) -> Inputs:
        """Describe the positive window, then the same share of the other video, then the video's own negatives."""
        own = self.describe(video, spans)
        same_share = spans[:1] * other_video.duration_seconds / video.duration_seconds
        other = self.describe(other_video, same_share)
        return {name: torch.cat([own[name][:1], other[name], own[name][1:]]) for name in own}
