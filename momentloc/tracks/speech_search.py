"""Search what was said, by its words and by its meaning."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from momentloc.encoders.speech.meaning import SentenceEncoder
from momentloc.media import lines
from momentloc.moments import Moment
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, Entry, Said

QUOTED = re.compile(r'["\u201c\u201e\u00ab]([^"\u201c\u201d\u00bb]+)["\u201c\u201d\u00bb]')
PHRASE_WORDS = 3  # a query this long that was said word for word needs no quotes
CONTEXT_LINES, CONTEXT_SHARE = 2, 1 / 3
CANDIDATES = 60  # by meaning, and as many by words
COMMON_SHARE, COMMON_LINES = 0.05, 50  # a word in more lines than both proposes none
# Log-odds that what was asked for was said, fitted as docs/measurements.md describes.
BASE_ODDS, COSINE_ODDS, WORDS_ODDS = -11.7, 33.1, 11.2
EXACT_ODDS = 6.0


@dataclass(frozen=True)
class Passage:
    entry: Entry
    said: list[Said]
    cosine: float
    words_share: float  # of the query's words that the passage holds, rare ones weighing more
    exact: bool

    @property
    def odds(self) -> float:
        odds = BASE_ODDS + COSINE_ODDS * self.cosine + WORDS_ODDS * self.words_share
        return EXACT_ODDS + max(odds, 0) + self.cosine if self.exact else odds


class SpeechSearch:
    """Of one state of a store."""

    def __init__(self, store: Store) -> None:
        self.store, self._vectors = store, dict[str, np.ndarray]()

    def search(self, sentence: str, entries: Sequence[Entry], top: int, per_video: int) -> list[Moment]:
        hits: list[Moment] = []
        for found in sorted(self.weigh(sentence, entries, top), key=lambda found: -found.odds):
            hit, confidence = found.said, round(0.5 + 0.5 * math.tanh(found.odds / 2), 4)
            moment = self._moment(found.entry, hit, found.odds, confidence)
            same = [other for other in hits if other.video == moment.video]
            if len(same) < per_video and all(min(o.end, moment.end) <= max(o.start, moment.start) for o in same):
                hits.append(moment)
        return hits[:top]

    def transcript(self, entry: Entry) -> list[Moment]:
        said = self.store.line_table.read(entry.name.content)
        return [self._moment(entry, [line], 0, None) for line in said]

    def weigh(self, sentence: str, entries: Sequence[Entry], top: int) -> list[Passage]:
        """With a quoted phrase, only the passages that hold it."""
        spoken = {entry.name.content: entry for entry in entries if entry.name.content in self.store.speech}
        if not spoken or not (words := lines.words(sentence)):
            return []
        quoted = [phrase for text in QUOTED.findall(sentence) if (phrase := lines.words(text))]
        phrases, query = quoted or [words] * (len(words) >= PHRASE_WORDS), self._encoder.embed([sentence])[0]
        cosines = {content: _in_context(self._rows(content) @ query) for content in spoken}
        counts = {word: self.store.line_table.count(word) for word in words}
        total = sum(rows.row_count for rows in self.store.speech.values())
        rarity = {word: math.log((total + 2) / (min(count, total) + 1)) for word, count in counts.items()}

        def weighed(content: str, said: list[Said], exact: bool) -> Passage:
            held = set(lines.words(" ".join(line.text for line in said)))
            share = sum(value for word, value in rarity.items() if word in held) / sum(rarity.values())
            return Passage(spoken[content], said, float(cosines[content][said[0].position]), share, exact)

        count = max(CANDIDATES, 4 * top)
        exact = (self._saying(place, phrases) for place in self._holding(phrases[:1], spoken))
        found = [weighed(said[0].content, said, True) for said in islice(filter(None, exact), count)]
        if not quoted:
            rare = [[word] for word in counts if 0 < counts[word] <= max(COMMON_SHARE * total, COMMON_LINES)]
            for place in dict.fromkeys([*_nearest(cosines, count), *self._holding(rare, spoken)[:count]]):
                found.append(weighed(place[0], self._passage(place), False))
        return found

    def _holding(self, phrases: Sequence[Sequence[str]], spoken: dict[str, Entry]) -> list[tuple[str, int]]:
        places = self.store.line_table.holding(phrases) if phrases else []
        return [place for place in places if place[0] in spoken]

    def _passage(self, place: tuple[str, int]) -> list[Said]:
        [first] = self.store.line_table.read(*place, 1)
        return self.store.line_table.read(*place, first.last - first.position + 1)

    def _saying(self, place: tuple[str, int], phrases: Sequence[list[str]]) -> list[Said]:
        """The lines of the first phrase, if that begins in this line and the others are said around it."""
        phrase = phrases[0]
        said = self.store.line_table.read(*place, len(phrase))
        numbered = [(number, word) for number, line in enumerate(said) for word in lines.words(line.text)]
        words = [word for _, word in numbered]
        starts = [n for n, (number, _) in enumerate(numbered) if number == 0 and words[n : n + len(phrase)] == phrase]
        nearby = self.store.line_table.read(place[0], max(place[1] - 2, 0), 5) if phrases[1:] else []
        around = f" {' '.join(word for line in nearby for word in lines.words(line.text))} "
        if not starts or not all(f" {' '.join(other)} " in around for other in phrases[1:]):
            return []
        return said[: numbered[starts[0] + len(phrase) - 1][0] + 1]

    def _moment(self, entry: Entry, said: Sequence[Said], score: float, confidence: float | None) -> Moment:
        file, text = self.store.file(entry.name), " ".join(line.text for line in said)
        end = max(line.end for line in said)
        return Moment(entry.name.id, said[0].start, end, score, str(file) if file else None, confidence, SPEECH, text)

    def _rows(self, content: str) -> np.ndarray:
        if content not in self._vectors:
            self._vectors[content] = self.store.timed_rows(self.store.speech[content]).vectors
        return self._vectors[content]

    @cached_property
    def _encoder(self) -> SentenceEncoder:
        return SentenceEncoder(self.store.facts.tracks[SPEECH]["meaning"])


def _in_context(cosines: np.ndarray) -> np.ndarray:
    """A sentence often leaves its subject to those around it."""
    around = np.convolve(np.pad(cosines, CONTEXT_LINES, "edge"), np.ones(2 * CONTEXT_LINES + 1), "valid")
    return (1 - CONTEXT_SHARE) * cosines + CONTEXT_SHARE * around / (2 * CONTEXT_LINES + 1)


def _nearest(cosines: dict[str, np.ndarray], count: int) -> list[tuple[str, int]]:
    contents, firsts = list(cosines), np.cumsum([0, *map(len, cosines.values())])
    joined = np.concatenate(list(cosines.values()))
    best = np.argpartition(-joined, min(count, len(joined) - 1))[:count]
    owners = firsts.searchsorted(best, "right") - 1
    return [(contents[owner], int(row - firsts[owner])) for owner, row in zip(owners, best, strict=True)]


def merge(pictures: Sequence[Moment], speech: Sequence[Moment], top: int, per_video: int) -> list[Moment]:
    """By confidence, keeping each track's own order. A picture hit that has none counts as an even bet."""
    left, right, merged = list(pictures), list(speech), list[Moment]()
    while (left or right) and len(merged) < top:
        picture = (0.5 if left[0].confidence is None else left[0].confidence) if left else -1
        is_speech = right and (right[0].score >= EXACT_ODDS or (right[0].confidence or 0) > picture)
        hit = (right if is_speech else left).pop(0)
        if sum(other.video == hit.video for other in merged) < per_video:
            merged.append(hit)
    return merged
