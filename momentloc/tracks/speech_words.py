"""Find lines by the words that they hold. No step reads more lines than it needs, however common a word is."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise

from momentloc.media import lines
from momentloc.store.line_table import COUNTED_LINES, LinePlace, LineTable
from momentloc.store.records import Said

NEARBY_LINES = 2  # on each side of the first quoted phrase, in which any others must be said
KOREAN = re.compile(f"[{lines.HANGUL}]")

# A word that is in more lines than both of these proposes none by itself. Nor does one that is in over COUNTED_LINES.
COMMON_SHARE = 0.05
COMMON_LINES = 50


class Terms:
    """A query's words, with how rare each is in a library of `line_count` lines."""

    def __init__(self, sentence: str, table: LineTable, line_count: int) -> None:
        self._table = table
        self._line_count = line_count
        self._counts = {term: table.count(term) for term in _terms(sentence)}
        self._rarity = _inverse_frequencies(self._counts, line_count)

    def share_in(self, said: Sequence[Said]) -> float:
        """The share of the words that a passage holds. Rare ones weigh more."""
        text = _spaced_words(said)
        return sum(value for term, value in self._rarity.items() if f" {term} " in text) / sum(self._rarity.values())

    def places(self, contents: Container[str], count: int) -> list[LinePlace]:
        """Up to `count` lines that hold the rare words, and as many that hold all the words."""
        most_lines = min(max(COMMON_SHARE * self._line_count, COMMON_LINES), COUNTED_LINES)
        rare = [term.split() for term, line_count in self._counts.items() if 0 < line_count <= most_lines]
        places = _first_in(contents, self._table.holding(rare), count) if rare else []
        if all(self._counts.values()):
            places += _first_in(contents, self._table.holding_all([term.split() for term in self._counts]), count)
        return places


def _first_in(contents: Container[str], places: Iterable[LinePlace], count: int) -> list[LinePlace]:
    return list(islice((place for place in places if place.content in contents), count))


def _inverse_frequencies(counts: Mapping[str, int], total: int) -> dict[str, float]:
    return {term: math.log((total + 2) / (min(count, total) + 1)) for term, count in counts.items()}


def _terms(sentence: str) -> list[str]:
    """Its words. In a script without spaces, any long line holds most single letters, so those are taken in pairs."""
    terms = []
    for part in sentence.split():
        for is_unspaced, group in groupby(lines.words(part), lines.is_unspaced):
            words = list(group)
            if is_unspaced and len(words) > 1:
                terms += [" ".join(pair) for pair in pairwise(words)]
            else:
                terms += words
    return terms


def saying(
    phrases: Sequence[list[str]], table: LineTable, contents: Container[str], per_content: int
) -> Iterator[list[Said]]:
    """The lines of each place where the first phrase is said, with the others nearby. The newest come first."""
    first, *others = phrases
    found_in: Counter[str] = Counter()
    for place in table.holding_all([first]):
        if place.content in contents and found_in[place.content] < per_content:
            said = _lines_of_phrase(first, table.read(place.content, place.position, len(first)))
            if said and _are_said_near(others, table, place):
                found_in[place.content] += 1
                yield said


def _are_said_near(phrases: Sequence[list[str]], table: LineTable, place: LinePlace) -> bool:
    if not phrases:
        return True
    text = _spaced_words(table.read(place.content, max(place.position - NEARBY_LINES, 0), 2 * NEARBY_LINES + 1))
    return all(f" {' '.join(phrase)} " in text for phrase in phrases)


def _lines_of_phrase(phrase: list[str], said: list[Said]) -> list[Said]:
    """The lines that the phrase runs over, if it begins in the first of them; otherwise none."""
    words = []
    line_of_word = []
    follows_space = []
    for number, line in enumerate(said):
        for own_words in lines.words_between_spaces(line.text):
            words += own_words
            line_of_word += [number] * len(own_words)
            follows_space += [True] + [False] * (len(own_words) - 1)
    for start in range(line_of_word.count(0)):
        end = start + len(phrase)
        if words[start:end] == phrase and not _joins_korean_words(phrase, follows_space[start:end]):
            return said[: line_of_word[end - 1] + 1]
    return []


def _joins_korean_words(phrase: list[str], follows_space: list[bool]) -> bool:
    """Whether it is only the last syllable of one word and the start of the next, as 학교 is in 수학 교사."""
    return bool(KOREAN.match(phrase[0])) and follows_space[:2] == [False, True]


def _spaced_words(said: Sequence[Said]) -> str:
    """Each word has a space on both sides."""
    words = [word for line in said for word in lines.words(line.text)]
    return f" {' '.join(words)} "
