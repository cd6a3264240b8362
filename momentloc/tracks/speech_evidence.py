"""How far to trust a passage of speech as the answer to a query. docs/measurements.md says how this was fitted."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from momentloc.encoders.speech import meaning
from momentloc.media import lines
from momentloc.store.records import Entry, Said


class Weights(NamedTuple):
    base: float
    closeness: float
    shortfall: float  # lines on one topic are all close, but few of them are the answer
    background: float  # a larger library, or a vaguer query, has more lines that are close by chance


WEIGHTS = Weights(base=-9.0, closeness=23.9, shortfall=-18.2, background=-7.2)
ENGLISH_WEIGHTS = Weights(base=-10.8, closeness=28.7, shortfall=-30.3, background=0)  # for the older encoder
BACKGROUND_RANK = 10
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
    background: float = 0  # the cosine of the line that is `BACKGROUND_RANK`th nearest, if there are so many
    doubt: float = 0  # in log-odds, that the query is about speech at all
    weights: Weights = WEIGHTS

    @property
    def odds(self) -> float:
        """The log-odds that it is what was asked for. Only an exact phrase reaches `EXACT_ODDS`."""
        chance = self.inexact_chance(self.weights)
        if self.is_exact:
            return EXACT_ODDS + chance
        return math.log(chance / (1 - chance))

    def inexact_chance(self, weights: Weights) -> float:
        odds = weights.base + weights.closeness * self.closeness + weights.shortfall * self.shortfall
        odds += weights.background * self.background
        if self.words_share == 1:  # All that was asked for was said, so it is a match whatever the encoder makes of it.
            odds = max(odds, self.closeness, 0)
        else:
            odds -= self.doubt
        odds += WORDS_ODDS * self.words_share
        return MOST_INEXACT / (1 + math.exp(-odds))

    @cached_property
    def closeness(self) -> float:
        distinct_words = {word for line in self.said for word in lines.words(line.text)}  # "La la la la" is one.
        return self.cosine * min(lines.word_count(list(distinct_words)) / FULL_WORDS, 1)


def compared(passages: Sequence[Passage], nearest_cosines: Iterable[float], model: str, doubt: float) -> list[Passage]:
    """Set a search's passages against each other and against its nearest lines. `model` is the sentence encoder."""
    best = max((passage.closeness for passage in passages), default=0)
    ranked = sorted(nearest_cosines, reverse=True)
    background = ranked[BACKGROUND_RANK - 1] if len(ranked) >= BACKGROUND_RANK else 0
    weights = ENGLISH_WEIGHTS if meaning.knows_only_english(model) else WEIGHTS
    return [
        replace(passage, shortfall=best - passage.closeness, background=background, doubt=doubt, weights=weights)
        for passage in passages
    ]
