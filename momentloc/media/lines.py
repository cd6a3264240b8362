"""Timed lines of speech, and how they are split into words and joined into passages for a search."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

# A stop in any of several scripts at the end of a text, unless it belongs to a title such as "Mr."
SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)[.!?\u2026\u3002\uff01\uff1f]\W*$")
SENTENCE_END_CHARACTERS = 20  # how much of a line's end is searched for a stop
PAUSE_SECONDS = 1.5  # A longer silence also ends a sentence.
LINE_WORDS = 30  # the most words that are joined into one line
PASSAGE_WORDS = 30  # A passage takes in no more lines once it has this many words.
MIN_LINE_SECONDS = 0.1  # the shortest that a line of joined words lasts
# Thai, Lao, Japanese and Chinese are written without spaces, so each of their letters counts as a word.
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
ACCENTS = r"[\u0300-\u036f]"
WORD_CATEGORIES = "LNM"  # Unicode's letters, numbers and marks


@dataclass(frozen=True)
class Line:
    """Something that is said, from `start` to `end` seconds."""

    start: float
    end: float
    text: str


def words(text: str) -> list[str]:
    """The words of a text, without case, accents or punctuation."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    unaccented = re.sub(ACCENTS, "", decomposed)
    spaced = "".join(letter if unicodedata.category(letter)[0] in WORD_CATEGORIES else " " for letter in unaccented)
    return re.findall(f"[{UNSPACED}]|[^ {UNSPACED}]+", spaced)


def sentences(timed_words: Iterable[Line]) -> Iterator[Line]:
    """Join words into lines that end at a full stop or a pause. Each word brings its own leading space."""
    held: list[Line] = []
    for word in timed_words:
        if held and (_sentence_ends_between(held[-1], word) or len(held) >= LINE_WORDS):
            yield _joined(held)
            held = []
        held.append(word)
    if held:
        yield _joined(held)


def passage_ends(lines: Sequence[Line]) -> list[int]:
    """For each line, the index of the last line of its passage.

    Subtitles break a sentence wherever the screen is full, so a line's passage runs on to the end of its sentence.
    """
    ends = []
    for first in range(len(lines)):
        last = first
        word_count = len(words(lines[first].text))
        while last + 1 < len(lines) and word_count < PASSAGE_WORDS:
            if _sentence_ends_between(lines[last], lines[last + 1]):
                break
            last += 1
            word_count += len(words(lines[last].text))
        ends.append(last)
    return ends


def passages(lines: Sequence[Line]) -> list[str]:
    """For each line, the text of the passage that starts with it."""
    texts = [line.text for line in lines]
    return [" ".join(texts[first : last + 1]) for first, last in enumerate(passage_ends(lines))]


def _sentence_ends_between(before: Line, after: Line) -> bool:
    has_stop = bool(SENTENCE_END.search(before.text[-SENTENCE_END_CHARACTERS:]))
    return has_stop or after.start - before.end > PAUSE_SECONDS


def _joined(timed_words: Sequence[Line]) -> Line:
    start = timed_words[0].start
    end = max(timed_words[-1].end, start + MIN_LINE_SECONDS)
    text = "".join(word.text for word in timed_words)
    return Line(start, end, text.strip())
