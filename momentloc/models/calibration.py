"""Statistics that a model takes from its training videos before the first step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from momentloc.models.scorer import Example, Video

SAMPLE_QUERIES = 500  # about how many training queries have their videos read
SAMPLE_ROWS_PER_VIDEO = 32  # about how many rows of each of those videos are used
LEAST_SPREAD_SHARE = 0.3  # the floor of a channel's standard deviation, as a share of the mean over all channels


def sample_examples(examples: Sequence[Example]) -> list[Example]:
    """Return enough examples to calibrate on, taken evenly."""
    stride = max(len(examples) // SAMPLE_QUERIES, 1)
    return [examples[index] for index in range(0, len(examples), stride)]


def sample_videos(examples: Sequence[Example]) -> list[Video]:
    """Return the videos of `sample_examples`, each only once."""
    videos = [example.video for example in sample_examples(examples)]
    return list(dict.fromkeys(videos))


def sample_rows(video: Video) -> Tensor:
    """Return enough of a video's rows to calibrate on, as `[rows, D]`."""
    rows = video.read()
    stride = max(len(rows) // SAMPLE_ROWS_PER_VIDEO, 1)
    return rows[::stride].clone()  # a copy, so that the other rows can be freed


class Standardise(nn.Module):
    """Gives features zero mean and unit variance, because a backbone's features share a large constant part."""

    mean: Tensor
    scale: Tensor

    def __init__(self, feature_dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_dim))
        self.register_buffer("scale", torch.ones(feature_dim))

    def calibrate(self, examples: Sequence[Example]) -> None:
        videos = sample_videos(examples)
        if not videos:
            return
        sample = torch.cat([sample_rows(video) for video in videos])  # [rows, D]
        self.mean.copy_(sample.mean(0))

        # Without a floor, a channel that is almost always zero would be huge whenever it is not.
        spread = sample.std(0, correction=0)
        floor = LEAST_SPREAD_SHARE * float(spread.mean()) + 1e-6
        self.scale.copy_(1 / spread.clamp(min=floor))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale
