"""Moments from an image-text model's frame scores, with nothing trained.

A moment is found at a peak of the score curve. Each span around the peak gets a chance, from how well the sentence
fits inside it, whether the picture and the score change at its ends, and its length. The answer is the span with the
highest expected IoU under those chances. docs/measurements.md says which videos chose the numbers below.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from typing import Any, TypeVar

import numpy as np

from momentloc import moments
from momentloc.models.scorer import Encoded, Scorer, Video
from momentloc.moments import TimedRows, unit

BACKGROUND_SHARE = 0.75  # of what any sentence scores on a frame, which is taken off
SMOOTHING_SECONDS = 1.0
CONTEXT_SECONDS, CONTEXT_SHARE = 30, 0.4  # a peak counts for more where the footage around it fits too
NOISE = 0.01  # of the cosine, so that a flat curve is not blown up
INSIDE_POWER = 0.4
EDGE_SECONDS, STEP_WEIGHT = 6, 0.3
MOST_CHANGE = 4  # standard deviations
LOG_LENGTH_SPREAD = 1.25
EVERY_STEP_UP_TO, GROWTH = 24, 1.08  # ends further from the peak are tried more sparsely
LIKELIEST, CONSIDERED = 150, 800  # spans that may be the answer, and that it is measured against

Owner = TypeVar("Owner")


@dataclass(frozen=True)
class Rules:
    """What `adapt` may change."""

    usual_seconds: float = 16
    inside_weight: float = 1.25
    change_weight: float = 0.7
    lead_seconds: float = 0  # added before each moment
    tail_seconds: float = 0


def peak_vectors(rows: TimedRows, steps: np.ndarray) -> np.ndarray:
    """`[len(steps), D]`: a query's product with these is `Curve.peaks` at those steps, which is linear in the rows."""
    from scipy.sparse import csr_array

    reach, kernel = max(round(CONTEXT_SECONDS / rows.step_seconds), 1), _kernel(SMOOTHING_SECONDS / rows.step_seconds)
    near, around = (steps[:, None] + np.arange(-n, n + 1) for n in (len(kernel) // 2, reach))
    inside = (around >= 0) & (around < rows.step_count)
    weights = np.hstack(
        [np.broadcast_to((1 - CONTEXT_SHARE) * kernel, near.shape), CONTEXT_SHARE * inside / inside.sum(1)[:, None]]
    )
    columns = rows.steps()[0][np.hstack([near, around]).clip(0, rows.step_count - 1)]
    starts = np.arange(len(steps) + 1) * weights.shape[1]
    mixing = csr_array((weights.ravel().astype(np.float32), columns.ravel(), starts), (len(steps), len(rows.vectors)))
    return mixing @ unit(rows.vectors)


class ZeroShot(Scorer):
    any_length = True
    comparable_scores = True

    def __init__(self, background: np.ndarray | None) -> None:
        """`background` is the mean unit vector of many unrelated sentences; None when the query is a picture."""
        self.background = background

    def as_query(self, vectors: np.ndarray) -> Any:
        whole = unit(vectors[-1])
        return whole if self.background is None else whole - BACKGROUND_SHARE * self.background

    def curve(self, video: Encoded, query: Any) -> "Curve":
        return Curve(video, query)

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            assert video.read_timed
            rows = video.read_timed()
            row_of_step, seen = rows.steps()
            tensors = {"rows": unit(rows.vectors), "row_of_step": row_of_step, "seen": seen}
            encoded.append(Encoded(video.duration_seconds, tensors | {"step_seconds": np.array(rows.step_seconds)}))
        return encoded

    def predict(self, videos: Sequence[Encoded], words: Sequence[Any], top: int) -> list[np.ndarray]:
        curves = (self.curve(video, query) for video, query in zip(videos, words, strict=True))
        return [np.array(list(islice(curve.moments(), top))) for curve in curves]

    def best_of(
        self, videos: Iterable[tuple[Owner, Encoded]], vectors: np.ndarray, top: int, per_video: int
    ) -> list[tuple[Owner, tuple[float, float, float]]]:
        """The best moments of many videos. Boundaries are worked out only for the peaks that can be among them."""
        query = self.as_query(vectors)
        curves = ((owner, self.curve(video, query)) for owner, video in videos)
        highest = heapq.nlargest(top, curves, key=lambda pair: pair[1].peaks.max())
        each = [zip(repeat(owner), islice(curve.moments(), per_video)) for owner, curve in highest]
        return list(islice(heapq.merge(*each, key=lambda pair: -pair[1][2]), top))

    def weigh_spans(self, video: Encoded, words: Any) -> np.ndarray:
        curve = self.curve(video, words)
        spans, chances = curve.spans_around(int(curve.peaks.argmax()), curve.seen)
        return np.column_stack([curve.seconds(spans), chances])

    def finest_seconds(self, video: Encoded) -> float:
        return float(video.tensors["step_seconds"])


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each of C spans around a peak."""

    spans: np.ndarray  # [C, 2]
    log_seconds: np.ndarray
    inside: np.ndarray  # how well the sentence fits there
    change: np.ndarray  # of the picture, at both ends
    edges: np.ndarray  # the score's rise and fall, and how many spans this one stands for

    def chances(self, rules: Rules) -> np.ndarray:
        length = -0.5 * ((self.log_seconds - np.log(rules.usual_seconds)) / LOG_LENGTH_SPREAD) ** 2 - self.log_seconds
        logits = self.edges + rules.change_weight * self.change + rules.inside_weight * self.inside + length
        chances = np.exp(logits - logits.max())
        return chances / chances.sum()


@dataclass(frozen=True, eq=False)
class Curve:
    """How well one query fits each step of one video. Spans are in steps: (first, after the last)."""

    video: Encoded
    query: np.ndarray
    rules: Rules = Rules()

    @cached_property
    def step_seconds(self) -> float:
        return float(self.video.tensors["step_seconds"])

    @property
    def seen(self) -> np.ndarray:
        """`[steps]`: false where the video is damaged."""
        return self.video.tensors["seen"]

    @cached_property
    def fit(self) -> np.ndarray:
        return (self.video.tensors["rows"] @ self.query).astype(np.float64)[self.video.tensors["row_of_step"]]

    @cached_property
    def standard_fit(self) -> np.ndarray:
        return (self.fit - self.fit.mean()) / np.hypot(self.fit.std(), NOISE)

    @cached_property
    def peaks(self) -> np.ndarray:
        """`[steps]`: the score of a moment found there."""
        steps, reach = np.arange(len(self.fit)), self._steps(CONTEXT_SECONDS)
        context = self._means(self.fit, steps - reach, steps + reach + 1)
        smooth = _smoothed(self.fit, SMOOTHING_SECONDS / self.step_seconds)
        return np.where(self.seen, (1 - CONTEXT_SHARE) * smooth + CONTEXT_SHARE * context, -np.inf)

    def score_of(self, start_seconds: float, end_seconds: float) -> float:
        """Of a span that some other scorer chose."""
        first = min(int(start_seconds / self.step_seconds + 0.5), len(self.peaks) - 1)
        return float(self.peaks[first : max(int(end_seconds / self.step_seconds + 0.5), first) + 1].max())

    def moments(self) -> Iterator[tuple[float, float, float]]:
        """(start, end, score), best first. None overlaps another, or is only another's shoulder."""
        free, may_peak = self.seen.copy(), self.seen.copy()
        while may_peak.any():
            peak = int(np.where(may_peak, self.peaks, -np.inf).argmax())
            first, end = span = best_guess(*self.spans_around(peak, free))
            start_seconds, end_seconds = self.seconds(span).tolist()
            yield start_seconds, end_seconds, float(self.peaks[peak])
            free[first:end] = False
            half_height = (self.peaks[peak] + self.peaks[self.seen].min()) / 2
            scene = _run_around(peak, (self.peaks >= half_height) | ~free)
            margin = self._steps(SMOOTHING_SECONDS)
            may_peak[max(min(scene[0], first) - margin, 0) : max(scene[1], end) + margin] = False

    def spans_around(self, peak: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[C, 2]` spans of free steps that hold the peak, and `[C]` chances."""
        evidence, rules = self.evidence_around(peak, free), self.rules
        padding = np.round(np.array([-rules.lead_seconds, rules.tail_seconds]) / self.step_seconds).astype(int)
        padded = (evidence.spans + padding).clip(evidence.spans.min(0), evidence.spans.max(0))
        return padded, evidence.chances(rules)

    def evidence_around(self, peak: int, free: np.ndarray) -> Evidence:
        low, high = _run_around(peak, free)
        (before, start_widths), (after, end_widths) = _offsets(peak - low), _offsets(high - peak - 1)
        starts, ends = peak - before, peak + 1 + after
        change, rise = self._changes(np.concatenate([starts, ends])), self._rises(self.standard_fit)
        opening = STEP_WEIGHT * rise[starts] + np.log(start_widths)
        closing = -STEP_WEIGHT * rise[ends] + np.log(end_widths)
        seconds = (ends - starts[:, None]) * self.step_seconds  # [starts, ends]
        return Evidence(
            spans=np.stack(np.broadcast_arrays(starts[:, None], ends), 2).reshape(-1, 2),
            log_seconds=np.log(seconds).ravel(),
            inside=(self._means(self.standard_fit, starts[:, None], ends) * seconds**INSIDE_POWER).ravel(),
            change=(change[: len(starts), None] + change[len(starts) :]).ravel(),
            edges=(opening[:, None] + closing).ravel(),
        )

    def seconds(self, spans: np.ndarray) -> np.ndarray:
        """A change happened somewhere between two sampled frames; halfway is the best guess."""
        duration = self.video.duration_seconds
        return np.where(spans == len(self.fit), duration, np.clip((spans - 0.5) * self.step_seconds, 0, duration))

    def _changes(self, cuts: np.ndarray) -> np.ndarray:
        """How unusually the picture differs across each cut. The video's own ends are fair places to cut."""
        tensors, reach, last = self.video.tensors, np.arange(self._steps(EDGE_SECONDS)), len(self.fit) - 1
        sides = cuts[:, None] - 1 - reach, cuts[:, None] + reach
        before, after = (unit(tensors["rows"][tensors["row_of_step"][side.clip(0, last)]].sum(1)) for side in sides)
        distance = 1 - (before * after).sum(1)
        unusual = (distance - distance.mean()) / (distance.std() + 1e-3)
        return np.where((cuts == 0) | (cuts > last), 1, unusual.clip(max=MOST_CHANGE))

    def _rises(self, values: np.ndarray) -> np.ndarray:
        """`[steps + 1]`: the mean after each cut, less the mean before it."""
        cuts, reach = np.arange(len(values) + 1), self._steps(EDGE_SECONDS)
        return self._means(values, cuts, cuts + reach) - self._means(values, cuts - reach, cuts)

    @staticmethod
    def _means(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Over the part of each span that is in the video; 0 where none is."""
        totals = np.concatenate([[0], values.cumsum()])
        firsts, ends = firsts.clip(0, len(values)), ends.clip(0, len(values))
        return (totals[ends] - totals[firsts]) / np.maximum(ends - firsts, 1)

    def _steps(self, seconds: float) -> int:
        return max(round(seconds / self.step_seconds), 1)


def best_guess(spans: np.ndarray, chances: np.ndarray) -> np.ndarray:
    order = np.argsort(-chances, kind="stable")[:CONSIDERED]
    considered = spans[order].astype(np.float32)
    expected = moments.iou(considered[:LIKELIEST, None], considered) @ chances[order].astype(np.float32)
    return spans[order[expected.argmax()]]


def _offsets(most: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances from 0 to `most`, and how many steps each stands for."""
    offsets = [0]
    while (last := offsets[-1]) < most:
        offsets.append(min(last + 1 if last < EVERY_STEP_UP_TO else round(last * GROWTH), most))
    return np.array(offsets), np.diff(offsets, prepend=-1)


def _run_around(step: int, true: np.ndarray) -> tuple[int, int]:
    stops = np.concatenate([[-1], np.flatnonzero(~true), [len(true)]])
    after = np.searchsorted(stops, step, "right")
    return int(stops[after - 1]) + 1, int(stops[after])


def _kernel(spread_steps: float) -> np.ndarray:
    reach = int(np.ceil(3 * spread_steps))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / spread_steps) ** 2)
    return kernel / kernel.sum()


def _smoothed(values: np.ndarray, spread_steps: float) -> np.ndarray:
    kernel = _kernel(spread_steps)
    return np.convolve(np.pad(values, len(kernel) // 2, "edge"), kernel, "valid")
