"""The speech track: lines in the catalogue, their words in an FTS5 index, and their passages' vectors in a shard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from momentloc.extractors.speech import lines as speech
from momentloc.extractors.speech.lines import Line
from momentloc.moments import TimedRows
from momentloc.store.catalogue import Catalogue
from momentloc.store.records import SPEECH, Rows, Said
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer

ONWARD_WORDS = 8  # of the next lines, indexed with each line, so that a phrase may cross their border


@dataclass(frozen=True)
class Transcript:
    content: str
    source: str  # begins with "subtitles", "stream", "whisper" or "none"
    lines: list[Line]
    vectors: np.ndarray  # [lines, H]


def save(writer: Writer, transcript: Transcript) -> None:
    content, lines, catalogue = transcript.content, transcript.lines, writer.catalogue
    seconds = np.array([(line.start, line.end) for line in lines])
    timed = TimedRows(transcript.vectors, seconds, len(lines), 1)
    shard = write_shard(writer.path, [Features(content, timed, lines[-1].end)]) if lines else None
    rows = shard.rows[0] if shard else Rows(content, SPEECH, "", 0, 0, 0, 0, "")
    words = [speech.words(line.text) for line in lines]
    with catalogue.transaction():
        if shard:
            writer.add_file(shard.name, shard.sha256)
        catalogue.put([replace(rows, track=SPEECH, mark=transcript.source)])
        catalogue.delete(Said, "WHERE content = ?", content)
        for position, (line, last) in enumerate(zip(lines, speech.passage_ends(lines), strict=True)):
            catalogue.put([Said(None, content, position, line.start, line.end, line.text, last)])
            onward = [word for later in words[position + 1 : position + 1 + ONWARD_WORDS] for word in later]
            text = " ".join(words[position] + onward[:ONWARD_WORDS])
            catalogue.run("INSERT INTO words (rowid, onward) VALUES (last_insert_rowid(), ?)", text)


def read(catalogue: Catalogue, content: str, first: int = 0, count: int = -1) -> list[Said]:
    return catalogue.select(
        Said, "WHERE content = ? AND position >= ? ORDER BY position LIMIT ?", content, first, count
    )


def holding(catalogue: Catalogue, phrases: Sequence[Sequence[str]]) -> list[tuple[str, int]]:
    """The content and position of each line that any phrase may begin in, best first."""
    found = "SELECT content, position FROM words JOIN lines ON lines.id = words.rowid WHERE words MATCH ? ORDER BY rank"
    return catalogue.run(found, " OR ".join(_quoted(phrase[: ONWARD_WORDS + 1]) for phrase in phrases))


def count(catalogue: Catalogue, word: str) -> int:
    return catalogue.run("SELECT count(*) FROM words WHERE words MATCH ?", _quoted([word]))[0][0]


def _quoted(words: Sequence[str]) -> str:
    """Words hold only letters and digits, so within quotes nothing is FTS syntax."""
    return '"' + " ".join(words) + '"'
