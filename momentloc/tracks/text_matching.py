"""Whether the lines that are on screen together show a query, and how far to trust that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.media.spelling import UNSPACED, Spelling, errors_in, spell
from momentloc.store.records import Said

EXACT = 0.97  # above any picture's confidence
PASSING_WORD = 0.8  # for one word in lower case within a longer line; a clear picture of the thing beats it
# With errors, the confidence depends on how many letters there are for each. "Horse" is a letter away from "house".
LETTERS_PER_ERROR = (5, 6, 8, 12)
MISREAD = (0.4, 0.6, 0.8, 0.9)
REORDERED = 0.7  # All the words are in one line, or in lines that follow each other, but not as the phrase.
SCATTERED = 0.45  # They are only on one screen, as "John Smith" is in a list with John Doe and Mary Smith.

MOST_LINES = 4  # that a phrase may run over
# In heights of a line: how far a line that follows it may be, to its right or below it.
WORD_GAP = 2.0
LINE_GAP = 1.2

# Gives a line's left, top, right and bottom.
Places = Callable[[Said], Sequence[float]]


@dataclass(frozen=True)
class TextMatch:
    """Lines that show a query, while all of them are on screen."""

    lines: tuple[Said, ...]
    confidence: float

    @property
    def start(self) -> float:
        return max(line.start for line in self.lines)

    @property
    def end(self) -> float:
        return min(line.end for line in self.lines)

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)


def in_one_line(phrase: Spelling, line: Said) -> TextMatch | None:
    return _as_phrase(phrase, (line,))


def may_show(phrase: Spelling, screen: Sequence[Said]) -> bool:
    """A quick test that rules most screens out. Each error spoils one word at most."""
    letters = "".join(spell(line.text).letters for line in screen)
    lacking = [word for word in phrase.words if word not in letters and not UNSPACED.search(word)]
    return len(lacking) <= phrase.allowed_errors


def across_lines(phrase: Spelling, line: Said, screen: Sequence[Said], places: Places) -> list[TextMatch]:
    """Where the phrase runs over this line and its neighbours, and needs every one of them."""
    found = []
    for chain in _chains(line, [other for other in screen if _shares_letters(phrase, other)], places):
        match = _as_phrase(phrase, chain)
        if match and not any(_is_as_good(phrase, part, match) for part in (chain[1:], chain[:-1])):
            found.append(match)
    return found


def in_any_order(words: Sequence[str], line: Said, screen: Sequence[Said], places: Places) -> list[TextMatch]:
    """Where this line and others on screen with it hold every word, each without an error."""
    matches = [TextMatch((line,), SCATTERED)]
    for word in map(spell, words):
        holders = [TextMatch((other,), SCATTERED) for other in screen if errors_in(word, spell(other.text)) == 0]
        matches = together(matches, holders)
    return [TextMatch(own.lines, REORDERED) if _is_block(own.lines, places) else own for own in matches]


def together(matches: Sequence[TextMatch], others: Sequence[TextMatch]) -> list[TextMatch]:
    """Each match, joined with the other that is on screen with it for longest. Those that have none are dropped."""
    joined = []
    for match in matches:
        pairs = [_joined(match, other) for other in others if other.lines[0].content == match.lines[0].content]
        best = max(pairs, key=lambda pair: (pair.end - pair.start, -len(pair.lines)), default=None)
        if best and best.start < best.end:
            joined.append(best)
    return joined


def _joined(first: TextMatch, second: TextMatch) -> TextMatch:
    lines = sorted({*first.lines, *second.lines}, key=lambda line: line.position)
    return TextMatch(tuple(lines), min(first.confidence, second.confidence))


def _as_phrase(phrase: Spelling, lines: tuple[Said, ...]) -> TextMatch | None:
    errors = errors_in(phrase, spell(" ".join(line.text for line in lines)))
    if errors is None:
        return None
    if not errors:
        return TextMatch(lines, EXACT)
    return TextMatch(lines, float(np.interp(len(phrase.letters) / errors, LETTERS_PER_ERROR, MISREAD)))


def _is_as_good(phrase: Spelling, lines: tuple[Said, ...], match: TextMatch) -> bool:
    shorter = _as_phrase(phrase, lines)
    return shorter is not None and shorter.confidence >= match.confidence


def _shares_letters(phrase: Spelling, line: Said) -> bool:
    """Whether the line could hold the phrase's beginning, its end or a part between them."""
    letters = spell(line.text).letters
    ends = letters[:2], letters[1:3], letters[-3:-1], letters[-2:]  # One of its outer letters may be wrong.
    has_one_letter = letters.endswith(phrase.letters[0]) or letters.startswith(phrase.letters[-1])
    return has_one_letter or any(end in phrase.letters for end in ends if end)


def _chains(line: Said, screen: Sequence[Said], places: Places) -> Iterator[tuple[Said, ...]]:
    """Every run of two or more lines, with this one among them, that are read one after another."""
    chains: set[tuple[Said, ...]] = {(line,)}
    for _ in range(MOST_LINES - 1):
        longer: set[tuple[Said, ...]] = set()
        for chain in chains:
            span = TextMatch(chain, 0)
            for other in screen:
                if other in chain or other.start >= span.end or other.end <= span.start:
                    continue
                if _follows(places(chain[-1]), places(other)):
                    longer.add((*chain, other))
                if _follows(places(other), places(chain[0])):
                    longer.add((other, *chain))
        chains = longer
        yield from sorted(chains, key=lambda chain: [own.position for own in chain])


def _is_block(lines: Sequence[Said], places: Places) -> bool:
    if len(lines) > 2:
        return False
    first, last = places(lines[0]), places(lines[-1])
    return len(lines) == 1 or _follows(first, last) or _follows(last, first)


def _follows(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether a reader would go from the first box to the second: along the row, or down to the next."""
    left, top, right, bottom = first
    next_left, next_top, next_right, next_bottom = second
    height = max(bottom - top, next_bottom - next_top)
    middle = (next_top + next_bottom) / 2
    if top < middle < bottom:
        return next_left > left and next_left - right < WORD_GAP * height
    is_beneath = next_left < right and left < next_right
    return middle >= bottom and is_beneath and next_top - bottom < LINE_GAP * height
