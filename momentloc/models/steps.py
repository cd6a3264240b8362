"""Arithmetic on `[steps]` arrays of values along a video. A span is (its first step, the step after its last)."""

import numpy as np


def span_means(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The mean over the part of each span that is in the video, or 0 where none is."""
    totals = np.concatenate([[0], values.cumsum()])
    firsts = firsts.clip(0, len(values))
    ends = ends.clip(0, len(values))
    return (totals[ends] - totals[firsts]) / np.maximum(ends - firsts, 1)


def rises(values: np.ndarray, reach_steps: int) -> np.ndarray:
    """`[steps + 1]`: the mean after each edge between steps, less the mean before it."""
    edges = np.arange(len(values) + 1)
    return span_means(values, edges, edges + reach_steps) - span_means(values, edges - reach_steps, edges)


def run_around(step: int, mask: np.ndarray) -> tuple[int, int]:
    """The span of the unbroken run of true steps that holds `step`."""
    stops = np.concatenate([[-1], np.flatnonzero(~mask), [len(mask)]])
    after = np.searchsorted(stops, step, "right")
    return int(stops[after - 1]) + 1, int(stops[after])


def gaussian(spread_steps: float) -> np.ndarray:
    """A kernel that adds up to 1."""
    reach = int(np.ceil(3 * spread_steps))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / spread_steps) ** 2)
    return kernel / kernel.sum()


def smoothed(values: np.ndarray, spread_steps: float) -> np.ndarray:
    kernel = gaussian(spread_steps)
    return np.convolve(np.pad(values, len(kernel) // 2, "edge"), kernel, "valid")
