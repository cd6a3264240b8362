"""Change a store so that it opens whenever the process is killed. Each method is one transaction."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from momentloc import datasets, files, recipes
from momentloc.errors import require
from momentloc.recipes import Pictures, Recipe, Words
from momentloc.store import activity, formats, upkeep
from momentloc.store.activity import ActivityFile
from momentloc.store.alert_table import AlertTable
from momentloc.store.catalogue import CATALOGUE, Catalogue
from momentloc.store.erasure import Erasure
from momentloc.store.facts import Facts, Json
from momentloc.store.inventory import Inventory
from momentloc.store.label_table import LabelTable
from momentloc.store.line_table import LineTable
from momentloc.store.records import (
    PARTIAL_CONTENT,
    PICTURES,
    TEXT,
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
)
from momentloc.store.shards import SHARDS, Shard
from momentloc.store.shown_lines import ShownLines

CURE = "Give another --out, or repeat the options that made it."
PATIENT_SECONDS = 600  # A watcher may be busy for this long with what has just arrived.


@contextmanager
def writing(path: Path, dataset: str, pictures: Pictures, wait_seconds: float = 0) -> Iterator["Writer"]:
    """Open or create a store, waiting that long for another writer. What was added is kept even if the block fails."""
    is_store = (path / formats.MANIFEST).exists()
    strangers = [entry for entry in path.glob("[!.]*") if entry.name not in ("lost+found", CATALOGUE)]
    require(is_store or not strangers, f"{path} holds other files. Give --out a new or empty folder.")
    with files.sole_writer(path, wait_seconds), activity.reporting(path) as reporter:
        if (path / formats.MANIFEST).exists():  # a refused command migrates nothing
            with closing(formats.open_to_read(path)) as catalogue:
                _require_same(path, catalogue, dataset, pictures)
        # A reader of an older format holds the manifest that was replaced, where we cannot see it.
        may_delete_files = not formats.make_current(path)
        with closing(Catalogue.open(path / CATALOGUE)) as catalogue:
            _begin(path, catalogue, dataset, pictures)
            if may_delete_files:
                upkeep.sweep(path, catalogue)
            writer = Writer(path, catalogue, reporter)
            yield writer
            writer.drop_unused()
            if may_delete_files:
                upkeep.sweep(path, catalogue)


def maintaining(path: Path, wait_seconds: float = 0) -> AbstractContextManager["Writer"]:
    """Open a store that exists, whatever its recipe."""
    with closing(formats.open_to_read(path)) as catalogue:
        facts = catalogue.facts()
    require(facts.tracks, f"{path} is empty. Run the command that made it again.")
    return writing(path, facts.dataset, Recipe.from_json(facts.tracks[PICTURES]).pictures, wait_seconds)


def _require_same(path: Path, catalogue: Catalogue, dataset: str, pictures: Pictures) -> None:
    if not catalogue.has_features():
        return
    facts = catalogue.facts()
    require(facts.dataset == dataset, f"{path} holds {facts.dataset}, not {dataset}. {CURE}")
    own = Recipe.from_json(facts.tracks[PICTURES]).pictures
    recipes.require_no(recipes.differences(own, pictures), f"{path} has another recipe", CURE)


def _begin(path: Path, catalogue: Catalogue, dataset: str, pictures: Pictures) -> None:
    facts = catalogue.facts()
    is_same = facts.dataset == dataset and facts.tracks.get(PICTURES) == pictures.to_json()
    if not is_same and not catalogue.has_features():  # an earlier attempt with other options came to nothing
        with catalogue.transaction():
            for kind in Name, FormerName, StoredLabel, LabelFile, Sentence, Checksum, Failure, Folder:
                catalogue.delete(kind)
            catalogue.run("DELETE FROM facts")
            catalogue.set_facts(dataset=dataset, tracks={PICTURES: pictures.to_json()})
    upkeep.forget_damaged(path, catalogue)
    os.utime(path / formats.MANIFEST)  # makes it "the latest store"


class Writer:
    """Get one from `writing`."""

    def __init__(self, path: Path, catalogue: Catalogue, reporter: ActivityFile) -> None:
        self.path = path
        self.report = reporter.report
        self.erasure = Erasure(path, catalogue)
        self.label_table = LabelTable(catalogue)
        self._alert_table = AlertTable(catalogue)
        self._catalogue = catalogue
        self._binds_labels = datasets.get(catalogue.facts().dataset).named_by_path

    def transaction(self) -> AbstractContextManager[None]:
        """Join several changes into one."""
        return self._catalogue.transaction()

    # The store as a whole.

    def facts(self) -> Facts:
        return self._catalogue.facts()

    def set_facts(self, **changes: Any) -> None:
        """The keywords are fields of `Facts`."""
        self._catalogue.set_facts(**changes)

    def follow_track(self, track: str, recipe: Json) -> None:
        """Remember a track's recipe, and that later commands are to keep it up to date."""
        facts = self.facts()
        still_paused = [name for name in facts.paused_tracks if name != track]
        self.set_facts(tracks=facts.tracks | {track: recipe}, paused_tracks=still_paused)

    def pause_tracks(self, tracks: Iterable[str]) -> None:
        facts = self.facts()
        self.set_facts(paused_tracks=sorted({*facts.paused_tracks, *tracks} & facts.tracks.keys()))

    def inventory(self) -> Inventory:
        return Inventory.of(self._catalogue)

    def has_file(self, name: str) -> bool:
        return bool(self._catalogue.select(Checksum, "WHERE name = ?", name))

    def add_file(self, name: str, sha256: str = "") -> None:
        """Take in a file that has been written inside the store."""
        path = self.path / name
        self._catalogue.put([Checksum(name, sha256 or files.sha256(path), files.stamp(path))])

    def drop_unused(self) -> None:
        """A labelled content keeps its rows, so that a later file can be compared with them."""
        labelled = "SELECT content FROM labels WHERE content IS NOT NULL"
        named = "SELECT content FROM names"
        used_shards = "SELECT shard FROM rows UNION SELECT shard FROM nearest"
        delete = self._catalogue.delete
        with self.transaction():
            delete(FormerName, f"WHERE content NOT IN ({labelled})")
            delete(Rows, f"WHERE content NOT IN ({named} UNION {labelled})")
            for kind in Indexed, Said:
                delete(kind, "WHERE (content, track) NOT IN (SELECT content, track FROM rows)")
            delete(Checksum, f"WHERE name LIKE ? AND name NOT IN ({used_shards})", f"{SHARDS}/%")
            delete(Arrival, f"WHERE content NOT IN ({named})")
            # An alert stays while its name does, so that a file that has grown does not raise it again.
            is_delivered = "NOT (awaits_line OR awaits_post)"
            delete(
                StoredAlert,
                f"WHERE {is_delivered} AND content NOT IN ({named}) AND video NOT IN (SELECT id FROM names)",
            )

    def sweep(self) -> list[str]:
        """Delete the files that are no longer used. Returns those that must wait for a reader to move on."""
        self.drop_unused()
        return upkeep.sweep(self.path, self._catalogue)

    # Folders and names.

    def add_folders(self, folders: Iterable[Folder]) -> None:
        known = self._catalogue.select(Folder)
        self._catalogue.put(folder for folder in folders if folder not in known)

    def names(self) -> dict[str, Name]:
        """Absent ones too."""
        return {name.id: name for name in self._catalogue.select(Name, "ORDER BY id")}

    def former_names(self) -> list[FormerName]:
        return self._catalogue.select(FormerName)

    def contents(self) -> dict[str, str]:
        """The content of each video that is there and has features, by its id."""
        embedded = self.embedded()
        return {name.id: name.content for name in self.names().values() if name.present and name.content in embedded}

    def add_names(self, names: Iterable[Name]) -> None:
        with self.transaction():
            for name in names:
                self._alert_table.note_new(name.content)
                for old in self._catalogue.select(Name, "WHERE id = ? AND content != ?", name.id, name.content):
                    self._catalogue.put([FormerName(**vars(replace(old, present=False)))])
                self._catalogue.put([name])
                self._catalogue.delete(Failure, "WHERE video = ?", name.id)
                self._bind_labels(name)

    def _bind_labels(self, name: Name) -> None:
        """Labels that were waiting for a video become its content's, once that has been read whole."""
        if self._binds_labels and name.file and not name.content.startswith(PARTIAL_CONTENT):
            self._catalogue.run(
                """UPDATE labels SET content = ?1
                WHERE video IN (SELECT id FROM names WHERE content = ?1 AND present) AND +content IS NULL
                AND EXISTS (SELECT 1 FROM rows WHERE content = ?1)""",
                name.content,
            )

    def mark_absent(self, names: Iterable[Name]) -> None:
        self._catalogue.put(replace(name, present=False) for name in names)

    def drop_spent_names(self) -> None:
        """Those of videos that are gone, with no rows to come back to and no label that might mean them."""
        self._catalogue.delete(
            Name,
            """WHERE NOT present AND id NOT IN (SELECT video FROM labels) AND content NOT IN
            (SELECT content FROM rows UNION SELECT content FROM labels WHERE content IS NOT NULL)""",
        )

    def identify(self, unknown: str, content: str, hdr: bool) -> None:
        """Give a video of format 1 its content's id. If it is HDR, its features were wrong, and are dropped."""
        with self.transaction():
            self._catalogue.run("UPDATE names SET content = ? WHERE content = ?", content, unknown)
            self._catalogue.run("UPDATE labels SET content = ? WHERE content = ?", content, unknown)
            if not hdr:
                renumber = "UPDATE OR IGNORE rows SET content = ?, hdr = 0 WHERE content = ?"
                self._catalogue.run(renumber, content, unknown)

    # Failures.

    def failures(self) -> list[Failure]:
        return self._catalogue.select(Failure)

    def add_failure(self, failure: Failure) -> None:
        """Of a file that has changed, so that any earlier features of its name describe something else."""
        with self.transaction():
            self._catalogue.put([failure])
            self._catalogue.run("UPDATE names SET present = 0 WHERE id = ?", failure.video)

    def change_failures(self, forgotten: Iterable[str], added: Iterable[Failure]) -> None:
        """The videos keep whatever features they have."""
        with self.transaction():
            for video in forgotten:
                self._catalogue.delete(Failure, "WHERE video = ?", video)
            self._catalogue.put(added)

    # Rows.

    def rows(self, track: str) -> dict[str, Rows]:
        """By content, in the order in which they lie in the shards."""
        found = self._catalogue.select(Rows, "WHERE track = ? ORDER BY shard, first_row", track)
        return {rows.content: rows for rows in found}

    def rows_of_all_tracks(self) -> list[Rows]:
        return self._catalogue.select(Rows)

    def embedded(self) -> set[str]:
        """The contents that have features."""
        return {content for (content,) in self._catalogue.run("SELECT content FROM rows WHERE track = ?", PICTURES)}

    def add_shard(self, shard: Shard, names: Iterable[Name]) -> None:
        """A content that already has rows keeps them."""
        with self.transaction():
            if shard.name:  # recordings have no rows, and so no file
                self.add_file(shard.name, shard.sha256)
            self._catalogue.put(shard.rows, replace=False)
            self.add_names(names)

    def replace_rows(self, shard: Shard) -> None:
        """For a track whose rows can change while the content stays, as speech does with its subtitles."""
        with self.transaction():
            if shard.name:
                self.add_file(shard.name, shard.sha256)
            self.drop_rows(shard.rows)
            self.put_rows(shard.rows)
            for rows in shard.rows:
                self._alert_table.note_more_rows(rows.content)

    def lines(self, track: str) -> LineTable:
        return ShownLines(self._catalogue) if track == TEXT else LineTable(self._catalogue, track)

    def put_rows(self, rows: Iterable[Rows]) -> None:
        self._catalogue.put(rows)

    def drop_rows(self, rows: Iterable[Rows]) -> None:
        with self.transaction():
            for each in rows:
                self._catalogue.delete(Rows, "WHERE content = ? AND track = ?", each.content, each.track)
                self._catalogue.delete(Indexed, "WHERE content = ? AND track = ?", each.content, each.track)

    def indexed(self, track: str = PICTURES) -> list[Indexed]:
        """Where each content's rows are in the nearest-neighbour index."""
        return self._catalogue.select(Indexed, "WHERE track = ?", track)

    def add_index_part(self, shard: str, members: Iterable[Indexed]) -> None:
        with self.transaction():
            self.add_file(shard)
            self._catalogue.put(members)

    def drop_index_parts(self, shards: Iterable[str]) -> None:
        with self.transaction():
            for shard in shards:
                self._catalogue.delete(Indexed, "WHERE shard = ?", shard)

    # Sentences.

    def texts(self) -> dict[str, Words]:
        """Each text encoder's recipe, by its folder."""
        return {folder: Words.from_json(words) for folder, words in self.facts().texts.items()}

    def embedded_sentences(self, folder: str) -> set[str]:
        return {text for (text,) in self._catalogue.run("SELECT sentence FROM sentences WHERE text = ?", folder)}

    def add_sentences(self, folder: str, recipe: Words, sentences: Iterable[Sentence], replacing: str = "") -> None:
        """Take in the new files of a text encoder's folder."""
        paths = [path for path in (self.path / folder).rglob("[!.]*") if path.is_file()]
        with self.transaction():
            upkeep.forget_text(self._catalogue, replacing)
            for path in paths:
                name = path.relative_to(self.path).as_posix()
                if not self.has_file(name):
                    self.add_file(name)
            self._catalogue.put(sentences)
            self.set_facts(texts=self.facts().texts | {folder: recipe.to_json()})
