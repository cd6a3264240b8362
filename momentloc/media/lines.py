"""Lines of speech, their words, and the passages that a search by meaning compares."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)[.!?\u2026\u3002\uff01\uff1f]\W*$")
PAUSE_SECONDS = 1.5
LINE_WORDS, PASSAGE_WORDS = 30, 30
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese: each letter is a word


@dataclass(frozen=True)
class Line:
    start: float
    end: float
    text: str


def words(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    spaced = "".join(letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in plain)
    return re.findall(f"[{UNSPACED}]|[^ {UNSPACED}]+", spaced)


def sentences(timed_words: Iterable[Line]) -> Iterator[Line]:
    """Join words, each with its leading space, up to a full stop or a pause."""
    held: list[Line] = []
    for word in timed_words:
        if held and (_breaks(held[-1], word) or len(held) >= LINE_WORDS):
            yield _joined(held)
            held = []
        held.append(word)
    if held:
        yield _joined(held)


def passage_ends(lines: Sequence[Line]) -> list[int]:
    """For each line, the last line of its sentence. Subtitles break sentences wherever the screen is full."""
    ends = []
    for first in range(len(lines)):
        last, count = first, len(words(lines[first].text))
        while last + 1 < len(lines) and count < PASSAGE_WORDS and not _breaks(lines[last], lines[last + 1]):
            last += 1
            count += len(words(lines[last].text))
        ends.append(last)
    return ends


def passages(lines: Sequence[Line]) -> list[str]:
    return [" ".join(line.text for line in lines[first : last + 1]) for first, last in enumerate(passage_ends(lines))]


def _breaks(before: Line, after: Line) -> bool:
    return bool(SENTENCE_END.search(before.text[-20:])) or after.start - before.end > PAUSE_SECONDS


def _joined(held: Sequence[Line]) -> Line:
    return Line(held[0].start, max(held[-1].end, held[0].start + 0.1), "".join(word.text for word in held).strip())
