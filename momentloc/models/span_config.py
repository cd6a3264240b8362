"""The settings of the `span` model, and how its windows are sized from the training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from momentloc import settings
from momentloc.errors import require
from momentloc.models.scorer import Example

STEPS_PER_TYPICAL_MOMENT = 8
MIN_STEPS = 16
MAX_STEPS = 128
LONG_MOMENT_QUANTILE = 0.995  # a "long" moment is at this quantile of the training moments' lengths
# A window holds this many long moments, or this many typical ones if that is more.
LONG_MOMENTS_PER_WINDOW = 3
TYPICAL_MOMENTS_PER_WINDOW = 4
# A video is taken whole up to this many times the longest training video, but not beyond this many windows.
WHOLE_OVER_LONGEST_VIDEO = 1.25
MOST_WINDOWS_TAKEN_WHOLE = 3


@dataclass(frozen=True)
class SpanConfig:
    hidden: int = 64
    layers: int = 4
    members: int = 4  # how many networks have their logits averaged
    dropout: float = 0.15
    word_dropout: float = 0.2
    feature_dropout: float = 0.7
    match: bool = True  # whether to use how well the footage fits the sentence
    changes: bool = True  # whether to use how much the footage changes
    hit_iou: float = 0.65  # answers are ranked by their chance of passing this IoU
    # If one of the next three is 0, it is taken from the training data.
    steps: int = 0  # how many steps a window is divided into
    window_seconds: float = 0
    whole_seconds: float = 0  # a video up to this long is one window, stretched to fit
    nms: float = 0.5
    # Whether to cut a long video into scenes. False suits older runs, which do not record this setting.
    # New runs get True from `Span.training_defaults`.
    scenes: bool = False
    # Whether to start from the match of the image-text model that made the frames and words. False suits older runs.
    # New runs on such a store get True from `Span.image_text_settings`.
    pretrained_match: bool = False

    def __post_init__(self) -> None:
        settings.require_positive(self, "hidden", "layers", "members", "hit_iou", "nms")
        require(self.hit_iou <= 1, f"Setting hit_iou is an IoU, from 0 to 1, not {self.hit_iou:g}.")
        settings.require_positive(self, "window_seconds", "whole_seconds", or_zero=True)
        settings.require_share(self, "dropout", "word_dropout", "feature_dropout")
        require(
            not self.steps or MIN_STEPS <= self.steps <= MAX_STEPS,
            f"Setting steps must be from {MIN_STEPS} to {MAX_STEPS}, not {self.steps}.",
        )


def size_windows(config: SpanConfig, examples: Sequence[Example]) -> SpanConfig:
    """Fill in `window_seconds`, `steps` and `whole_seconds` where they are 0."""
    moment_lengths: list[float] = []
    video_lengths = []
    for example in examples:
        moment_lengths.extend(np.diff(example.moments)[:, 0])
        video_lengths.append(example.video.duration_seconds)
    typical_seconds, long_seconds = np.quantile(moment_lengths, [0.5, LONG_MOMENT_QUANTILE]).tolist()

    window_seconds = config.window_seconds
    if not window_seconds:
        enough_seconds = max(LONG_MOMENTS_PER_WINDOW * long_seconds, TYPICAL_MOMENTS_PER_WINDOW * typical_seconds)
        window_seconds = min(float(np.median(video_lengths)), enough_seconds)

    steps = config.steps
    if not steps:
        wanted_steps = STEPS_PER_TYPICAL_MOMENT * round(window_seconds / typical_seconds)
        steps = min(max(wanted_steps, MIN_STEPS), MAX_STEPS)

    whole_seconds = config.whole_seconds
    if not whole_seconds:
        limit_seconds = min(WHOLE_OVER_LONGEST_VIDEO * max(video_lengths), MOST_WINDOWS_TAKEN_WHOLE * window_seconds)
        whole_seconds = max(limit_seconds, long_seconds)

    return replace(config, steps=steps, window_seconds=window_seconds, whole_seconds=max(whole_seconds, window_seconds))
