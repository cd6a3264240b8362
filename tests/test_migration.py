"""A store of format 2 is migrated only by a writer, and survives a kill at any step of that."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from released import format_2
from test_released_format_2 import assert_answers

import momentloc

KILLED_AT_A_STATEMENT = """
import os, sys, momentloc
from momentloc.store.catalogue import Catalogue
run = Catalogue.run
def dying(self, statement, *values):
    on_disk = self._connection.execute("PRAGMA database_list").fetchone()[2]
    if on_disk and statement.startswith(sys.argv[1]):
        os._exit(9)
    return run(self, statement, *values)
Catalogue.run = dying
momentloc.open_library("library").labels.change()
"""


@pytest.fixture(autouse=True)
def released(isolated, monkeypatch):
    format_2.unpack(monkeypatch)


def all_labels():
    labels = momentloc.open_library("library").labels
    return [labels.all(kind) for kind in format_2.KINDS]


@pytest.mark.parametrize("statement", ["BEGIN IMMEDIATE", "DELETE FROM labels", "PRAGMA user_version =", "COMMIT"])
def test_a_migration_killed_at_any_step_loses_nothing(statement, monkeypatch):
    before = all_labels(), momentloc.inspect_store("library")
    monkeypatch.setenv("HF_HUB_CACHE", str(Path("hub").absolute()))
    assert subprocess.run([sys.executable, "-c", KILLED_AT_A_STATEMENT, statement]).returncode == 9
    assert json.loads(Path("library/manifest.json").read_text())["format"] == 3  # so older releases keep out
    for _ in range(2):
        assert (all_labels(), momentloc.inspect_store("library")) == before
        momentloc.open_library("library").labels.change()
    assert_answers(next(iter(format_2.LIBRARY_QUESTIONS)))


def test_a_label_that_format_2_kept_twice_is_deleted_for_good():
    with closing(sqlite3.connect("library/catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute(
            """INSERT INTO labels SELECT NULL, -1, 0, video, video, qid, sentence, moments, duration_seconds, votes,
            split, saliency, kind, deleted FROM labels WHERE id = 1"""
        )
    labels = momentloc.open_library("library").labels
    first, *others = labels.all()
    labels.change(delete=[first.id])
    assert first.id == 1 and labels.all() == others


def test_a_store_is_made_without_sqlites_serialize(monkeypatch):
    """Some builds of SQLite lack it."""

    class Lacking(sqlite3.Connection):
        serialize = property()

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *given, **options: connect(*given, **options, factory=Lacking))
    store = momentloc.extract("custom", features="features/features.h5", words="features/words.txt", out="new")
    assert momentloc.inspect_store(store)["videos"] == momentloc.inspect_store("imported")["videos"]
