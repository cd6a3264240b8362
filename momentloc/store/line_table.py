"""The catalogue's lines of text, and the FTS5 index of their words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from momentloc.media import lines as speech
from momentloc.media.lines import Line
from momentloc.store.catalogue import Catalogue
from momentloc.store.records import Said

MATCHING_LINES = "words CROSS JOIN lines ON lines.id = words.rowid WHERE words MATCH ? AND track = ?"
ONWARD_WORDS = 8  # of the next lines, indexed with each line, so that a phrase may cross their border
COUNTED_LINES = 200  # A word that is in more lines than this is not counted to the end.
PAGE_LINES = 256
# Format 2 split words otherwise only in texts with these letters.
LETTERS_WITH_NEW_RULES = (
    "\u00ad\u037a\u03d2-\u03d4\u03f2\u03f9\u0591-\u1fff\u200c\u200d\u2060\u20a8\u2100-\u24ff\u2c7d"
    "\u3040-\uff00\uff5f-\U0010ffff"
)


class LinePlace(NamedTuple):
    content: str
    position: int


class LineTable:
    """The lines of one track."""

    def __init__(self, catalogue: Catalogue, track: str) -> None:
        self._catalogue = catalogue
        self._track = track

    def replace(self, content: str, lines: Sequence[Line]) -> None:
        ends = speech.passage_ends(lines)
        with self._catalogue.transaction():
            self._catalogue.delete(Said, "WHERE content = ? AND track = ?", content, self._track)
            self._catalogue.put(
                Said(None, self._track, content, position, line.start, line.end, line.text, ends[position])
                for position, line in enumerate(lines)
            )
            self._index_words(content)

    def renew_words_of_format_2(self) -> None:
        """Index words by today's rules, wherever those differ."""
        affected = "SELECT DISTINCT content FROM lines WHERE track = ? AND text GLOB ?"
        with self._catalogue.transaction():
            for (content,) in self._catalogue.run(affected, self._track, f"*[{LETTERS_WITH_NEW_RULES}]*"):
                self._index_words(content)

    def _index_words(self, content: str) -> None:
        said = self.read(content)
        words = [speech.words(line.text) for line in said]
        for position, line in enumerate(said):
            later_lines = words[position + 1 : position + 1 + ONWARD_WORDS]
            onward = [word for later in later_lines for word in later]
            text = " ".join(words[position] + onward[:ONWARD_WORDS])
            self._catalogue.run("INSERT OR REPLACE INTO words (rowid, onward) VALUES (?, ?)", line.id, text)

    def read(self, content: str, first: int = 0, count: int = -1) -> list[Said]:
        """`count` lines from the position `first`; by default, all."""
        clause = "WHERE content = ? AND track = ? AND position >= ? ORDER BY position LIMIT ?"
        return self._catalogue.select(Said, clause, content, self._track, first, count)

    def holding(self, phrases: Sequence[Sequence[str]]) -> list[LinePlace]:
        """Each line that any of the phrases may begin in, best first. Ranking them costs as much as there are."""
        pattern = " OR ".join(_quoted(phrase[: ONWARD_WORDS + 1]) for phrase in phrases)
        found = self._catalogue.run(
            f"SELECT content, position FROM {MATCHING_LINES} ORDER BY rank", pattern, self._track
        )
        return [LinePlace(*row) for row in found]

    def holding_all(self, phrases: Sequence[Sequence[str]]) -> Iterator[LinePlace]:
        """Each line in or just after which all the phrases begin, newest first. Only as many are read as are taken."""
        pattern = " AND ".join(_quoted(phrase[: ONWARD_WORDS + 1]) for phrase in phrases)
        page = f"""SELECT lines.id, content, position FROM {MATCHING_LINES} AND words.rowid <= ?
            ORDER BY words.rowid DESC LIMIT {PAGE_LINES}"""
        newest_id = self._newest_id()
        while True:
            found = self._catalogue.run(page, pattern, self._track, newest_id)
            yield from (LinePlace(content, position) for _, content, position in found)
            if len(found) < PAGE_LINES:
                return
            newest_id = found[-1][0] - 1

    def count(self, word: str) -> int:
        """How many lines hold a word, or come just before it. Past `COUNTED_LINES`, it is judged from the newest."""
        newest = f"SELECT lines.id FROM {MATCHING_LINES} ORDER BY words.rowid DESC LIMIT {COUNTED_LINES + 1}"
        ids = self._catalogue.run(newest, _quoted([word]), self._track)
        if len(ids) <= COUNTED_LINES:
            return len(ids)
        [(oldest_id,)] = self._catalogue.run("SELECT rowid FROM words ORDER BY rowid LIMIT 1")
        newest_id = self._newest_id()
        share = len(ids) / (newest_id - ids[-1][0] + 1)
        return round(share * (newest_id - oldest_id + 1))

    def _newest_id(self) -> int:
        """Of the lines in this index. Those on screen have another."""
        newest = self._catalogue.run("SELECT rowid FROM words ORDER BY rowid DESC LIMIT 1")
        return newest[0][0] if newest else 0


def _quoted(words: Sequence[str]) -> str:
    """Words hold only letters and digits, so within quotes nothing is FTS syntax."""
    return '"' + " ".join(words) + '"'
