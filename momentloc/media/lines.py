"""Timed lines of speech, and how they are split into words and joined into passages for a search."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import opencc

# A stop in any of several scripts at the end of a text, unless it belongs to a title such as "Mr."
STOPS = r".!?\u2026\u3002\uff01\uff1f\u061f\u06d4\u0964\u0965\u104b\u17d4"
SENTENCE_END = re.compile(rf"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)[{STOPS}]\W*$")
SENTENCE_END_CHARACTERS = 20  # how much of a line's end is searched for a stop
PAUSE_SECONDS = 1.5  # A longer silence also ends a sentence.
LINE_WORDS = 30  # the most words that are joined into one line
PASSAGE_WORDS = 30  # A passage takes in no more lines once it has this many words.
MIN_LINE_SECONDS = 0.1  # the shortest that a line of joined words lasts

# These scripts have no spaces between words, or none between a word and its particles. So each of their letters, with
# the marks on it, is indexed as a word, and a word of theirs is looked for as a phrase.
SOUTHEAST_ASIAN = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai and Lao, Burmese, Khmer
HANGUL = r"\uac00-\ud7a3"
UNSPACED = rf"{SOUTHEAST_ASIAN}{HANGUL}\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
SOUTHEAST_ASIAN_LETTERS_PER_WORD = 3
OTHER_UNSPACED_LETTERS_PER_WORD = 2
# What writers may leave out: accents, the vowel points of Hebrew and Arabic, Arabic's stretching stroke, soft hyphens,
# joiners, and the marks that choose a glyph.
OPTIONAL = re.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670\u0640\u00ad\u200d\u2060\ufe00-\ufe0f]"
    r"|(?<![\u0600-\u06ff])\u200c"  # In Persian the non-joiner stands for a space, and is often typed as one.
)
# The ring of the Thai and Lao vowel "am" is typed before or after a tone mark, and looks the same.
RING_AND_TONE = re.compile(r"([\u0e4d\u0ecd])([\u0e48-\u0e4b\u0ec8-\u0ecb])")
_CHINESE_LETTER = re.compile(r"[\u3400-\u9fff]")
_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
_SOUTHEAST_ASIAN_LETTER = re.compile(f"[{SOUTHEAST_ASIAN}]")
_MARKS = "".join(chr(code) for code in range(0xE00, 0x30A0) if unicodedata.category(chr(code)).startswith("M"))
_WORD = re.compile(rf"[{UNSPACED}][{_MARKS}]*|[^ {UNSPACED}]+")
_NOT_ALPHANUMERIC = re.compile(r"[^\w ]|_")


@dataclass(frozen=True)
class Line:
    """Something that is said, from `start` to `end` seconds."""

    start: float
    end: float
    text: str


def words(text: str) -> list[str]:
    """The words of a text, without case, accents or punctuation. Every Unicode form of a text gives the same."""
    return _WORD.findall(_plain(text))


def words_between_spaces(text: str) -> list[list[str]]:
    """The same words, grouped as they were written. Only in a script without spaces does a group have several."""
    return [_WORD.findall(part) for part in _plain(text).split()]


def _plain(text: str) -> str:
    """The text as `words` spells it, with spaces for its punctuation."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    bare = RING_AND_TONE.sub(r"\2\1", OPTIONAL.sub("", decomposed))
    composed = unicodedata.normalize("NFC", bare)  # Korean syllables and voiced kana become single letters again.
    simplified = _CHINESE_LETTER.sub(lambda found: _simplified(found[0]), composed)
    return _NOT_ALPHANUMERIC.sub(_mark_or_space, simplified)


@cache
def _simplified(letter: str) -> str:
    """Whisper writes Mandarin in either form. Each letter is taken alone, so that a query and a line come out alike."""
    return _simplifier().convert(letter)


@cache
def _simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


def _mark_or_space(found: re.Match[str]) -> str:
    return found[0] if unicodedata.category(found[0]).startswith("M") else " "


def is_unspaced(word: str) -> bool:
    """Whether one of `words` is only a letter of a script without spaces."""
    return bool(_UNSPACED_LETTER.match(word))


def word_count(own_words: Sequence[str]) -> float:
    """About how many words a reader would count in the result of `words`."""
    letters = [word for word in own_words if is_unspaced(word)]
    southeast_asian_count = sum(1 for letter in letters if _SOUTHEAST_ASIAN_LETTER.match(letter))
    return (
        len(own_words)
        - len(letters)
        + southeast_asian_count / SOUTHEAST_ASIAN_LETTERS_PER_WORD
        + (len(letters) - southeast_asian_count) / OTHER_UNSPACED_LETTERS_PER_WORD
    )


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
    word_counts = [word_count(words(line.text)) for line in lines]
    ends = []
    for first in range(len(lines)):
        last = first
        while last + 1 < len(lines) and sum(word_counts[first : last + 1]) < PASSAGE_WORDS:
            if _sentence_ends_between(lines[last], lines[last + 1]):
                break
            last += 1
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
