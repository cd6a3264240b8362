"""The lines of text on screen, with an index of their letters, in which part of a misread word can be looked up."""

from collections.abc import Sequence

from momentloc.media.lines import Line
from momentloc.media.spelling import spell
from momentloc.store.catalogue import Catalogue
from momentloc.store.line_table import LineTable
from momentloc.store.records import TEXT, Said

RUN_LETTERS = 3
MOST_COUNTED = 5000


class ShownLines(LineTable):
    """Each line is indexed by the run of letters that begins at each of its letters.

    SQLite's own trigram tokenizer is not used, since older systems lack it and it finds nothing as short as "Q3".
    """

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue, TEXT)

    def replace(self, content: str, lines: Sequence[Line]) -> None:
        with self._catalogue.transaction():
            self._catalogue.delete(Said, "WHERE content = ? AND track = ?", content, TEXT)
            for position, line in enumerate(lines):
                self._catalogue.put([Said(None, TEXT, content, position, line.start, line.end, line.text, position)])
                runs = " ".join(_runs(spell(line.text).letters))
                self._catalogue.run("INSERT INTO letters (rowid, runs) VALUES (last_insert_rowid(), ?)", runs)

    def with_letters(self, letters: str, after_id: int, count: int) -> list[Said]:
        """Up to `count` lines whose spelling holds these letters, in the order of their ids."""
        ids = "SELECT rowid FROM letters WHERE letters MATCH ? AND rowid > ? ORDER BY rowid LIMIT ?"
        return self._catalogue.select(Said, f"WHERE id IN ({ids}) ORDER BY id", _pattern(letters), after_id, count)

    def count_with_letters(self, letters: str) -> int:
        """How many lines hold them. It stops counting at `MOST_COUNTED`."""
        found = "SELECT 1 FROM letters WHERE letters MATCH ? LIMIT ?"
        return self._catalogue.run(f"SELECT count(*) FROM ({found})", _pattern(letters), MOST_COUNTED)[0][0]

    def shown_with(self, line: Said) -> list[Said]:
        """The lines that are on screen at some time when it is, itself included."""
        clause = "WHERE content = ? AND track = ? AND start < ? AND end > ? ORDER BY position"
        return self._catalogue.select(Said, clause, line.content, TEXT, line.end, line.start)


def _runs(letters: str) -> list[str]:
    """The last ones are shorter."""
    return [letters[start : start + RUN_LETTERS] for start in range(len(letters))]


def _pattern(letters: str) -> str:
    """A spelling holds no quotation mark, so within quotes nothing is FTS syntax."""
    if len(letters) < RUN_LETTERS:
        return f'"{letters}" *'
    return '"' + " ".join(run for run in _runs(letters) if len(run) == RUN_LETTERS) + '"'
