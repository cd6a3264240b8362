"""Finds a phrase in text that was read from a picture, where a letter may be wrong or a space lost."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

ACCENTS = re.compile("[\u0300-\u036f]")
POINT = "\u00b7"  # stands for a decimal mark, so that 3.5 is not 35
DECIMAL_MARK = re.compile(r"(?<=\d)(\.(?=\d)|,(?=\d)(?!\d{3}(?!\d)))")
THOUSANDS_MARK = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")  # Japanese and Chinese, where a word may begin at any letter
LOOKALIKES = frozenset(map(frozenset, ("0o", "1l", "1i", "2z", "5s", "8b")))
LETTERS_FOR_ERRORS = (5, 12)  # A phrase may have one error from the first length on, and two from the second.
FORBIDDEN = 100  # the cost of an error that would make a number another


@dataclass(frozen=True)
class Spelling:
    """A text's letters and digits, without case, accents, spaces or punctuation."""

    letters: str
    breaks: frozenset[int]  # the positions at which a word may begin or end
    words: tuple[str, ...]  # as spaces and punctuation divide them

    @property
    def allowed_errors(self) -> int:
        return sum(len(self.letters) >= length for length in LETTERS_FOR_ERRORS)


@lru_cache(4096)
def spell(text: str) -> Spelling:
    plain = unicodedata.normalize("NFC", ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    plain = THOUSANDS_MARK.sub("", DECIMAL_MARK.sub(POINT, plain.replace(POINT, " ")))
    words = "".join(letter if _is_spelt(letter) else " " for letter in plain).split()
    letters = ""
    breaks = {0}
    for word in words:
        for position, letter in enumerate(word):
            if position and _may_break(word[position - 1], letter):
                breaks.add(len(letters))
            letters += letter.casefold()
        breaks.add(len(letters))
    return Spelling(letters, frozenset(breaks), tuple(word.casefold() for word in words))


def errors_in(phrase: Spelling, text: Spelling) -> int | None:
    """The fewest errors with which the text holds the phrase, or None if that is more than the phrase allows.

    An error is a letter that is wrong, lost or added, or an end of the phrase that lies within a word. A digit may be
    mistaken only for a letter that looks like it.
    """
    start = text.letters.find(phrase.letters)
    breaks = {position - start for position in text.breaks if start <= position <= start + len(phrase.letters)}
    if start >= 0 and breaks == phrase.breaks:  # the usual case, which needs no table
        return 0
    if not _may_hold(phrase, text.letters):
        return None
    edges = [_edge_cost(text, position) for position in range(len(text.letters) + 1)]
    costs = edges  # of the phrase's letters so far, if they end at each position of the text
    for index, wanted in enumerate(phrase.letters):
        before = costs
        costs = [before[0] + _gap_cost(wanted)]
        for position, found in enumerate(text.letters):
            paired = before[position] + _swap_cost(wanted, found)
            if _joins_digits(phrase, index) and _joins_digits(text, position):
                paired += int((index in phrase.breaks) != (position in text.breaks))  # 2-1 is not 21
            lost = before[position + 1] + _gap_cost(wanted)
            added = costs[position] + _gap_cost(found)
            costs.append(min(paired, lost, added))
        if min(costs) > phrase.allowed_errors:
            return None
    errors = min(cost + edge for cost, edge in zip(costs, edges, strict=True))
    return errors if errors <= phrase.allowed_errors else None


def _may_hold(phrase: Spelling, letters: str) -> bool:
    """A quick test that rules most texts out. An error spoils at most three of the phrase's runs of three letters."""
    if not phrase.allowed_errors:
        return phrase.letters in letters
    runs = [phrase.letters[start : start + 3] for start in range(len(phrase.letters) - 2)]
    return sum(run not in letters for run in runs) <= 3 * phrase.allowed_errors


def _is_spelt(letter: str) -> bool:
    return letter == POINT or unicodedata.category(letter)[0] in "LNM"


def _is_digit(letter: str) -> bool:
    return letter == POINT or letter.isdigit()


def _may_break(before: str, after: str) -> bool:
    """Where a lost space still shows, as in "JaneDoe" and "FY2024"."""
    is_unspaced = bool(UNSPACED.search(before + after))
    return is_unspaced or _is_digit(before) != _is_digit(after) or (before.islower() and after.isupper())


def _joins_digits(text: Spelling, position: int) -> bool:
    return 0 < position < len(text.letters) and all(map(_is_digit, text.letters[position - 1 : position + 1]))


def _edge_cost(text: Spelling, position: int) -> int:
    if position in text.breaks:
        return 0
    return FORBIDDEN if _joins_digits(text, position) else 1


def _gap_cost(letter: str) -> int:
    return FORBIDDEN if _is_digit(letter) else 1


def _swap_cost(wanted: str, found: str) -> int:
    if wanted == found:
        return 0
    if _is_digit(wanted) or _is_digit(found):
        return 1 if frozenset((wanted, found)) in LOOKALIKES else FORBIDDEN
    return 1
