"""The catalogue's lines of text, and the FTS5 index of their words."""

from collections.abc import Sequence
from typing import NamedTuple

from momentloc.media import lines as speech
from momentloc.media.lines import Line
from momentloc.store.catalogue import Catalogue
from momentloc.store.records import Said

MATCHING_LINES = "words CROSS JOIN lines ON lines.id = words.rowid WHERE words MATCH ? AND track = ?"
ONWARD_WORDS = 8  # of the next lines, indexed with each line, so that a phrase may cross their border


class LinePlace(NamedTuple):
    content: str
    position: int


class LineTable:
    """The lines of one track."""

    def __init__(self, catalogue: Catalogue, track: str) -> None:
        self._catalogue = catalogue
        self._track = track

    def replace(self, content: str, lines: Sequence[Line]) -> None:
        words = [speech.words(line.text) for line in lines]
        passage_ends = speech.passage_ends(lines)
        with self._catalogue.transaction():
            self._catalogue.delete(Said, "WHERE content = ? AND track = ?", content, self._track)
            for position, line in enumerate(lines):
                said = Said(
                    None, self._track, content, position, line.start, line.end, line.text, passage_ends[position]
                )
                self._catalogue.put([said])
                later_lines = words[position + 1 : position + 1 + ONWARD_WORDS]
                onward = [word for later in later_lines for word in later]
                text = " ".join(words[position] + onward[:ONWARD_WORDS])
                self._catalogue.run("INSERT INTO words (rowid, onward) VALUES (last_insert_rowid(), ?)", text)

    def read(self, content: str, first: int = 0, count: int = -1) -> list[Said]:
        """`count` lines from the position `first`; by default, all."""
        clause = "WHERE content = ? AND track = ? AND position >= ? ORDER BY position LIMIT ?"
        return self._catalogue.select(Said, clause, content, self._track, first, count)

    def holding(self, phrases: Sequence[Sequence[str]]) -> list[LinePlace]:
        """Each line that any of the phrases may begin in, best first."""
        pattern = " OR ".join(_quoted(phrase[: ONWARD_WORDS + 1]) for phrase in phrases)
        found = self._catalogue.run(
            f"SELECT content, position FROM {MATCHING_LINES} ORDER BY rank", pattern, self._track
        )
        return [LinePlace(*row) for row in found]

    def count(self, word: str) -> int:
        """How many lines hold a word, or come just before it."""
        return self._catalogue.run(f"SELECT count(*) FROM {MATCHING_LINES}", _quoted([word]), self._track)[0][0]


def _quoted(words: Sequence[str]) -> str:
    """Words hold only letters and digits, so within quotes nothing is FTS syntax."""
    return '"' + " ".join(words) + '"'
