"""The SQLite file that says what belongs to a store. Nothing outside the store's package may use it directly.

It uses the rollback journal, because write-ahead logging fails on network disks.
"""

import json
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from momentloc import files
from momentloc.errors import MomentlocError
from momentloc.store import schema
from momentloc.store.facts import Facts
from momentloc.store.records import (
    Arrival,
    Checksum,
    Failure,
    Folder,
    FormerName,
    Indexed,
    LabelFile,
    Name,
    Rows,
    Said,
    Sentence,
    StoredAlert,
    StoredLabel,
    StoredSearch,
)

CATALOGUE = "catalogue.sqlite"
WAIT_SECONDS = 120  # for another process's transaction
TABLES: dict[type, str] = {
    Arrival: "arrivals",
    Checksum: "checksums",
    Failure: "failures",
    Folder: "folders",
    FormerName: "former_names",
    Indexed: "nearest",
    LabelFile: "label_files",
    Name: "names",
    Rows: "rows",
    Said: "lines",
    Sentence: "sentences",
    StoredAlert: "alerts",
    StoredLabel: "labels",
    StoredSearch: "saved_searches",
}
JSON_COLUMNS = ("qid", "moments", "votes", "lost", "saliency")
_CONNECTION_OPTIONS: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}

Record = TypeVar("Record")


class Catalogue:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection
        # A connection refers to itself, so its file would stay open until the garbage collector came by.
        weakref.finalize(self, connection.close).atexit = False
        self._turn = threading.RLock()  # the viewer's threads share one connection

    @classmethod
    def open(cls, path: Path) -> "Catalogue":
        # This mode never creates the file, and only reads where it may not write.
        address = f"{path.absolute().as_uri()}?mode=rw"
        with _explained(path):
            return cls(path, sqlite3.connect(address, timeout=WAIT_SECONDS, uri=True, **_CONNECTION_OPTIONS))

    @classmethod
    def new_in_memory(cls, path: Path) -> "Catalogue":
        """An empty catalogue of the newest format. `path` is what messages name."""
        catalogue = cls(path, sqlite3.connect(":memory:", **_CONNECTION_OPTIONS))
        catalogue.migrate()
        return catalogue

    def copy_in_memory(self) -> "Catalogue":
        connection = sqlite3.connect(":memory:", **_CONNECTION_OPTIONS)
        with _explained(self.path):
            self._connection.backup(connection)
        return Catalogue(self.path, connection)

    def save_as(self, path: Path) -> None:
        with files.atomic(path) as scratch, _explained(path), closing(sqlite3.connect(scratch)) as target:
            target.execute("PRAGMA journal_mode = OFF")  # the scratch file is thrown away on any fault
            self._connection.backup(target)

    def close(self) -> None:
        self._connection.close()

    def format(self) -> int:
        """The number of the last migration that it has had."""
        if number := self.run("PRAGMA user_version")[0][0]:
            return number
        # Format 2 did not write its number.
        return 2 if self.run("SELECT 1 FROM sqlite_master LIMIT 1") else 0

    def migrate(self) -> None:
        """Run the migrations that it lacks. They are one transaction, so a kill leaves it as it was."""
        if self.format() >= schema.NEWEST:
            return
        with self.transaction():
            current = self.format()
            for migration in schema.MIGRATIONS:
                if migration.number > current:
                    for statement in migration.statements:
                        self.run(statement)
            self.run(f"PRAGMA user_version = {schema.NEWEST}")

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
        return as_records(kind, self.select_cells(kind, clause, *values))

    def select_cells(self, kind: type, clause: str = "", *values: object) -> list[tuple[Any, ...]]:
        return self.run(f"SELECT {', '.join(_columns(kind))} FROM {TABLES[kind]} {clause}", *values)

    def put(self, records: Iterable[Any], replace: bool = True) -> None:
        """A record whose key is taken replaces that row or, without `replace`, is dropped."""
        action = "REPLACE" if replace else "IGNORE"
        with self.transaction():
            for record in records:
                cells = vars(record)
                values = [json.dumps(value) if column in JSON_COLUMNS else value for column, value in cells.items()]
                marks = ", ".join("?" * len(values))
                self.run(
                    f"INSERT OR {action} INTO {TABLES[type(record)]} ({', '.join(cells)}) VALUES ({marks})", *values
                )

    def delete(self, kind: type, clause: str = "", *values: object) -> None:
        self.run(f"DELETE FROM {TABLES[kind]} {clause}", *values)

    def facts(self) -> Facts:
        return Facts(**{key: json.loads(value) for key, value in self.run("SELECT key, value FROM facts")})

    def set_facts(self, **changes: Any) -> None:
        """Only what differs is written, so that a command with nothing to do disturbs no reader."""
        with self.transaction():
            before = self.facts()
            for key, value in vars(replace(before, **changes)).items():
                if value != getattr(before, key):
                    self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", key, json.dumps(value))

    def has_features(self) -> bool:
        """Or has had them, or is set up for them. Until then, a command may give the store another recipe."""
        return self.facts().is_established or bool(self.run("SELECT 1 FROM rows LIMIT 1"))

    def version(self) -> int:
        """Differs after another connection has written."""
        return self.run("PRAGMA data_version")[0][0]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise MomentlocError(f"Cannot write {path}: No space left on device. Free some, and try again.") from error
        raise MomentlocError(f"Cannot use {path}: {error}. Restore it, or extract to a new --out.") from error


def as_records(kind: type[Record], rows: Sequence[Sequence[Any]]) -> list[Record]:
    for position, column in enumerate(_columns(kind)):
        if column in JSON_COLUMNS:
            rows = [(*row[:position], _from_json(row[position]), *row[position + 1 :]) for row in rows]
    return [kind(*row) for row in rows]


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
