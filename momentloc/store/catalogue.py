"""The SQLite file that says what belongs to a store. Rollback journal, since WAL fails on network disks."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from momentloc.errors import MomentlocError
from momentloc.store.records import Checksum, Failure, Folder, Indexed, Label, LabelFile, Name, Rows, Said, Sentence

CATALOGUE = "catalogue.sqlite"
WAIT_SECONDS = 120  # for another process's transaction
SCHEMA = """
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE folders (id INTEGER PRIMARY KEY, path TEXT NOT NULL, prefix TEXT NOT NULL);
CREATE TABLE names (
    id TEXT PRIMARY KEY, content TEXT NOT NULL, first_name TEXT NOT NULL, folder INTEGER NOT NULL,
    file TEXT NOT NULL, stamp TEXT NOT NULL, present INTEGER NOT NULL);
CREATE INDEX names_by_content ON names (content);
CREATE TABLE rows (
    content TEXT, track TEXT, shard TEXT NOT NULL, first_row INTEGER NOT NULL, row_count INTEGER NOT NULL,
    clips INTEGER NOT NULL, duration REAL NOT NULL, mark TEXT NOT NULL, precision TEXT, hdr INTEGER,
    lost TEXT NOT NULL, recorded REAL, skip_alike INTEGER NOT NULL, PRIMARY KEY (content, track));
CREATE INDEX rows_by_shard ON rows (shard);
CREATE TABLE nearest (content TEXT PRIMARY KEY, shard TEXT NOT NULL, first INTEGER NOT NULL, count INTEGER NOT NULL);
CREATE TABLE lines (
    id INTEGER PRIMARY KEY, content TEXT NOT NULL, position INTEGER NOT NULL, start REAL NOT NULL, end REAL NOT NULL,
    text TEXT NOT NULL, last INTEGER NOT NULL, UNIQUE (content, position));
CREATE VIRTUAL TABLE words USING fts5 (onward, tokenize = ascii);
CREATE TRIGGER forget_words AFTER DELETE ON lines BEGIN DELETE FROM words WHERE rowid = old.id; END;
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT, origin INTEGER NOT NULL, position INTEGER NOT NULL, named TEXT NOT NULL,
    video TEXT NOT NULL, qid TEXT NOT NULL, sentence TEXT NOT NULL, moments TEXT NOT NULL, duration_seconds REAL,
    votes TEXT NOT NULL, split TEXT NOT NULL, saliency TEXT NOT NULL, kind TEXT NOT NULL,
    deleted INTEGER NOT NULL);
CREATE INDEX labels_by_video ON labels (video);
CREATE TABLE label_files (origin INTEGER, path TEXT, sha256 TEXT NOT NULL, PRIMARY KEY (origin, path));
CREATE TABLE sentences (
    text TEXT, sentence TEXT, file TEXT NOT NULL, position INTEGER NOT NULL, PRIMARY KEY (text, sentence));
CREATE TABLE checksums (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL, stamp TEXT NOT NULL);
CREATE TABLE failures (video TEXT PRIMARY KEY, folder INTEGER NOT NULL, reason TEXT NOT NULL);
"""
TABLES: dict[type, str] = {
    Folder: "folders", Name: "names", Rows: "rows", Label: "labels", LabelFile: "label_files",
    Sentence: "sentences", Checksum: "checksums", Failure: "failures", Indexed: "nearest", Said: "lines",
}  # fmt: skip
JSON_COLUMNS = ("qid", "moments", "votes", "lost", "saliency")

Record = TypeVar("Record")


class Catalogue:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection = path, connection
        self._turn = threading.RLock()  # the viewer's threads share one connection

    @classmethod
    def open(cls, path: Path) -> "Catalogue":
        with _explained(path):
            address = f"{path.absolute().as_uri()}?mode=rw"  # never creates; reads only, where it may not write
            return cls(path, sqlite3.connect(address, WAIT_SECONDS, uri=True, **_OPTIONS))

    @classmethod
    def in_memory(cls, path: Path) -> "Catalogue":
        """Empty. `path` is what messages name."""
        connection = sqlite3.connect(":memory:", **_OPTIONS)
        connection.executescript(SCHEMA)
        return cls(path, connection)

    def to_bytes(self) -> bytes:
        return self._connection.serialize()

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """All of the block or none of it, against one state of the catalogue. An inner one joins the outer."""
        with self._turn:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self.run("COMMIT")
            finally:
                self._connection.rollback()

    def run(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with self._turn, _explained(self.path):
            rows = self._connection.execute(statement, [_to_sql(value) for value in values]).fetchall()
        return [tuple(map(_from_sql, row)) if bytes in map(type, row) else row for row in rows]

    def select(self, kind: type[Record], clause: str = "", *values: object) -> list[Record]:
        rows: Sequence[Sequence[Any]] = self.run(f"SELECT {TABLES[kind]}.* FROM {TABLES[kind]} {clause}", *values)
        for position in [n for n, column in enumerate(_columns(kind)) if column in JSON_COLUMNS]:
            rows = [(*row[:position], _from_json(row[position]), *row[position + 1 :]) for row in rows]
        return [kind(*row) for row in rows]

    def put(self, records: Iterable[Any], replace: bool = True) -> None:
        """A record whose key is taken replaces that row or, without `replace`, is dropped."""
        with self.transaction():
            for record in records:
                values = [json.dumps(value) if key in JSON_COLUMNS else value for key, value in vars(record).items()]
                marks, action = ", ".join("?" * len(values)), "REPLACE" if replace else "IGNORE"
                self.run(f"INSERT OR {action} INTO {TABLES[type(record)]} VALUES ({marks})", *values)

    def delete(self, kind: type, clause: str, *values: object) -> None:
        self.run(f"DELETE FROM {TABLES[kind]} {clause}", *values)

    def fact(self, key: str, default: Any = None) -> Any:
        found = self.run("SELECT value FROM facts WHERE key = ?", key)
        return json.loads(found[0][0]) if found else default

    def set_facts(self, **facts: object) -> None:
        with self.transaction():
            for key, value in facts.items():
                self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", key, json.dumps(value))

    def version(self) -> int:
        """Differs after another connection has written."""
        return self.run("PRAGMA data_version")[0][0]


_OPTIONS: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            raise MomentlocError(f"Cannot write {path}: No space left on device. Free some, and try again.") from error
        raise MomentlocError(f"Cannot use {path}: {error}. Restore it, or extract to a new --out.") from error


def _columns(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def _from_json(text: str) -> Any:
    if text == "[]":
        return ()
    value = json.loads(text)
    return tuple(map(tuple, value)) if isinstance(value, list) else value


def _to_sql(value: object) -> object:
    """A file name that is not UTF-8 cannot be SQLite text, and is kept as bytes."""
    if isinstance(value, str) and not value.isascii() and any("\ud800" <= letter <= "\udfff" for letter in value):
        return value.encode(errors="surrogatepass")
    return value


def _from_sql(value: object) -> object:
    return value.decode(errors="surrogatepass") if isinstance(value, bytes) else value
