"""How likely one sentence is at each step of a video's pictures, for places that something else has proposed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from momentloc.models.curve import Curve
from momentloc.models.scorer import Video
from momentloc.moments import Moment
from momentloc.scoring.confidence import Scale, Yardstick
from momentloc.scoring.judge import Judge
from momentloc.store.caching import remembering


class Gauge:
    def __init__(self, judge: Judge, words: np.ndarray, yardstick: Yardstick, video_of: Callable[[str], Video]) -> None:
        self._scorer = judge.scorer
        self._probe = judge.scorer.as_query(words)
        self._scale = Scale.of(judge.bank, yardstick, words, self._probe, best_score=-np.inf)
        self._video_of = video_of
        self._curve = remembering(1, self._read_curve)

    def steps_of(self, hit: Moment) -> tuple[np.ndarray, np.ndarray]:
        """The `[steps]` numbers of the frames within a hit, or of the nearest; and `[steps + 1]` edges in seconds."""
        curve = self._curve(hit.video)
        step_count = len(curve.peaks)
        first = min(int(np.ceil(hit.start / curve.step_seconds)), step_count - 1)
        end = int(np.clip(np.ceil(hit.end / curve.step_seconds), first + 1, step_count))
        inner_edges_seconds = curve.seconds(np.arange(first + 1, end))
        return np.arange(first, end), np.array([hit.start, *inner_edges_seconds, hit.end])

    def scores(self, video: str) -> np.ndarray:
        """`[steps]`."""
        return self._curve(video).peaks

    def chances(self, scores: np.ndarray, best_score: float = -np.inf) -> np.ndarray:
        """The confidence of each score. With no `best_score`, each is judged as if it were the search's best."""
        scale = replace(self._scale, best_score=best_score)
        return np.array([scale.confidence(float(score)) for score in scores])

    def _read_curve(self, video: str) -> Curve:
        [encoded] = self._scorer.encode([self._video_of(video)])
        return self._probe.curve(encoded)
