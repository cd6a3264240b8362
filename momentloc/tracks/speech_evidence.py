"""How far to trust a passage of speech as the answer to a query. docs/measurements.md says how this was fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from momentloc.media import lines
from momentloc.store.records import Entry, Said


class Weights(NamedTuple):
    base: float
    closeness: float
    shortfall: float  # lines on one topic are all close, but few of them are the answer


WEIGHTS = Weights(base=-10.8, closeness=28.7, shortfall=-30.3)
WORDS_ODDS = 1.0  # small, since shared words have already raised the cosine
FULL_WORDS = 4  # A shorter passage says too little for its cosine to count in full: "Red." is near anything red.
# A close line may still say something else, or only mention what the user wants to see. So a clear picture can beat it.
MOST_INEXACT = 0.85
EXACT_ODDS = 6.0


@dataclass(frozen=True)
class Passage:
    """A few lines that may answer a query, with the evidence that they do."""

    entry: Entry
    said: list[Said]
    cosine: float  # 0 if the encoder cannot read the query or the line
    words_share: float  # of the query's words that it holds, rare ones weighing more
    is_exact: bool  # whether it holds the query's phrase word for word
    shortfall: float = 0  # of its closeness, from that of the closest passage

    @property
    def odds(self) -> float:
        """The log-odds that it is what was asked for. Only an exact phrase reaches `EXACT_ODDS`."""
        chance = self.inexact_chance(WEIGHTS)
        if self.is_exact:
            return EXACT_ODDS + chance
        return math.log(chance / (1 - chance))

    def inexact_chance(self, weights: Weights) -> float:
        odds = weights.base + weights.closeness * self.closeness + weights.shortfall * self.shortfall
        if self.words_share == 1:  # All that was asked for was said, so it is a match whatever the encoder makes of it.
            odds = max(odds, self.closeness, 0)
        odds += WORDS_ODDS * self.words_share
        return MOST_INEXACT / (1 + math.exp(-odds))

    @property
    def closeness(self) -> float:
        word_count = sum(len(lines.words(line.text)) for line in self.said)
        return self.cosine * min(word_count / FULL_WORDS, 1)


def with_shortfalls(passages: Sequence[Passage]) -> list[Passage]:
    best = max((passage.closeness for passage in passages), default=0)
    return [replace(passage, shortfall=best - passage.closeness) for passage in passages]
