"""The speech track's stages of a search, by the words that were said and by their meaning."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice, pairwise

import numpy as np

from momentloc.encoders.speech import scripts
from momentloc.encoders.speech.meaning import SentenceEncoder
from momentloc.media import lines
from momentloc.moments import Moment
from momentloc.scoring.confidence import chance_of
from momentloc.scoring.loaded_scorer import cleaned
from momentloc.store.line_table import LinePlace
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, Entry, Rows, Said
from momentloc.tracks.base import SearchRequest, TrackSearch
from momentloc.tracks.speech_evidence import EXACT_ODDS, Passage, with_shortfalls

QUOTED = re.compile(r'["\u201c\u201e\u00ab]([^"\u201c\u201d\u00bb]+)["\u201c\u201d\u00bb]')
UNSPACED_LETTER = re.compile(f"[{lines.UNSPACED}]")
PHRASE_WORDS = 3  # a query this long that was said word for word needs no quotes
NEARBY_LINES = 2  # on each side of the first quoted phrase, in which any others must be said

# A sentence often leaves its subject to those around it, so its cosine is mixed with theirs.
CONTEXT_LINES = 2
CONTEXT_SHARE = 1 / 3

# How many passages each way of looking proposes.
FEWEST_CANDIDATES = 60
CANDIDATES_PER_HIT = 4

# A word that is in more lines than both of these proposes none.
COMMON_SHARE = 0.05
COMMON_LINES = 50


class SpeechSearch(TrackSearch):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lines = store.lines(SPEECH)
        self._vectors: dict[str, np.ndarray] = {}  # [lines, H], by content

    def candidates(self, request: SearchRequest) -> list[Passage]:
        """Passages that hold the phrase, are near in meaning, or hold a rare word. With quotes, only the first."""
        sentence = cleaned(request.sentence)
        words = lines.words(sentence)
        spoken = {entry.name.content: entry for entry in request.videos.entries if entry.name.content in self._rows}
        if not (spoken and words):
            return []
        count = max(FEWEST_CANDIDATES, CANDIDATES_PER_HIT * request.top)
        cosines = self._cosines(sentence, spoken)
        line_counts = {term: self._lines.count(term) for term in _terms(sentence)}
        rarity = self._rarity(line_counts)

        def weigh(said: list[Said], is_exact: bool) -> Passage:
            text = _spaced_words(said)
            words_share = sum(value for term, value in rarity.items() if f" {term} " in text) / sum(rarity.values())
            cosine = float(cosines[said[0].content][said[0].position]) if cosines else 0
            return Passage(spoken[said[0].content], said, cosine, words_share, is_exact)

        quoted = [phrase for phrase in map(lines.words, QUOTED.findall(sentence)) if phrase]
        if quoted:
            return [weigh(said, True) for said in self._saying(quoted, spoken, count)]
        exact = self._saying([words], spoken, count) if len(words) >= PHRASE_WORDS else []
        by_meaning = _nearest(cosines, count) if cosines else []
        by_words = self._holding([term.split() for term in self._rare(line_counts)], spoken)[:count]
        inexact = [self._passage_at(place) for place in dict.fromkeys(by_meaning + by_words)]
        return with_shortfalls([weigh(said, True) for said in exact] + [weigh(said, False) for said in inexact])

    def score(self, request: SearchRequest, candidates: Sequence[Passage]) -> list[Moment]:
        """A hit's score is its log-odds. One that overlaps a better hit is left out."""
        hits: list[Moment] = []
        for passage in sorted(candidates, key=lambda passage: -passage.odds):
            hit = as_moment(self._store, passage.entry, passage.said, passage.odds)
            in_video = [other for other in hits if other.video == hit.video]
            overlaps = any(max(other.start, hit.start) < min(other.end, hit.end) for other in in_video)
            if len(in_video) < request.per_video and not overlaps:
                hits.append(hit)
        return hits[: request.top]

    def with_confidence(self, request: SearchRequest, hits: list[Moment]) -> list[Moment]:
        return [replace(hit, confidence=chance_of(hit.score)) for hit in hits]

    def standing(self, hit: Moment) -> float:
        """A phrase that was said word for word comes before any other track's hit."""
        return math.inf if hit.score >= EXACT_ODDS else super().standing(hit)

    @cached_property
    def _rows(self) -> dict[str, Rows]:
        """Read only for a search of speech, since a large library has many."""
        return self._store.rows(SPEECH)

    @cached_property
    def _line_count(self) -> int:
        return sum(rows.row_count for rows in self._rows.values())

    def _rarity(self, line_counts: Mapping[str, int]) -> dict[str, float]:
        """Each word's inverse document frequency."""
        total = self._line_count
        return {word: math.log((total + 2) / (min(count, total) + 1)) for word, count in line_counts.items()}

    def _rare(self, line_counts: Mapping[str, int]) -> list[str]:
        most_lines = max(COMMON_SHARE * self._line_count, COMMON_LINES)
        return [word for word, count in line_counts.items() if 0 < count <= most_lines]

    def _holding(self, phrases: Sequence[Sequence[str]], spoken: Mapping[str, Entry]) -> list[LinePlace]:
        places = self._lines.holding(phrases) if phrases else []
        return [place for place in places if place.content in spoken]

    def _passage_at(self, place: LinePlace) -> list[Said]:
        [first] = self._lines.read(place.content, place.position, 1)
        return self._lines.read(place.content, place.position, first.last - first.position + 1)

    def _saying(self, phrases: Sequence[list[str]], spoken: Mapping[str, Entry], count: int) -> list[list[Said]]:
        """The lines of up to `count` places where the first phrase is said, with the others nearby."""
        first, *others = phrases
        places = (place for place in self._holding([first], spoken) if self._are_said_near(others, place))
        found = (self._lines_of_phrase(first, place) for place in places)
        return list(islice(filter(None, found), count))

    def _are_said_near(self, phrases: Sequence[list[str]], place: LinePlace) -> bool:
        if not phrases:
            return True
        nearby = self._lines.read(place.content, max(place.position - NEARBY_LINES, 0), 2 * NEARBY_LINES + 1)
        text = _spaced_words(nearby)
        return all(f" {' '.join(phrase)} " in text for phrase in phrases)

    def _lines_of_phrase(self, phrase: list[str], place: LinePlace) -> list[Said]:
        """The lines that the phrase runs over, if it begins in the line at `place`; otherwise none."""
        said = self._lines.read(place.content, place.position, len(phrase))
        words = []
        line_of_word = []
        for number, line in enumerate(said):
            own_words = lines.words(line.text)
            words += own_words
            line_of_word += [number] * len(own_words)
        for start in range(line_of_word.count(0)):
            end = start + len(phrase)
            if words[start:end] == phrase:
                return said[: line_of_word[end - 1] + 1]
        return []

    def _cosines(self, sentence: str, spoken: Mapping[str, Entry]) -> dict[str, np.ndarray]:
        """`[lines]` for each content; or nothing, if the encoder cannot read the sentence."""
        if not scripts.is_readable(sentence):
            return {}
        query = self._encoder.embed([scripts.readable_part(sentence)])[0]
        return {content: _in_context(self._vectors_of(content) @ query) for content in spoken}

    def _vectors_of(self, content: str) -> np.ndarray:
        """`[lines, H]`, with zeros for the lines that the encoder could not read."""
        if content not in self._vectors:
            vectors = self._store.timed_rows(self._rows[content]).vectors
            is_readable = np.array([scripts.is_readable(line.text) for line in self._lines.read(content)])
            self._vectors[content] = vectors * is_readable[:, None]
        return self._vectors[content]

    @cached_property
    def _encoder(self) -> SentenceEncoder:
        return SentenceEncoder(self._store.facts.tracks[SPEECH]["meaning"])


def as_moment(store: Store, entry: Entry, said: Sequence[Said], score: float) -> Moment:
    file = store.file(entry.name)
    return Moment(
        video=entry.name.id,
        start=said[0].start,
        end=max(line.end for line in said),
        score=score,
        path=str(file) if file else None,
        track=SPEECH,
        line=" ".join(line.text for line in said),
    )


def _terms(sentence: str) -> list[str]:
    """Its words. In a script without spaces, any long line holds most single letters, so those are taken in pairs."""
    terms = []
    for part in sentence.split():
        for is_unspaced, group in groupby(lines.words(part), lambda word: bool(UNSPACED_LETTER.match(word))):
            words = list(group)
            if is_unspaced and len(words) > 1:
                terms += [" ".join(pair) for pair in pairwise(words)]
            else:
                terms += words
    return terms


def _spaced_words(said: Sequence[Said]) -> str:
    """Each word has a space on both sides."""
    words = [word for line in said for word in lines.words(line.text)]
    return f" {' '.join(words)} "


def _in_context(cosines: np.ndarray) -> np.ndarray:
    """`[lines]` cosines, each mixed with the mean of those around it."""
    width = 2 * CONTEXT_LINES + 1
    sums_around = np.convolve(np.pad(cosines, CONTEXT_LINES, "edge"), np.ones(width), "valid")
    return (1 - CONTEXT_SHARE) * cosines + CONTEXT_SHARE * sums_around / width


def _nearest(cosines: Mapping[str, np.ndarray], count: int) -> list[LinePlace]:
    """The `count` lines of the highest cosines, in no order."""
    contents = list(cosines)
    firsts = np.cumsum([0, *map(len, cosines.values())])
    joined = np.concatenate(list(cosines.values()))
    best = np.argpartition(-joined, min(count, len(joined) - 1))[:count]
    owners = firsts.searchsorted(best, "right") - 1
    return [LinePlace(contents[owner], int(row - firsts[owner])) for owner, row in zip(owners, best, strict=True)]
