"""The confidence stage for pictures. It always asks the image-text model, whichever scorer chose the moments."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from momentloc.encoders.phrase_bank import PhraseBank
from momentloc.models.curve import Curve
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import ZeroShot
from momentloc.moments import Moment
from momentloc.results import LIKELY
from momentloc.scoring.confidence import Scale, Yardstick

log = logging.getLogger(__name__)

# A query fits throughout a video if its moment covers this share of it, or if that share of its steps would match.
MOST_OF_VIDEO = 0.5
NEARLY_ALL_STEPS = 0.8
REMEMBERED_CURVES = 8


@dataclass(frozen=True)
class Judge:
    bank: PhraseBank
    scorer: ZeroShot  # or an adapted one, whose labels then count
    chose_the_hits: bool  # if so, the hits' scores are its own

    def judged(
        self,
        hits: Sequence[Moment],
        words: np.ndarray,
        yardstick: Yardstick,
        video_of: Callable[[str], Video],
        doubt: float,
    ) -> list[Moment]:
        """Give each of a search's hits, best first, its `confidence` and `throughout`."""
        probe = self.scorer.as_query(words)

        @lru_cache(REMEMBERED_CURVES)
        def curve_of(video: str) -> Curve:
            [encoded] = self.scorer.encode([video_of(video)])
            return probe.curve(encoded)

        def score_of(hit: Moment) -> float:
            return hit.score if self.chose_the_hits else curve_of(hit.video).score_of(hit.start, hit.end)

        scale = Scale.of(self.bank, yardstick, words, probe, best_score=score_of(hits[0]))
        scale = replace(scale, doubt=doubt)
        if scale.sense <= LIKELY and scale.even_score is None:
            log.warning("The picture model makes little more of this query than of nonsense. Try other words")
        judged = {}
        for number, hit in sorted(enumerate(hits), key=lambda pair: pair[1].video):  # so that each is read once
            curve = curve_of(hit.video)
            low_score = float(np.quantile(curve.peaks[curve.seen], 1 - NEARLY_ALL_STEPS))
            throughout = covers_most(hit, curve.video.duration_seconds) or scale.confidence(low_score) >= LIKELY
            judged[number] = replace(hit, confidence=scale.confidence(score_of(hit)), throughout=throughout)
        return [judged[number] for number in range(len(hits))]


def covers_most(hit: Moment, duration_seconds: float) -> bool:
    return hit.end - hit.start > MOST_OF_VIDEO * duration_seconds
