"""What CTRL and ROLE share: a window's context, the offsets that move its ends, and their losses."""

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
from momentloc.models.base import Inputs
from momentloc.models.pooling import means_from_sums
from momentloc.models.scorer import Encoded, Example, Video
from momentloc.models.tensors import pad_words, pick_from_each, send, to_device
from momentloc.models.windows import OWN_NEGATIVE_IOU, TACOS_FPS, WINDOW_PRESETS, WindowConfig, WindowModel

MIN_MOMENT_SECONDS = 0.01  # offsets that would leave a window shorter than this are ignored

CONTEXT_PRESETS: dict[str, dict[str, Any]] = {
    "activitynet": {"context_seconds": 16, "location_weight": 0.04},
    "tacos": {"context_seconds": 128 / TACOS_FPS, "location_weight": 0.01 * TACOS_FPS},
    "didemo": {"context_seconds": 5, "location_weight": 0},
    "qvhighlights": {"context_seconds": 8, "location_weight": 0.04},
}


@dataclass(frozen=True)
class ContextConfig(WindowConfig):
    context_seconds: float = 128 / 24  # how much is seen before a window, and after it
    location_weight: float = 0.24  # the loss for each second of error: the authors' 0.01 a frame, at 24 fps

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_positive(self, "context_seconds", "location_weight", or_zero=True)


class AligningModel(WindowModel):
    """Scores a window with its context, and moves its ends. Equations are numbered as in ROLE's paper."""

    presets: ClassVar = {dataset: WINDOW_PRESETS[dataset] | CONTEXT_PRESETS[dataset] for dataset in WINDOW_PRESETS}
    config: ContextConfig

    @abstractmethod
    def project_windows(self, features: Tensor) -> Inputs:
        """Compute all that `forward` needs of the windows and that does not depend on the query.

        Args:
            features: The `[..., 3, D]` mean features before, during and after each window.
        """

    @abstractmethod
    def read_query(self, inputs: Inputs) -> Inputs:
        """Compute all that `forward` needs of the queries and that does not depend on the window.

        Args:
            inputs: The padded `words`, and their `word_counts`.

        Returns:
            Tensors of shape `[B, W, ...]`, except for one named `final`, which has one vector for each sentence.
        """

    @abstractmethod
    def forward(self, query: Inputs, windows: Inputs) -> Tensor:
        """Return `[B, C, 3]` outputs: a logit, and the offsets of the start and the end in seconds.

        Args:
            query: What `read_query` returned.
            windows: What `project_windows` returned, as `[B, C, ...]`, or `[1, C, ...]` if all queries share them.
        """

    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        samples = [self._sample_windows(example, rng) for example in batch]
        positives = np.stack([sample.spans[0] for sample in samples])  # [B, 2]
        truths = np.stack([sample.truth for sample in samples])  # [B, 2]
        has_negatives = torch.tensor([sample.has_negatives for sample in samples])
        pairs = zip(batch, samples, strict=True)
        features = torch.stack([self._with_context(example.video, sample.spans) for example, sample in pairs])

        return (
            pad_words([example.words for example in batch[part]])
            | {
                "positives": features[:, 0],  # [B, 3, D]
                "negatives": features[part, 1:],  # [part, own_negatives, 3, D]
                "has_negatives": has_negatives[part],
                "misaligned": _misaligned(batch, positives)[part],  # [part, B]
                "position": torch.arange(len(batch))[part],  # each query's place in the batch
                "offsets": torch.from_numpy(truths - positives).float()[part],  # [part, 2]
            }
        )

    def loss(self, inputs: Inputs) -> Tensor:
        query = self.read_query(inputs)
        # Every query is scored on the positive window of every query of the batch.
        outputs = self(query, self.project_windows(inputs["positives"][None]))  # [part, B, 3]
        batch_size = outputs.shape[1]
        own_outputs = pick_from_each(outputs, inputs["position"])  # [part, 3]

        # Equation 6.
        aligned_loss = (1 + 1 / batch_size) * functional.softplus(-own_outputs[:, 0])
        misaligned_losses = functional.softplus(outputs[..., 0]) * inputs["misaligned"]  # [part, B]
        alignment_loss = aligned_loss + misaligned_losses.sum(1) / batch_size
        if self.config.own_negatives:
            negative_logits = self(query, self.project_windows(inputs["negatives"]))[..., 0]  # [part, own_negatives]
            negative_loss = functional.softplus(negative_logits).mean(1) * inputs["has_negatives"]
            alignment_loss = alignment_loss + negative_loss

        location_loss = (own_outputs[:, 1:] - inputs["offsets"]).abs().sum(1)  # Equation 7
        return (alignment_loss + self.config.location_weight * location_loss).mean()  # Equation 8

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            spans = self.candidates(video.duration_seconds)
            features = send(self._with_context(video, spans), self.device)
            tensors = self.project_windows(features) | {"spans": torch.from_numpy(spans)}
            encoded.append(Encoded(video.duration_seconds, tensors))
        return encoded

    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        queries = self.read_query(to_device(pad_words(words), self.device))
        outputs_on_device = []
        for index, video in enumerate(videos):
            query = _one_query(queries, index, word_count=len(words[index]))
            windows = {name: tensor[None] for name, tensor in video.tensors.items() if name != "spans"}
            outputs_on_device.append(self(query, windows)[0])  # [C, 3]
        all_outputs = torch.cat(outputs_on_device).cpu().split([len(outputs) for outputs in outputs_on_device])

        spans = []
        scores = []
        for video, outputs in zip(videos, all_outputs, strict=True):
            spans.append(self._move_ends(video, offsets=outputs[:, 1:]))
            scores.append(outputs[:, 0].sigmoid())
        return pad_sequence(spans, batch_first=True), pad_sequence(scores, batch_first=True, padding_value=-math.inf)

    def _move_ends(self, video: Encoded, offsets: Tensor) -> Tensor:
        spans = video.tensors["spans"]
        if not self.config.location_weight:  # the offsets were never trained
            return spans
        moved = (spans + offsets).clamp(0, video.duration_seconds)
        is_long_enough = moved[:, 1:] - moved[:, :1] > MIN_MOMENT_SECONDS
        return torch.where(is_long_enough, moved, spans)

    def _with_context(self, video: Video, spans: np.ndarray) -> Tensor:
        """Return the `[C, 3, D]` mean features before, during and after each of `[C, 2]` spans."""
        starts, ends = spans.T
        before = np.column_stack([starts - self.config.context_seconds, starts])
        after = np.column_stack([ends, ends + self.config.context_seconds])
        all_spans = np.stack([before, spans, after], 1).reshape(-1, 2)  # [3 * C, 2]
        means = means_from_sums(self.prepared_inputs(video)["sums"], video.duration_seconds, all_spans)
        return means.view(len(spans), 3, -1)


def _misaligned(batch: Sequence[Example], positives: np.ndarray) -> Tensor:
    """Return a `[B, B]` mask: whether the positive window of query j is a negative for query i.

    It is, unless it is that query's own or shows that query's moment too.
    """
    video_ids = np.array([example.video.id for example in batch])
    misaligned = np.empty((len(batch), len(batch)), bool)
    for index, example in enumerate(batch):
        is_other_video = video_ids != example.video.id
        is_other_moment = moments.best_iou(positives, example.moments) < OWN_NEGATIVE_IOU
        misaligned[index] = is_other_video | is_other_moment
    np.fill_diagonal(misaligned, False)
    return torch.from_numpy(misaligned)


def _one_query(queries: Inputs, index: int, word_count: int) -> Inputs:
    """Take one query from what `read_query` returned, as a batch of one with no padding."""
    query = {}
    for name, tensor in queries.items():
        if name == "final":
            query[name] = tensor[index, None]
        else:
            query[name] = tensor[index, None, :word_count]
    return query
