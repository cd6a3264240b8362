"""A scorer encodes a video once, and then scores sentences on it. This needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from momentloc.moments import TimedRows

if TYPE_CHECKING:
    from torch import Tensor

FEWEST_PROPOSED_VIDEOS = 50


class ScoreCurve(Protocol):
    """How well one query fits each step of one video."""

    @property
    def peaks(self) -> np.ndarray:
        """`[steps]`: the score of a moment that is found there."""

    def moments(self, length_seconds: float | None = None) -> Iterator[tuple[float, float, float]]:
        """(start, end, score), best first. Each is worked out only when it is asked for."""


@dataclass(frozen=True, eq=False)
class Video:
    """Feature rows over a duration. They are read only when a scorer asks."""

    id: str
    duration_seconds: float
    read: Callable[[], "Tensor"]  # [rows, feature_dim], spread evenly
    read_timed: Callable[[], TimedRows] | None = None  # the same rows as they are stored, each with its own times
    # While a model trains, this holds what its `prepare_inputs` made of the rows. A changed copy starts without it.
    prepared: dict[str, "Tensor"] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, video: str, duration_seconds: float, read_timed: Callable[[], TimedRows]) -> "Video":
        def read() -> "Tensor":
            import torch

            return torch.from_numpy(read_timed().evenly())

        return cls(video, duration_seconds, read, read_timed)


@dataclass(frozen=True, eq=False)
class Example:
    video: Video
    words: "Tensor"  # [words, word_dim]
    moments: np.ndarray  # [M, 2] seconds


@dataclass(frozen=True, eq=False)
class Encoded:
    """All the work on a video that does not depend on the sentence.

    Args:
        duration_seconds: The video's length.
        tensors: Whatever the scorer wants to keep, by names of its own choosing.
    """

    duration_seconds: float
    tensors: dict[str, Any]


class Scorer(ABC):
    any_length: ClassVar[bool] = False  # otherwise long videos are shown to it in windows
    comparable_scores: ClassVar[bool] = False  # across videos
    has_score_curve: ClassVar[bool] = False  # whether `score_curve` works

    @abstractmethod
    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        """Do all the work on each video that does not depend on the sentence."""

    @abstractmethod
    def predict(self, videos: Sequence[Encoded], words: Sequence[Any], top: int) -> list[np.ndarray]:
        """For each pair, up to `top` rows of (start, end, score), best first. `words` come from `as_query`."""

    @abstractmethod
    def weigh_spans(self, video: Encoded, words: Any) -> np.ndarray:
        """Rows of (start, end, weight) for all the spans that the best answer was chosen among."""

    @abstractmethod
    def finest_seconds(self, video: Encoded) -> float:
        """The usual distance between two starts that it can choose."""

    def as_query(self, vectors: np.ndarray) -> Any:
        """A sentence's `[words, word_dim]` vectors in the form that the other methods take."""
        return vectors

    def score_curve(self, video: Encoded, query: Any) -> ScoreCurve:
        """With this, a search can rank videos before it works out any boundaries. `query` comes from `as_query`."""
        raise NotImplementedError

    def index_probe(self, vectors: np.ndarray) -> np.ndarray | None:
        """The `[D]` vector to look up in a large library's index for a sentence, or None to use zero-shot's."""
        return None

    def videos_needed(self, top: int) -> int:
        """How many videos the index must propose for `top` moments. More, if the probe is not the scorer's own."""
        return max(top, FEWEST_PROPOSED_VIDEOS)

    def word_attention(self, video: Encoded, words: Any) -> Any:
        """The weight of each word at the best span, or None."""
        return None

    def bytes_per_query(self) -> int:
        """Roughly the memory that one query holds during a step; 0 if too little to matter."""
        return 0
