"""The interface between a model and everything else."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from momentloc import moments
from momentloc.models.scorer import Encoded, Example, Scorer, Video

Inputs = dict[str, Tensor]
CALIBRATION_QUERIES = 500


class Model(nn.Module, Scorer):
    """A scorer that also trains."""

    Config: ClassVar[type]  # a frozen dataclass; it has the field `nms`
    training_defaults: ClassVar[Mapping[str, Any]] = {}
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # settings, by dataset
    has_fixed_candidates: ClassVar[bool] = True  # that follow from its settings alone, without a store

    def __init__(self, config: Any, feature_dim: int, word_dim: int) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @classmethod
    def complete_config(cls, config: Any, examples: Sequence[Example]) -> Any:
        """Fill in the settings that are left to the training data."""
        return config

    def calibrate(self, examples: Sequence[Example]) -> None:
        """Set buffers from the training data, before the first step."""

    @abstractmethod
    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        """Inputs and targets for `batch[part]`, on the CPU. The rest of the batch may supply negatives.

        `rng` is in the same state for every part of a batch.
        """

    @abstractmethod
    def loss(self, inputs: Inputs) -> Tensor:
        """The mean loss of the part's queries."""

    @abstractmethod
    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """For B video and query pairs: `[B, C, 2]` spans in seconds and `[B, C]` scores, -inf as padding."""

    @abstractmethod
    def candidates(self, duration_seconds: float) -> np.ndarray:
        """The `[C, 2]` spans that the model chooses among."""

    def predict(self, videos: Sequence[Encoded], words: Sequence[Tensor], top: int) -> list[np.ndarray]:
        spans, scores = self.score(videos, words)
        return moments.nms(spans.cpu().numpy(), scores.float().cpu().numpy(), self.config.nms, top)

    def as_query(self, vectors: np.ndarray) -> Tensor:
        return torch.as_tensor(vectors)

    def weigh_spans(self, video: Encoded, words: Tensor) -> np.ndarray:
        spans, scores = (tensor[0].cpu().double().numpy() for tensor in self.score([video], [words]))
        return np.column_stack([spans, scores])[np.isfinite(scores)]

    def finest_seconds(self, video: Encoded) -> float:
        gaps = np.diff(np.unique(self.candidates(video.duration_seconds)[:, 0]))
        return float(np.median(gaps)) if len(gaps) else video.duration_seconds


class Standardise(nn.Module):
    """Zero mean and unit variance on the training videos. Backbone features share a large constant part."""

    mean: Tensor
    scale: Tensor

    def __init__(self, feature_dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_dim))
        self.register_buffer("scale", torch.ones(feature_dim))

    def calibrate(self, examples: Sequence[Example]) -> None:
        if not (videos := some_videos(examples)):
            return
        sample = torch.cat([rows[:: max(len(rows) // 32, 1)].clone() for rows in (video.read() for video in videos)])
        spread = sample.std(0, correction=0)
        self.mean.copy_(sample.mean(0))
        # The floor keeps a channel that is almost always zero from exploding when it is not.
        self.scale.copy_(1 / spread.clamp(min=0.3 * float(spread.mean()) + 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale


def some_videos(examples: Sequence[Example]) -> list[Video]:
    """Enough to calibrate on."""
    stride = max(len(examples) // CALIBRATION_QUERIES, 1)
    return list(dict.fromkeys(examples[index].video for index in range(0, len(examples), stride)))


def pad_words(words: Sequence[Tensor]) -> Inputs:
    return {
        "words": pad_sequence(list(words), batch_first=True),  # [B, W, word_dim]
        "word_counts": torch.tensor([len(query) for query in words]),
    }


def to_device(inputs: Inputs, device: torch.device) -> Inputs:
    # Only CUDA stages such a copy at once. Elsewhere, a temporary could be freed before it is read.
    return {name: tensor.to(device, non_blocking=device.type == "cuda") for name, tensor in inputs.items()}


def length_mask(counts: Tensor, longest: int) -> Tensor:
    """`[B, longest]`, true before each row's count."""
    return torch.arange(longest, device=counts.device) < counts[:, None]


def run_recurrent(network: nn.RNNBase, words: Tensor, counts: Tensor) -> Tensor:
    """`[B, W, states]`, zero at the padding, which neither direction reads."""
    packed = nn.utils.rnn.pack_padded_sequence(words.float(), counts.cpu(), batch_first=True, enforce_sorted=False)
    with recurrent_precision(words.device):
        return nn.utils.rnn.pad_packed_sequence(network(packed)[0], True, total_length=words.shape[1])[0]


def recurrent_precision(device: torch.device) -> AbstractContextManager[object]:
    """fp32. Under any autocast cuDNN takes fp16, with no loss scaling; oneDNN has 16-bit kernels for only some CPUs."""
    return torch.autocast(device.type, enabled=False)


def span_means(rows: Tensor, duration_seconds: float, spans: np.ndarray) -> Tensor:
    """The mean of `[T, D]` rows over each of `[C, 2]` spans; zero for a span outside the video."""
    position = torch.from_numpy(np.clip(spans / duration_seconds, 0, 1) * len(rows))  # [C, 2] in rows
    index = position.long().clamp(max=len(rows) - 1)
    first, last = int(index.min()), int(index.max())
    # Centred, so that the running sum of a long video stays small enough for fp32.
    centre = rows[first : last + 1].mean(0)
    centred = rows[first : last + 1] - centre
    after = (index + 1 - position).float()[..., None]
    integral = centred.cumsum(0)[index - first] - after * centred[index - first]  # [C, 2, D]
    width = (position[:, 1:] - position[:, :1]).float()
    return ((integral[:, 1] - integral[:, 0]) / width.clamp(min=1e-3) + centre) * (width > 1e-3)
