"""How far to trust a hit.

A score means little alone: it depends on the model, on the footage, and on how much footage there is. So it is compared
with the scores that a bank of other phrases gets on the same footage. docs/measurements.md says how the weights were
fitted.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from momentloc.encoders.phrase_bank import PhraseBank
from momentloc.models.zero_shot import Probe
from momentloc.moments import Moment, unit
from momentloc.results import LIKELY
from momentloc.store.reader import Store
from momentloc.store.records import Entry

SAMPLE_ROWS = 12_000  # the most frames on which the bank is scored
SUREST = 0.95  # A picture of which a query is only half true can score as high as any, so no hit is certain.
# Nonsense scores well on any picture. Over this range of its emptiness, a query loses all its confidence.
NONSENSE_EMPTINESS = (0.5, 0.9)


class Signs(NamedTuple):
    """What a hit's log-odds are a weighted sum of, or those weights. Scores are in units of `Yardstick.spread`."""

    score: float
    chance_score: float  # more footage, and more varied footage, has higher scores by chance
    wordiness: float  # a sentence scores higher than a name, also where only a part of it is true
    shortfall: float  # from the best hit's score, which shows what the real thing scores
    constant: float = 1


WEIGHTS = Signs(score=1.41, chance_score=-0.66, wordiness=-0.79, shortfall=-1.28, constant=-1.32)
TAUGHT_SLOPE = WEIGHTS.score - WEIGHTS.shortfall  # the log-odds of a unit of score, around a threshold from labels


@dataclass(frozen=True)
class Yardstick:
    """How the bank's phrases score in the footage that is searched."""

    spread: float  # of their scores on one frame
    chance_score: float  # the median of their best scores. Most of them are not there.

    @classmethod
    def measure(cls, bank: PhraseBank, frames: np.ndarray) -> "Yardstick":
        """From `[rows, D]` frames."""
        scores = unit(thinned(frames)) @ (bank.names - bank.background).T  # [rows, K]
        return cls(spread=max(float(scores.std(1).mean()), 1e-6), chance_score=float(np.median(scores.max(0))))


@dataclass(frozen=True)
class Scale:
    """Turns the scores of one search into confidences."""

    yardstick: Yardstick
    best_score: float
    wordiness: float
    sense: float = 1  # the chance that the model makes anything of the query
    even_score: float | None = None  # if labels have taught it
    doubt: float = 0  # in log-odds, that the query is about pictures at all; labels overrule it

    @classmethod
    def of(cls, bank: PhraseBank, yardstick: Yardstick, words: np.ndarray, probe: Probe, best_score: float) -> "Scale":
        """For the sentence whose `[words + 1, D]` vectors gave the probe."""
        # A word that has a token of its own is real, even if it is as vague as "text" or "news".
        is_one_token = len(words) == 2
        sense = 1 if is_one_token else np.interp(bank.emptiness(probe.vector), NONSENSE_EMPTINESS, [1, 0])
        return cls(yardstick, best_score, bank.wordiness(words[-1]), float(sense), probe.even_score)

    def signs(self, score: float) -> Signs:
        spread = self.yardstick.spread
        return Signs(
            score=score / spread,
            chance_score=self.yardstick.chance_score / spread,
            wordiness=self.wordiness,
            shortfall=max(self.best_score - score, 0) / spread,
        )

    def confidence(self, score: float) -> float:
        if not math.isfinite(score):  # in damaged footage
            return 0.0
        if self.even_score is not None:
            return picture_chance(TAUGHT_SLOPE * (score - self.even_score) / self.yardstick.spread)
        return round(self.sense * picture_chance(float(np.dot(WEIGHTS, self.signs(score))) - self.doubt), 4)


def sample(entries: Iterable[Entry]) -> list[Entry]:
    """Enough of the videos to stand for all. They are taken by their content, so that renaming changes nothing."""
    by_content = {entry.name.content: entry for entry in entries}
    chosen = []
    row_count = 0
    for content in sorted(by_content):
        chosen.append(by_content[content])
        row_count += by_content[content].rows.row_count
        if row_count >= SAMPLE_ROWS:
            break
    return chosen


def sample_frames(store: Store, entries: Iterable[Entry]) -> np.ndarray:
    """`[rows, D]`, from a sample of the videos."""
    return np.concatenate([thinned(store.timed_rows(entry.rows).vectors) for entry in sample(entries)])


def thinned(frames: np.ndarray) -> np.ndarray:
    """At most `SAMPLE_ROWS` of the frames, evenly spread."""
    if len(frames) <= SAMPLE_ROWS:
        return frames
    return frames[np.linspace(0, len(frames) - 1, SAMPLE_ROWS).astype(int)]


def chance_of(log_odds: float) -> float:
    """The logistic function, in a form that cannot overflow."""
    return round(0.5 + 0.5 * math.tanh(log_odds / 2), 4)


def picture_chance(log_odds: float) -> float:
    """The logistic function, with its upper half lowered to end at `SUREST`."""
    chance = chance_of(log_odds)
    if chance <= LIKELY:
        return chance
    return round(LIKELY + (chance - LIKELY) * (SUREST - LIKELY) / (1 - LIKELY), 4)


def is_match(moments: Sequence[Moment], min_confidence: float | None = None) -> bool | None:
    """Whether any of them is likely, or reaches the user's own threshold; None if they have no confidence."""
    confidences = [moment.confidence for moment in moments if moment.confidence is not None]
    if len(confidences) < len(moments):
        return None
    return any(confidence >= (min_confidence or LIKELY) for confidence in confidences)
