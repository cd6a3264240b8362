"""Show a long video, in overlapping windows, to a model that was trained on short ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from momentloc import moments
from momentloc.models.scorer import Video

LONG_VIDEO_FACTOR = 1.5  # times the longest training video
WINDOW_OVERLAP = 0.5
FEWEST_ROWS = 2
HIGHEST_NMS = 0.99  # two windows' copies of one moment must merge, even for a model that suppresses nothing


class Excerpt(NamedTuple):
    start_seconds: float
    video: Video


@dataclass(frozen=True)
class Windowing:
    typical_seconds: float  # of the training videos
    longest_seconds: float
    nms: float

    def cut(self, video: Video) -> Iterator[Excerpt]:
        if video.duration_seconds <= LONG_VIDEO_FACTOR * self.longest_seconds:
            yield Excerpt(0.0, video)
            return
        rows = video.read()
        row_seconds = video.duration_seconds / len(rows)
        window_rows = max(self.typical_seconds / row_seconds, FEWEST_ROWS)
        windows = moments.sliding_windows(len(rows), window_rows, WINDOW_OVERLAP).round().astype(int)
        for first, end in windows.tolist():
            yield Excerpt(first * row_seconds, Video(video.id, (end - first) * row_seconds, rows[first:end].detach))

    def merge(self, answers: np.ndarray, top: int) -> np.ndarray:
        """The best of all the windows' `[N, 3]` rows of (start, end, score)."""
        spans = answers[None, :, :2]
        scores = answers[None, :, 2]
        return moments.nms(spans, scores, min(self.nms, HIGHEST_NMS), top)[0]
