"""`Model`, the interface between a trainable model and everything else.

Throughout the models, shapes use B for the queries of a batch, C for candidate spans, W for words, T for time steps,
D for the width of a video feature and H for a hidden width.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from momentloc import moments
from momentloc.models.scorer import Encoded, Example, Scorer, Video

Inputs = dict[str, Tensor]


class Model(nn.Module, Scorer):
    """A scorer that also trains. A subclass defines `Config`, `collate`, `loss`, `encode`, `score` and `candidates`.

    Args:
        config: The model's settings, as an instance of its `Config`.
        feature_dim: The width of a video's feature rows.
        word_dim: The width of a word vector.

    Attributes:
        Config: A frozen dataclass of the model's settings. It must have the field `nms`, the IoU above which an
            answer suppresses a worse one.
        training_defaults: The settings of a new run, on any dataset.
        presets: Settings by the name of a dataset. They override `training_defaults`.
        image_text_settings: The names of true-or-false settings that need the last word vector to be the whole
            sentence's, in the same space as the features. They default to true on a store whose features and words
            come from one image-text model, and must be false on any other.
        has_fixed_candidates: Whether the candidates follow from the settings alone, without training data.
        prefers_32_bits: Whether `--precision auto` should train it without bf16 or fp16.
    """

    Config: ClassVar[type]
    training_defaults: ClassVar[Mapping[str, Any]] = {}
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    image_text_settings: ClassVar[Sequence[str]] = ()
    has_fixed_candidates: ClassVar[bool] = True
    prefers_32_bits: ClassVar[bool] = False

    def __init__(self, config: Any, feature_dim: int, word_dim: int) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    @classmethod
    def complete_config(cls, config: Any, examples: Sequence[Example]) -> Any:
        """Return the settings, with those that are left to the training data filled in.

        Args:
            config: The settings that the defaults and the user gave.
            examples: The training examples.
        """
        return config

    def calibrate(self, examples: Sequence[Example]) -> None:
        """Set buffers from the training data, before the first step.

        Args:
            examples: The training examples.
        """

    def prepare_inputs(self, video: Video) -> Inputs:
        """Do the work on a video that depends on neither the weights nor a query. Training does it only once.

        Args:
            video: The video whose rows to read. They are on the CPU, wherever the model is.
        """
        return {"rows": video.read()}

    def prepared_inputs(self, video: Video) -> Inputs:
        """Return what `prepare_inputs` makes of a video. It may be on the CPU or the device, and must not be changed.

        Args:
            video: A video that `collate` or `encode` was given.
        """
        return video.prepared or self.prepare_inputs(video)

    @abstractmethod
    def collate(self, batch: Sequence[Example], part: slice, rng: np.random.Generator) -> Inputs:
        """Return the inputs and targets of `batch[part]`, on the CPU or wherever the prepared inputs are.

        Args:
            batch: All the examples of one update. Those outside the part may supply negatives.
            part: The examples to prepare. A batch is divided to save memory, or among processes.
            rng: The only source of randomness to use. It is in the same state for every part of a batch.
        """

    @abstractmethod
    def loss(self, inputs: Inputs) -> Tensor:
        """Return the mean loss of the part's queries.

        Args:
            inputs: What `collate` returned, moved to the model's device.
        """

    @abstractmethod
    def score(self, videos: Sequence[Encoded], words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Score the candidates of B pairs of a video and a query.

        Args:
            videos: The video of each pair, from `encode`.
            words: The `[W, word_dim]` word vectors of each pair.

        Returns:
            `[B, C, 2]` spans in seconds, and `[B, C]` scores that are -inf for padding.
        """

    @abstractmethod
    def candidates(self, duration_seconds: float) -> np.ndarray:
        """Return the `[C, 2]` spans, in seconds, that the model chooses among.

        Args:
            duration_seconds: The length of the video.
        """

    def predict(self, videos: Sequence[Encoded], words: Sequence[Tensor], top: int) -> list[np.ndarray]:
        """Return rows of (start, end, score) for each pair, best first, after non-maximum suppression.

        Args:
            videos: The video of each pair, from `encode`.
            words: The `[W, word_dim]` word vectors of each pair.
            top: The most rows to return for one pair.
        """
        spans, scores = self.score(videos, words)
        return moments.nms(spans.cpu().numpy(), scores.float().cpu().numpy(), self.config.nms, top)

    def as_query(self, vectors: np.ndarray) -> Tensor:
        """Return a sentence in the form that `score` and `predict` take.

        Args:
            vectors: The sentence's `[W, word_dim]` word vectors.
        """
        return torch.as_tensor(vectors)

    def weigh_spans(self, video: Encoded, words: Tensor) -> np.ndarray:
        """Return a row of (start, end, score) for every candidate.

        Args:
            video: One video, from `encode`.
            words: One sentence's `[W, word_dim]` word vectors.
        """
        batch_spans, batch_scores = self.score([video], [words])
        spans = batch_spans[0].cpu().double().numpy()  # [C, 2]
        scores = batch_scores[0].cpu().double().numpy()  # [C]
        rows = np.column_stack([spans, scores])
        return rows[np.isfinite(scores)]

    def finest_seconds(self, video: Encoded) -> float:
        """Return the median distance between two neighbouring starts that the model can choose.

        Args:
            video: One video, from `encode`.
        """
        starts = np.unique(self.candidates(video.duration_seconds)[:, 0])
        if len(starts) < 2:
            return video.duration_seconds
        return float(np.median(np.diff(starts)))
