"""Where the `span` model puts its windows in a video, and which spans of a window are candidates."""

from dataclasses import dataclass

import numpy as np

from momentloc import moments
from momentloc.models.scorer import Example
from momentloc.models.span_config import SpanConfig

WINDOW_OVERLAP = 0.6  # the share of a window that the next one also covers
EVERY_SPAN_UP_TO_STEPS = 32  # in a window of at most this many steps, every span is a candidate
MOST_LOG_STRETCH = 2  # the network is told a window's length only up to this log-ratio from the usual one


@dataclass(frozen=True)
class WindowLayout:
    """The windows that cover one video."""

    windows: np.ndarray  # [windows, 2] seconds
    open_ends: np.ndarray  # [windows, 2]: whether the scene goes on before the start, and after the end


def span_grid(steps: int) -> np.ndarray:
    """Return the `[C, 2]` candidate spans of a window, in steps.

    In a large window, long spans lie on a coarser grid, because one step changes their IoU little.
    """
    spans = [(0, steps)]
    for length in range(1, steps):
        stride = _grid_stride(length, steps)
        if length % stride == 0:
            last_start = steps - length
            starts = [*range(0, last_start, stride), last_start]
            spans += [(start, start + length) for start in starts]
    return np.array(sorted(spans))


def _grid_stride(length: int, steps: int) -> int:
    """In a large window the stride is 1 for lengths below 16, 2 below 32, 4 below 64, and so on."""
    if steps <= EVERY_SPAN_UP_TO_STEPS:
        return 1
    return 2 ** max(length.bit_length() - 4, 0)


def in_seconds(windows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Place `[C, 2]` spans, given as shares of a window, in each of the windows. The result is `[windows, C, 2]`."""
    starts = windows[:, :1, None]
    ends = windows[:, 1:, None]
    return starts * (1 - shares) + ends * shares


def cover(duration_seconds: float, config: SpanConfig) -> np.ndarray:
    """Return the `[windows, 2]` windows, in seconds, that cover a video or a scene of this length."""
    if duration_seconds <= config.whole_seconds:
        return np.array([[0.0, duration_seconds]])
    return moments.sliding_windows(duration_seconds, config.window_seconds, WINDOW_OVERLAP)


def cover_scenes(scenes: np.ndarray, config: SpanConfig) -> WindowLayout:
    """Cover each of `[scenes, 2]` spans with windows of its own."""
    windows = []
    open_ends = []
    for start, end in scenes:
        scene_windows = start + cover(end - start, config)
        number = np.arange(len(scene_windows))
        has_earlier = number > 0
        has_later = number < len(scene_windows) - 1
        windows.append(scene_windows)
        open_ends.append(np.column_stack([has_earlier, has_later]))
    return WindowLayout(np.concatenate(windows), np.concatenate(open_ends))


def training_window(example: Example, config: SpanConfig, rng: np.random.Generator) -> np.ndarray:
    """Return `[2]` seconds: the whole video or, if it is long, a random window around one of its moments."""
    duration_seconds = example.video.duration_seconds
    if duration_seconds <= config.whole_seconds:
        return np.array([0.0, duration_seconds])

    moment_start, moment_end = example.moments[rng.integers(len(example.moments))]
    slack_seconds = config.window_seconds - (moment_end - moment_start)
    start = moment_start - rng.random() * slack_seconds
    start = np.clip(start, 0, duration_seconds - config.window_seconds)
    return np.array([start, start + config.window_seconds])


def extent(windows: np.ndarray, is_whole: np.ndarray, config: SpanConfig) -> np.ndarray:
    """Return `[windows, 2]`: whether each window is a whole video, and the log of its length over the usual one."""
    log_stretch = np.log(np.diff(windows)[:, 0] / config.window_seconds)
    return np.stack([is_whole, log_stretch.clip(-MOST_LOG_STRETCH, MOST_LOG_STRETCH)], 1)
