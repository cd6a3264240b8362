"""Moments, a video's timed feature rows, and arithmetic on spans.

An array of spans has a last axis of (start, end), in seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Moment:
    """A span of one video that answers a query.

    Args:
        video: The video's id.
        start: Where the moment begins, in seconds.
        end: Where the moment ends, in seconds.
        score: How well it matches. Higher is better.
        path: The video's file, if one is known.
        confidence: The chance, from 0 to 1, that the footage holds what was asked for. None if nothing measures it.
        track: The track that found it: "pictures", "speech" or "text".
        line: What is said or shown, for a moment that was found in speech or in text on screen.
        throughout: Whether the query fits most of the video, so that the start and the end say little.
        kind: What it lies in: a "video", a "recording" or a "photo". A photo's moment runs from 0 to 5 seconds.
    """

    video: str
    start: float
    end: float
    score: float
    path: str | None = field(default=None, compare=False)
    confidence: float | None = field(default=None, compare=False)
    track: str = field(default="pictures", compare=False)
    line: str | None = field(default=None, compare=False)
    throughout: bool = field(default=False, compare=False)
    kind: str = field(default="video", compare=False)


@dataclass(frozen=True, eq=False)
class TimedRows:
    """A video's feature vectors, each with the span that it covers.

    The video is sampled in steps of equal length. One row may cover several steps, and a damaged step has no row.
    """

    vectors: np.ndarray  # [rows, feature_dim]
    seconds: np.ndarray  # [rows, 2]
    step_count: int
    step_seconds: float

    @classmethod
    def regular(cls, vectors: np.ndarray, step_seconds: float) -> "TimedRows":
        """Give each vector one step."""
        step_edges = np.arange(len(vectors))[:, None] + [0, 1]  # [rows, 2]
        return cls(vectors, step_edges * step_seconds, len(vectors), step_seconds)

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each step's row, and whether the row covers the step. A step with no row gets the one before it."""
        middles = (np.arange(self.step_count) + 0.5) * self.step_seconds
        rows = (np.searchsorted(self.seconds[:, 0], middles) - 1).clip(0)
        is_covered = (self.seconds[rows, 0] < middles) & (middles < self.seconds[rows, 1])
        return rows, is_covered

    def evenly(self) -> np.ndarray:
        """Return one vector for each step, as `[step_count, feature_dim]`."""
        if len(self.vectors) == self.step_count:
            return self.vectors
        rows, _ = self.steps()
        return self.vectors[rows]

    def merged(self) -> "TimedRows":
        """Merge each unbroken run of equal rows into one row."""
        touches_previous = np.isclose(self.seconds[1:, 0], self.seconds[:-1, 1], rtol=0, atol=self.step_seconds / 4)
        equals_previous = (self.vectors[1:] == self.vectors[:-1]).all(1)
        is_break = ~(touches_previous & equals_previous)  # [rows - 1]
        begins_run = np.append(True, is_break)
        ends_run = np.append(is_break, True)
        seconds = np.column_stack([self.seconds[begins_run, 0], self.seconds[ends_run, 1]])
        return replace(self, vectors=self.vectors[begins_run], seconds=seconds)

    def without(self, spans: Sequence[tuple[float, float]]) -> "TimedRows":
        """Drop the rows that start in any of the spans, unless that would drop them all."""
        row_starts = self.seconds[:, 0]
        kept = np.ones(len(self.vectors), bool)
        for start, end in spans:
            kept &= (row_starts < start) | (row_starts >= end)
        if kept.all() or not kept.any():
            return self
        return replace(self, vectors=self.vectors[kept], seconds=self.seconds[kept])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale `[..., D]` vectors to length 1."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return vectors / np.maximum(lengths, 1e-9)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of `[..., 2]` spans, broadcast against each other."""
    shared = np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
    hull = np.maximum(first[..., 1], second[..., 1]) - np.minimum(first[..., 0], second[..., 0])
    return np.maximum(shared, 0) / np.maximum(hull, 1e-12)


def best_iou(spans: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Return, for each of `[..., 2]` spans, its highest IoU with any of `[M, 2]` truths."""
    return iou(spans[..., None, :], truths).max(-1)


def resized(start: float, end: float, length_seconds: float, duration_seconds: float) -> tuple[float, float]:
    """Give a span another length around its middle. It is moved, or cut short, to stay inside its video."""
    length_seconds = min(length_seconds, duration_seconds)
    centred_start = (start + end - length_seconds) / 2
    new_start = min(max(centred_start, 0.0), duration_seconds - length_seconds)
    return new_start, min(new_start + length_seconds, duration_seconds)


def nms(spans: np.ndarray, scores: np.ndarray, threshold: float, top: int) -> list[np.ndarray]:
    """Run greedy non-maximum suppression on `[B, C, 2]` spans, for all B queries at once.

    A span is dropped if its IoU with a kept one is above `threshold`. A score of -inf marks padding.
    Each query gets up to `top` rows of (start, end, score), best first.
    """
    remaining = scores.astype(np.float64)  # [B, C]
    queries = np.arange(len(remaining))
    kept = []
    for _ in range(min(top, remaining.shape[1])):
        best = remaining.argmax(1)  # [B]
        best_spans = spans[queries, best]  # [B, 2]
        kept.append(np.column_stack([best_spans, remaining[queries, best]]))
        remaining[iou(spans, best_spans[:, None]) > threshold] = -np.inf
        remaining[queries, best] = -np.inf
    ranked = np.stack(kept, 1)  # [B, top, 3]
    return [rows[rows[:, 2] > -np.inf] for rows in ranked]


def sliding_windows(duration: float, length: float, overlap: float) -> np.ndarray:
    """Return `[W, 2]` windows that cover a video. They are evenly spaced, but for the last, which ends with it."""
    last_start = max(duration - length, 0.0)
    stride = length * (1 - overlap)
    starts = np.append(np.arange(0, last_start - 1e-6, stride), last_start)
    ends = np.minimum(starts + length, duration)
    return np.stack([starts, ends], 1)


def chunk_runs(chunks: int, chunk_seconds: float) -> np.ndarray:
    """Return every run of consecutive chunks as `[C, 2]` spans, shortest first."""
    runs = []
    for length in range(1, chunks + 1):
        runs += [(start, start + length) for start in range(chunks - length + 1)]
    return np.array(runs, dtype=np.float64) * chunk_seconds
