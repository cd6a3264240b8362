"""How well one query fits each step of one video, and the moments at the peaks of that curve."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from momentloc import moments
from momentloc.models import steps
from momentloc.models.scorer import Encoded
from momentloc.moments import TimedRows, unit

# A peak's score mixes the smoothed curve with its mean over the footage around it.
SMOOTHING_SECONDS = 1.0
CONTEXT_SECONDS = 30  # on each side
CONTEXT_SHARE = 0.4

EDGE_SECONDS = 6  # how much footage is compared on each side of a span's end

# Near the peak every step is tried as an end. Beyond that, each end is this much further than the one before.
EVERY_STEP_UP_TO = 24
GROWTH = 1.08

LIKELIEST_SPANS = 150  # that may be the answer
CONSIDERED_SPANS = 800  # that each of those is measured against


class Grid(NamedTuple):
    """The C spans around a peak that are tried: each pair of some starts and some ends."""

    starts: np.ndarray  # [C]
    ends: np.ndarray  # [C]
    log_counts: np.ndarray  # [C]: of how many spans each stands for, since far ends are sparse

    @property
    def spans(self) -> np.ndarray:
        return np.column_stack([self.starts, self.ends])


@dataclass(frozen=True, eq=False)
class Curve(ABC):
    """Spans are in steps. A subclass says how likely each span around a peak is."""

    video: Encoded
    query: np.ndarray  # [D]

    @abstractmethod
    def spans_around(self, peak: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[C, 2]` spans of free steps that hold the peak, and `[C]` chances that add up to 1."""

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
    def peaks(self) -> np.ndarray:
        """`[steps]`: the score of a moment found there."""
        each_step = np.arange(len(self.fit))
        reach = self.steps_in(CONTEXT_SECONDS)
        context = steps.span_means(self.fit, each_step - reach, each_step + reach + 1)
        smooth = steps.smoothed(self.fit, SMOOTHING_SECONDS / self.step_seconds)
        return np.where(self.seen, (1 - CONTEXT_SHARE) * smooth + CONTEXT_SHARE * context, -np.inf)

    def score_of(self, start_seconds: float, end_seconds: float) -> float:
        """The score of a span that a label or another scorer chose."""
        first = min(int(start_seconds / self.step_seconds + 0.5), len(self.peaks) - 1)
        last = max(int(end_seconds / self.step_seconds + 0.5), first)
        return float(self.peaks[first : last + 1].max())

    def moments(self, length_seconds: float | None = None) -> Iterator[tuple[float, float, float]]:
        """(start, end, score), best first. None overlaps another, or is only another's shoulder."""
        free = self.seen.copy()  # steps that no moment holds yet
        may_peak = self.seen.copy()
        while may_peak.any():
            peak = int(np.where(may_peak, self.peaks, -np.inf).argmax())
            if length_seconds is None:
                span = best_guess(*self.spans_around(peak, free))
                start_seconds, end_seconds = self.seconds(span).tolist()
            else:
                span = self._best_window(peak, free, length_seconds)
                start_seconds, end_seconds = self._exactly(span, length_seconds)
            yield start_seconds, end_seconds, float(self.peaks[peak])

            # The rest of this rise of the curve would only find the same scene again.
            first, end = span
            free[first:end] = False
            half_height = (self.peaks[peak] + self.peaks[self.seen].min()) / 2
            scene_first, scene_end = steps.run_around(peak, (self.peaks >= half_height) | ~free)
            margin = self.steps_in(SMOOTHING_SECONDS)
            may_peak[max(min(scene_first, first) - margin, 0) : max(scene_end, end) + margin] = False

    def grid_around(self, peak: int, free: np.ndarray) -> Grid:
        low, high = steps.run_around(peak, free)
        before, start_counts = _offsets(peak - low)
        after, end_counts = _offsets(high - peak - 1)
        start_edges = self._edges_standing_for(peak - before, start_counts, towards_peak=1)
        end_edges = self._edges_standing_for(peak + 1 + after, end_counts, towards_peak=-1)
        starts, ends = np.meshgrid(start_edges, end_edges, indexing="ij")
        return Grid(starts.ravel(), ends.ravel(), np.log(np.outer(start_counts, end_counts)).ravel())

    def picture_changes(self, edges: np.ndarray, reach_seconds: float = EDGE_SECONDS) -> np.ndarray:
        """The cosine distance between the footage before and after each of some edges between steps."""
        distinct, place = np.unique(edges, return_inverse=True)
        reach = np.arange(self.steps_in(reach_seconds))
        before = self._mean_picture(distinct[:, None] - 1 - reach)
        after = self._mean_picture(distinct[:, None] + reach)
        return (1 - np.vecdot(before, after))[place]

    def padded(self, spans: np.ndarray, lead_seconds: float, tail_seconds: float) -> np.ndarray:
        """Move the ends of a grid's `[C, 2]` spans outwards. They stay among the free steps, and keep their peak."""
        padding = np.round(np.array([-lead_seconds, tail_seconds]) / self.step_seconds).astype(int)
        return (spans + padding).clip(spans.min(0), spans.max(0))

    def seconds(self, spans: np.ndarray) -> np.ndarray:
        """A change happened somewhere between two sampled frames; halfway is the best guess."""
        duration = self.video.duration_seconds
        return np.where(spans == len(self.fit), duration, np.clip((spans - 0.5) * self.step_seconds, 0, duration))

    def steps_in(self, seconds: float) -> int:
        return max(round(seconds / self.step_seconds), 1)

    def _edges_standing_for(self, edges: np.ndarray, counts: np.ndarray, towards_peak: int) -> np.ndarray:
        """One edge for each run of `counts` edges that begins at one of `edges`."""
        return edges

    def _mean_picture(self, step_numbers: np.ndarray) -> np.ndarray:
        """`[N, D]` unit vectors, for `[N, reach]` steps."""
        row_numbers = self.video.tensors["row_of_step"][step_numbers.clip(0, len(self.fit) - 1)]
        return unit(self.video.tensors["rows"][row_numbers].sum(1))

    def _best_window(self, peak: int, free: np.ndarray, length_seconds: float) -> np.ndarray:
        """The span of that length, or of all the free steps around the peak, that holds it and fits best."""
        low, high = steps.run_around(peak, free)
        length = min(int(np.ceil(length_seconds / self.step_seconds)), high - low)
        firsts = np.arange(max(peak + 1 - length, low), min(peak, high - length) + 1)
        fits = steps.span_means(self.fit, firsts, firsts + length)
        # Many windows fit a short event in still footage equally well. The middle one has it in its middle.
        best = firsts[np.isclose(fits, fits.max(), rtol=0, atol=1e-7)]
        first = best[len(best) // 2]
        span = np.array([first, first + length])
        # The first and the last step of a video stand for less than a whole step's time.
        while np.ptp(self.seconds(span)) < length_seconds - 1e-9 and np.ptp(span) < high - low:
            span += (0, 1) if span[1] < high else (-1, 0)
        return span

    def _exactly(self, span: np.ndarray, length_seconds: float) -> tuple[float, float]:
        """A window's seconds, trimmed to the asked length. It is shorter if there was no room for that."""
        start, end = self.seconds(span).tolist()
        excess = max(end - start - length_seconds, 0)
        return start + excess / 2, end - excess / 2


def best_guess(spans: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The span with the highest expected IoU, if each of the `[C, 2]` spans is the truth with its chance."""
    order = np.argsort(-chances, kind="stable")[:CONSIDERED_SPANS]
    considered = spans[order].astype(np.float32)
    expected = moments.iou(considered[:LIKELIEST_SPANS, None], considered) @ chances[order].astype(np.float32)
    return spans[order[expected.argmax()]]


def softmax(logits: np.ndarray) -> np.ndarray:
    chances = np.exp(logits - logits.max())
    return chances / chances.sum()


def peak_vectors(rows: TimedRows, at_steps: np.ndarray) -> np.ndarray:
    """`[len(at_steps), D]`: a query's product with these is `Curve.peaks` there, which is linear in the rows."""
    from scipy.sparse import csr_array  # slow to import, and only `index` comes here

    kernel = steps.gaussian(SMOOTHING_SECONDS / rows.step_seconds)
    smoothing_reach = len(kernel) // 2
    smoothed_steps = at_steps[:, None] + np.arange(-smoothing_reach, smoothing_reach + 1)
    smoothing_weights = np.broadcast_to((1 - CONTEXT_SHARE) * kernel, smoothed_steps.shape)

    context_reach = max(round(CONTEXT_SECONDS / rows.step_seconds), 1)
    context_steps = at_steps[:, None] + np.arange(-context_reach, context_reach + 1)
    is_inside = (context_steps >= 0) & (context_steps < rows.step_count)
    context_weights = np.where(is_inside, CONTEXT_SHARE, 0) / np.count_nonzero(is_inside, axis=1)[:, None]

    # Each vector is a weighted sum of a few rows, so all of them are one sparse product.
    weights = np.hstack([smoothing_weights, context_weights]).astype(np.float32)  # [len(at_steps), terms]
    row_of_step, _ = rows.steps()
    columns = row_of_step[np.hstack([smoothed_steps, context_steps]).clip(0, rows.step_count - 1)]
    first_terms = np.arange(len(at_steps) + 1) * weights.shape[1]
    mixing = csr_array((weights.ravel(), columns.ravel(), first_terms), shape=(len(at_steps), len(rows.vectors)))
    return mixing @ unit(rows.vectors)


def _offsets(most: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances from 0 to `most`, and how many steps each stands for."""
    offsets = [0]
    while offsets[-1] < most:
        last = offsets[-1]
        following = last + 1 if last < EVERY_STEP_UP_TO else round(last * GROWTH)
        offsets.append(min(following, most))
    return np.array(offsets), np.diff(offsets, prepend=-1)
