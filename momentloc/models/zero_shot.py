"""Moments from an image-text model's frame scores, with nothing trained.

A moment is found at a peak of the score curve. Each span around the peak gets a chance, from how well the sentence
fits inside it, whether the picture and the score change at its ends, and its length. The answer is the span with the
highest expected IoU under those chances. docs/measurements.md says which videos chose the numbers below.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from momentloc import moments
from momentloc.models.scorer import Encoded, Scorer, Video
from momentloc.moments import TimedRows, unit

# Some frames score high for any sentence, so this share of each frame's mean score for unrelated ones is subtracted.
BACKGROUND_SHARE = 0.75

# A peak's score mixes the smoothed curve with its mean over the footage around it.
SMOOTHING_SECONDS = 1.0
CONTEXT_SECONDS = 30  # on each side
CONTEXT_SHARE = 0.4

# What makes a span likely.
NOISE = 0.01  # added to the spread of a video's cosines, so that a flat curve is not blown up
INSIDE_POWER = 0.4  # a good fit counts for more the longer it lasts, by this power of the length
EDGE_SECONDS = 6  # how much footage is compared on each side of a span's end
STEP_WEIGHT = 0.3  # of the score's rise at the start, and of its fall at the end
MOST_CHANGE = 4  # standard deviations; a greater change of picture counts for no more
LOG_LENGTH_SPREAD = 1.25  # of the prior over lengths

# Near the peak every step is tried as an end. Beyond that, each end is this much further than the one before.
EVERY_STEP_UP_TO = 24
GROWTH = 1.08

LIKELIEST_SPANS = 150  # that may be the answer
CONSIDERED_SPANS = 800  # that each of those is measured against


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
    from scipy.sparse import csr_array  # slow to import, and only `index` comes here

    kernel = _kernel(SMOOTHING_SECONDS / rows.step_seconds)
    smoothing_reach = len(kernel) // 2
    smoothed_steps = steps[:, None] + np.arange(-smoothing_reach, smoothing_reach + 1)
    smoothing_weights = np.broadcast_to((1 - CONTEXT_SHARE) * kernel, smoothed_steps.shape)

    context_reach = max(round(CONTEXT_SECONDS / rows.step_seconds), 1)
    context_steps = steps[:, None] + np.arange(-context_reach, context_reach + 1)
    is_inside = (context_steps >= 0) & (context_steps < rows.step_count)
    context_weights = np.where(is_inside, CONTEXT_SHARE, 0) / np.count_nonzero(is_inside, axis=1)[:, None]

    # Each vector is a weighted sum of a few rows, so all of them are one sparse product.
    weights = np.hstack([smoothing_weights, context_weights]).astype(np.float32)  # [len(steps), terms]
    row_of_step, _ = rows.steps()
    columns = row_of_step[np.hstack([smoothed_steps, context_steps]).clip(0, rows.step_count - 1)]
    first_terms = np.arange(len(steps) + 1) * weights.shape[1]
    mixing = csr_array((weights.ravel(), columns.ravel(), first_terms), shape=(len(steps), len(rows.vectors)))
    return mixing @ unit(rows.vectors)


class ZeroShot(Scorer):
    any_length = True
    comparable_scores = True
    has_score_curve = True

    def __init__(self, background: np.ndarray | None) -> None:
        """`background` is the mean unit vector of many unrelated sentences; None when the query is a picture."""
        self.background = background

    def as_query(self, vectors: np.ndarray) -> Any:
        whole = unit(vectors[-1])  # an image-text model's last vector stands for the whole sentence
        return whole if self.background is None else whole - BACKGROUND_SHARE * self.background

    def index_probe(self, vectors: np.ndarray) -> np.ndarray:
        return self.as_query(vectors)

    def videos_needed(self, top: int) -> int:
        return top

    def score_curve(self, video: Encoded, query: Any) -> "Curve":
        return Curve(video, query)

    def encode(self, videos: Sequence[Video]) -> list[Encoded]:
        encoded = []
        for video in videos:
            assert video.read_timed
            rows = video.read_timed()
            row_of_step, seen = rows.steps()
            tensors = {
                "rows": unit(rows.vectors),  # [rows, D]
                "row_of_step": row_of_step,  # [steps]
                "seen": seen,  # [steps]
                "step_seconds": np.array(rows.step_seconds),
            }
            encoded.append(Encoded(video.duration_seconds, tensors))
        return encoded

    def predict(self, videos: Sequence[Encoded], words: Sequence[Any], top: int) -> list[np.ndarray]:
        curves = (self.score_curve(video, query) for video, query in zip(videos, words, strict=True))
        return [np.array(list(islice(curve.moments(), top))) for curve in curves]

    def weigh_spans(self, video: Encoded, words: Any) -> np.ndarray:
        curve = self.score_curve(video, words)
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
        """`[C]`, adding up to 1."""
        deviations = (self.log_seconds - np.log(rules.usual_seconds)) / LOG_LENGTH_SPREAD
        length = -0.5 * deviations**2 - self.log_seconds  # the log of a log-normal density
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
        """`[steps]`: each frame's product with the query."""
        products = (self.video.tensors["rows"] @ self.query).astype(np.float64)
        return products[self.video.tensors["row_of_step"]]

    @cached_property
    def standard_fit(self) -> np.ndarray:
        """`[steps]`: the fit, in standard deviations from this video's mean."""
        return (self.fit - self.fit.mean()) / np.hypot(self.fit.std(), NOISE)

    @cached_property
    def peaks(self) -> np.ndarray:
        """`[steps]`: the score of a moment found there."""
        steps = np.arange(len(self.fit))
        reach = self._steps(CONTEXT_SECONDS)
        context = self._means(self.fit, steps - reach, steps + reach + 1)
        smooth = _smoothed(self.fit, SMOOTHING_SECONDS / self.step_seconds)
        return np.where(self.seen, (1 - CONTEXT_SHARE) * smooth + CONTEXT_SHARE * context, -np.inf)

    def score_of(self, start_seconds: float, end_seconds: float) -> float:
        """Of a span that some other scorer chose."""
        first = min(int(start_seconds / self.step_seconds + 0.5), len(self.peaks) - 1)
        last = max(int(end_seconds / self.step_seconds + 0.5), first)
        return float(self.peaks[first : last + 1].max())

    def moments(self) -> Iterator[tuple[float, float, float]]:
        """(start, end, score), best first. None overlaps another, or is only another's shoulder."""
        free = self.seen.copy()  # steps that no moment holds yet
        may_peak = self.seen.copy()
        while may_peak.any():
            peak = int(np.where(may_peak, self.peaks, -np.inf).argmax())
            span = best_guess(*self.spans_around(peak, free))
            start_seconds, end_seconds = self.seconds(span).tolist()
            yield start_seconds, end_seconds, float(self.peaks[peak])

            # The rest of this rise of the curve would only find the same scene again.
            first, end = span
            free[first:end] = False
            half_height = (self.peaks[peak] + self.peaks[self.seen].min()) / 2
            scene_first, scene_end = _run_around(peak, (self.peaks >= half_height) | ~free)
            margin = self._steps(SMOOTHING_SECONDS)
            may_peak[max(min(scene_first, first) - margin, 0) : max(scene_end, end) + margin] = False

    def spans_around(self, peak: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[C, 2]` spans of free steps that hold the peak, and `[C]` chances."""
        evidence = self.evidence_around(peak, free)
        rules = self.rules
        padding = np.round(np.array([-rules.lead_seconds, rules.tail_seconds]) / self.step_seconds).astype(int)
        padded = (evidence.spans + padding).clip(evidence.spans.min(0), evidence.spans.max(0))
        return padded, evidence.chances(rules)

    def evidence_around(self, peak: int, free: np.ndarray) -> Evidence:
        low, high = _run_around(peak, free)
        before, start_widths = _offsets(peak - low)
        after, end_widths = _offsets(high - peak - 1)
        starts = peak - before
        ends = peak + 1 + after
        change = self._changes(np.concatenate([starts, ends]))
        rise = self._rises(self.standard_fit)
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
        reach = np.arange(self._steps(EDGE_SECONDS))
        before = self._mean_picture(cuts[:, None] - 1 - reach)
        after = self._mean_picture(cuts[:, None] + reach)
        distance = 1 - (before * after).sum(1)
        unusual = (distance - distance.mean()) / (distance.std() + 1e-3)
        is_end_of_video = (cuts == 0) | (cuts >= len(self.fit))
        return np.where(is_end_of_video, 1, unusual.clip(max=MOST_CHANGE))

    def _mean_picture(self, steps: np.ndarray) -> np.ndarray:
        """`[N, D]` unit vectors, for `[N, reach]` steps."""
        row_numbers = self.video.tensors["row_of_step"][steps.clip(0, len(self.fit) - 1)]
        return unit(self.video.tensors["rows"][row_numbers].sum(1))

    def _rises(self, values: np.ndarray) -> np.ndarray:
        """`[steps + 1]`: the mean after each cut, less the mean before it."""
        cuts = np.arange(len(values) + 1)
        reach = self._steps(EDGE_SECONDS)
        return self._means(values, cuts, cuts + reach) - self._means(values, cuts - reach, cuts)

    @staticmethod
    def _means(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Over the part of each span that is in the video; 0 where none is."""
        totals = np.concatenate([[0], values.cumsum()])
        firsts = firsts.clip(0, len(values))
        ends = ends.clip(0, len(values))
        return (totals[ends] - totals[firsts]) / np.maximum(ends - firsts, 1)

    def _steps(self, seconds: float) -> int:
        return max(round(seconds / self.step_seconds), 1)


def best_guess(spans: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The span with the highest expected IoU, if each of the `[C, 2]` spans is the truth with its chance."""
    order = np.argsort(-chances, kind="stable")[:CONSIDERED_SPANS]
    considered = spans[order].astype(np.float32)
    expected = moments.iou(considered[:LIKELIEST_SPANS, None], considered) @ chances[order].astype(np.float32)
    return spans[order[expected.argmax()]]


def _offsets(most: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances from 0 to `most`, and how many steps each stands for."""
    offsets = [0]
    while offsets[-1] < most:
        last = offsets[-1]
        following = last + 1 if last < EVERY_STEP_UP_TO else round(last * GROWTH)
        offsets.append(min(following, most))
    return np.array(offsets), np.diff(offsets, prepend=-1)


def _run_around(step: int, mask: np.ndarray) -> tuple[int, int]:
    """The first step, and the one after the last, of the unbroken run of true steps that holds `step`."""
    stops = np.concatenate([[-1], np.flatnonzero(~mask), [len(mask)]])
    after = np.searchsorted(stops, step, "right")
    return int(stops[after - 1]) + 1, int(stops[after])


def _kernel(spread_steps: float) -> np.ndarray:
    """A Gaussian that adds up to 1."""
    reach = int(np.ceil(3 * spread_steps))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / spread_steps) ** 2)
    return kernel / kernel.sum()


def _smoothed(values: np.ndarray, spread_steps: float) -> np.ndarray:
    kernel = _kernel(spread_steps)
    return np.convolve(np.pad(values, len(kernel) // 2, "edge"), kernel, "valid")
