"""Where a moment begins and ends.

Each span around a peak gets a chance, from a weighted sum of a few cues. In a single take, which has no real change of
picture, the moment stays near a usual length. Where there are cuts, it is free to follow them.
docs/measurements.md says which videos chose the numbers below.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from momentloc.models import steps
from momentloc.models.curve import CONTEXT_SECONDS, EDGE_SECONDS, Curve, Grid, softmax

# A moment usually lasts this many times the square root of its video's seconds, of which only so many count.
LENGTH_FACTOR = 1.6
LONGEST_COUNTED_SECONDS = 100
# The spread of the logarithm of its length.
SINGLE_TAKE_SPREAD = 0.4
EDITED_SPREAD = 1.25

# A change of picture is a cosine distance. It is ordinary up to a multiple of the quiet quarter of the changes nearby,
# so that a small event stands out from a still camera and does not from a shaky one.
QUIET_QUANTILE = 0.25
QUIET_MULTIPLE = 12
LEAST_ORDINARY_CHANGE = 0.02
MOST_ORDINARY_CHANGE = 0.125
LASTING_SHARE = 1 / 3  # of a video that is too short for `EDGE_SECONDS`: what lasts this long is no flash
STRONGEST_CUT = 3  # in ordinary changes, beyond the first

NOISE_SHARE = 0.3  # of the ordinary change: added to the spread of the fit, so that a flat curve is not blown up
INSIDE_POWER = 0.4  # a good fit counts for more the longer it lasts, by this power of the length

Value = TypeVar("Value")


class Cues(NamedTuple, Generic[Value]):
    """What speaks for a span. The values are each cue's `[C]` measures, or its weight."""

    inside: Value  # how well the sentence fits there
    edges: Value  # the fit's rise at its start, and its fall at its end
    cuts: Value  # how far the changes of picture at its ends are beyond the ordinary
    opens_video: Value
    closes_video: Value
    longer: Value  # the logarithm of its length over the usual one
    unusual_length: Value  # half the square of that, in spreads
    later_in_video: Value  # its middle, as a share of the video
    later_than_peak: Value  # the distance from the peak to its middle, as a share of its length


ZERO_SHOT_WEIGHTS = Cues(
    inside=1.5,
    edges=1.5,
    cuts=1.25,
    opens_video=1.5,
    closes_video=1.5,
    longer=-1.0,  # with the next, this gives lengths a log-normal density
    unusual_length=-1.0,
    later_in_video=0.0,
    later_than_peak=0.0,
)


@dataclass(frozen=True)
class Rules:
    """What `adapt` may change."""

    weights: Cues[float] = ZERO_SHOT_WEIGHTS
    length_ratio: float = 1  # to zero-shot's usual length
    lead_seconds: float = 0  # added before each moment
    tail_seconds: float = 0


ZERO_SHOT_RULES = Rules()


def usual_seconds(duration_seconds: float) -> float:
    return LENGTH_FACTOR * min(duration_seconds, LONGEST_COUNTED_SECONDS) ** 0.5


@dataclass(frozen=True, eq=False)
class RuledCurve(Curve):
    rules: Rules = ZERO_SHOT_RULES
    offset: float = 0  # added to every score

    @cached_property
    def fit(self) -> np.ndarray:
        return super().fit + self.offset

    def spans_around(self, peak: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid = self.grid_around(peak, free)
        logits = np.array(self.rules.weights) @ np.array(self.cues(peak, grid)) + grid.log_counts
        return self.padded(grid.spans, self.rules.lead_seconds, self.rules.tail_seconds), softmax(logits)

    def cues(self, peak: int, grid: Grid) -> Cues[np.ndarray]:
        starts, ends, _ = grid
        step_count = len(self.fit)
        seconds = (ends - starts) * self.step_seconds
        middles = (starts + ends) / 2

        nearby_changes = self._changes_near(peak)
        quiet_change = np.quantile(nearby_changes, QUIET_QUANTILE)
        ordinary_change = min(LEAST_ORDINARY_CHANGE + QUIET_MULTIPLE * quiet_change, MOST_ORDINARY_CHANGE)
        strongest_cut = nearby_changes.max() / ordinary_change - 1
        length_spread = np.interp(strongest_cut, [0, 1], [SINGLE_TAKE_SPREAD, EDITED_SPREAD])
        longer = np.log(seconds / (self.rules.length_ratio * usual_seconds(self.video.duration_seconds)))

        fit_spread = np.hypot(self.fit.std(), NOISE_SHARE * ordinary_change)
        standard_fit = (self.fit - self.fit.mean()) / fit_spread
        rises = steps.rises(standard_fit, self.steps_in(EDGE_SECONDS))
        return Cues(
            inside=steps.span_means(standard_fit, starts, ends) * seconds**INSIDE_POWER,
            edges=rises[starts] - rises[ends],
            cuts=self._cuts(starts, ordinary_change) + self._cuts(ends, ordinary_change),
            opens_video=starts == 0,
            closes_video=ends == step_count,
            longer=longer,
            unusual_length=0.5 * (longer / length_spread) ** 2,
            later_in_video=middles / step_count,
            later_than_peak=(middles - peak - 0.5) / (ends - starts),
        )

    def _edges_standing_for(self, edges: np.ndarray, counts: np.ndarray, towards_peak: int) -> np.ndarray:
        """Where the fit jumps most, so that a long scene ends at its cut. The outermost edge stays."""
        chosen = edges.copy()
        for number in np.flatnonzero(counts[:-1] > 1).tolist():
            run = edges[number] + towards_peak * np.arange(counts[number])
            chosen[number] = run[np.abs(self.fit[run] - self.fit[run - 1]).argmax()]
        return chosen

    def _changes_near(self, peak: int) -> np.ndarray:
        reach = self.steps_in(CONTEXT_SECONDS)
        first = max(peak - reach, 1)
        end = min(peak + reach, len(self.fit))
        return self.picture_changes(np.arange(first, max(end, first + 1)))

    def _cuts(self, edges: np.ndarray, ordinary_change: float) -> np.ndarray:
        """A cut is both sudden, unlike a pan, and lasting, unlike a flash."""
        sudden = self.picture_changes(edges, reach_seconds=self.step_seconds)
        lasting_seconds = min(EDGE_SECONDS, LASTING_SHARE * self.video.duration_seconds)
        changes = np.minimum(sudden, self.picture_changes(edges, lasting_seconds))
        strengths = (changes / ordinary_change - 1).clip(0, STRONGEST_CUT)
        is_inside_video = (edges > 0) & (edges < len(self.fit))
        return np.where(is_inside_video, strengths, 0)
