"""The chances of the spans around a peak, under the rules that these runs were fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from momentloc.models import steps
from momentloc.models.curve import EDGE_SECONDS, Curve, Grid, softmax

NOISE = 0.01  # added to the spread of a video's cosines, so that a flat curve is not blown up
INSIDE_POWER = 0.4  # a good fit counts for more the longer it lasts, by this power of the length
STEP_WEIGHT = 0.3  # of the score's rise at the start, and of its fall at the end
MOST_CHANGE = 4  # standard deviations; a greater change of picture counts for no more
LOG_LENGTH_SPREAD = 1.25  # of the prior over lengths


@dataclass(frozen=True)
class Format2Rules:
    usual_seconds: float = 16
    inside_weight: float = 1.25
    change_weight: float = 0.7
    lead_seconds: float = 0  # added before each moment
    tail_seconds: float = 0


@dataclass(frozen=True, eq=False)
class Format2Curve(Curve):
    rules: Format2Rules

    @cached_property
    def standard_fit(self) -> np.ndarray:
        """`[steps]`: the fit, in standard deviations from this video's mean."""
        return (self.fit - self.fit.mean()) / np.hypot(self.fit.std(), NOISE)

    def spans_around(self, peak: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rules = self.rules
        grid = self.grid_around(peak, free)
        seconds = (grid.ends - grid.starts) * self.step_seconds
        inside = steps.span_means(self.standard_fit, grid.starts, grid.ends) * seconds**INSIDE_POWER
        rises = steps.rises(self.standard_fit, self.steps_in(EDGE_SECONDS))
        edges = STEP_WEIGHT * (rises[grid.starts] - rises[grid.ends])
        deviations = np.log(seconds / rules.usual_seconds) / LOG_LENGTH_SPREAD
        length = -0.5 * deviations**2 - np.log(seconds)  # the log of a log-normal density
        changes = self._changes(grid)
        logits = grid.log_counts + edges + rules.change_weight * changes + rules.inside_weight * inside + length
        return self.padded(grid.spans, rules.lead_seconds, rules.tail_seconds), softmax(logits)

    def _changes(self, grid: Grid) -> np.ndarray:
        """`[C]`: how unusually the picture differs across each span's ends. The video's own are fair places to cut."""
        edges, places = np.unique(grid.spans, return_inverse=True)
        distances = self.picture_changes(edges)
        unusual = (distances - distances.mean()) / (distances.std() + 1e-3)
        is_end_of_video = (edges == 0) | (edges >= len(self.fit))
        return np.where(is_end_of_video, 1, unusual.clip(max=MOST_CHANGE))[places].sum(1)
