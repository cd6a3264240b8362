"""Spans of time: arrays whose last axis is (start, end) in seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Moment:
    """One answer. `start` and `end` are seconds; a higher `score` is a better match."""

    video: str
    start: float
    end: float
    score: float
    path: str | None = field(default=None, compare=False)  # of the video's file, where one is known
    # From 0 to 1: the chance that the footage holds what was asked for. None where nothing measures that.
    confidence: float | None = field(default=None, compare=False)
    track: str = field(default="pictures", compare=False)  # that found it: "pictures" or "speech"
    line: str | None = field(default=None, compare=False)  # what is said


@dataclass(frozen=True, eq=False)
class TimedRows:
    """A video's rows. It is sampled in even steps; a row may stand for several, and damaged steps have none."""

    vectors: np.ndarray  # [rows, feature_dim]
    seconds: np.ndarray  # [rows, 2]
    step_count: int
    step_seconds: float

    @classmethod
    def regular(cls, vectors: np.ndarray, step_seconds: float) -> "TimedRows":
        return cls(vectors, (np.arange(len(vectors))[:, None] + [0, 1]) * step_seconds, len(vectors), step_seconds)

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """For each step, its row or else the last one before it, and whether that is its own."""
        middles = (np.arange(self.step_count) + 0.5) * self.step_seconds
        rows = (np.searchsorted(self.seconds[:, 0], middles) - 1).clip(0)
        return rows, (self.seconds[rows, 0] < middles) & (middles < self.seconds[rows, 1])

    def evenly(self) -> np.ndarray:
        """`[step_count, feature_dim]`."""
        return self.vectors if len(self.vectors) == self.step_count else self.vectors[self.steps()[0]]

    def merged(self) -> "TimedRows":
        """One row for each unbroken run of equal ones."""
        follows = np.isclose(self.seconds[1:, 0], self.seconds[:-1, 1], rtol=0, atol=self.step_seconds / 4)
        repeats = follows & (self.vectors[1:] == self.vectors[:-1]).all(1)
        firsts, lasts = np.append(True, ~repeats), np.append(~repeats, True)
        seconds = np.column_stack([self.seconds[firsts, 0], self.seconds[lasts, 1]])
        return replace(self, vectors=self.vectors[firsts], seconds=seconds)

    def without(self, spans: Sequence[tuple[float, float]]) -> "TimedRows":
        """Drop the rows that start in a span, unless that is all of them."""
        kept = np.ones(len(self.vectors), bool)
        for start, end in spans:
            kept &= (self.seconds[:, 0] < start) | (self.seconds[:, 0] >= end)
        return (
            replace(self, vectors=self.vectors[kept], seconds=self.seconds[kept])
            if 0 < kept.sum() < len(kept)
            else self
        )


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale `[..., D]` vectors to length 1."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors))[..., None], 1e-9)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of `[..., 2]` spans, broadcast against each other."""
    shared = np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
    hull = np.maximum(first[..., 1], second[..., 1]) - np.minimum(first[..., 0], second[..., 0])
    return np.maximum(shared, 0) / np.maximum(hull, 1e-12)


def best_iou(spans: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """For each of `[..., 2]` spans, its IoU with the nearest of `[M, 2]` truths."""
    return iou(spans[..., None, :], truths).max(-1)


def nms(spans: np.ndarray, scores: np.ndarray, threshold: float, top: int) -> list[np.ndarray]:
    """Greedy non-maximum suppression of `[B, C, 2]` spans, all B queries at once.

    Drops a span whose IoU with a kept one is above `threshold`; a score of -inf is padding.
    Returns, for each query, up to `top` rows of (start, end, score), best first.
    """
    left = scores.astype(np.float64)
    query = np.arange(len(left))
    kept = []
    for _ in range(min(top, left.shape[1])):
        best = left.argmax(1)
        kept.append(np.column_stack([spans[query, best], left[query, best]]))
        left[iou(spans, spans[query, best][:, None]) > threshold] = -np.inf
        left[query, best] = -np.inf
    return [rows[rows[:, 2] > -np.inf] for rows in np.stack(kept, 1)]


def sliding_windows(duration: float, length: float, overlap: float) -> np.ndarray:
    """`[W, 2]` windows that cover the video: a regular series, then one flush with its end."""
    last_start = max(duration - length, 0.0)
    starts = np.append(np.arange(0, last_start - 1e-6, length * (1 - overlap)), last_start)
    return np.stack([starts, np.minimum(starts + length, duration)], 1)


def chunk_runs(chunks: int, chunk_seconds: float) -> np.ndarray:
    """Every run of consecutive chunks as `[C, 2]`, shortest first."""
    runs = [(start, start + count) for count in range(1, chunks + 1) for start in range(chunks - count + 1)]
    return np.array(runs, dtype=np.float64) * chunk_seconds


def timestamp(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:' if hours else ''}{minutes:02d}:{tenths / 10:04.1f}"
