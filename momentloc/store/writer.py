"""Change a store so that it opens whenever the process is killed. Each method is one transaction."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from momentloc import files, recipes
from momentloc.errors import require
from momentloc.recipes import Pictures, Recipe, Words
from momentloc.store import formats, upkeep
from momentloc.store.catalogue import CATALOGUE, Catalogue
from momentloc.store.records import (
    PICTURES,
    SPEECH,
    Checksum,
    Failure,
    Folder,
    Indexed,
    Label,
    LabelFile,
    Name,
    Rows,
    Said,
    Sentence,
)
from momentloc.store.shards import SHARDS, Shard

CURE = "Give another --out, or repeat the options that made it."


@contextmanager
def writing(path: Path, dataset: str, pictures: Pictures) -> Iterator["Writer"]:
    """Open or create a store. What was added is kept even if the block fails."""
    strangers = [entry for entry in path.glob("[!.]*") if entry.name not in ("lost+found", CATALOGUE)]
    require(
        (path / formats.MANIFEST).exists() or not strangers,
        f"{path} holds other files. Give --out a new or empty folder.",
    )
    with files.sole_writer(path):
        if (path / formats.MANIFEST).exists():  # a refused command migrates nothing
            with closing(formats.open_catalogue(path, formats.read_manifest(path))) as catalogue:
                _require_same(path, catalogue, dataset, pictures)
        migrated = formats.make_current(path)
        with closing(Catalogue.open(path / CATALOGUE)) as catalogue:
            writer = Writer(path, catalogue)
            writer.begin(dataset, pictures)
            if not migrated:  # a reader of format 1 holds the manifest that was replaced, where we cannot see it
                upkeep.sweep(path, catalogue)
            yield writer
            writer.drop_unused()
            if not migrated:
                upkeep.sweep(path, catalogue)


def _has_features(catalogue: Catalogue) -> bool:
    return bool(catalogue.run("SELECT 1 FROM rows LIMIT 1"))


def _require_same(path: Path, catalogue: Catalogue, dataset: str, pictures: Pictures) -> None:
    if _has_features(catalogue):
        require(
            catalogue.fact("dataset") == dataset, f"{path} holds {catalogue.fact('dataset')}, not {dataset}. {CURE}"
        )
        own = Recipe.from_json(catalogue.fact("tracks")[PICTURES]).pictures
        recipes.require_no(recipes.differences(own, pictures), f"{path} has another recipe", CURE)


class Writer:
    def __init__(self, path: Path, catalogue: Catalogue) -> None:
        self.path, self.catalogue = path, catalogue

    def begin(self, dataset: str, pictures: Pictures) -> None:
        catalogue, tracks = self.catalogue, {PICTURES: pictures.to_json()}
        same = (catalogue.fact("dataset"), catalogue.fact("tracks")) == (dataset, tracks)
        if not same and not _has_features(catalogue):  # an earlier attempt with other options came to nothing
            with catalogue.transaction():
                for kind in Name, Label, LabelFile, Sentence, Checksum, Failure, Folder:
                    catalogue.delete(kind, "")
                catalogue.run("DELETE FROM facts")
                catalogue.set_facts(dataset=dataset, tracks=tracks)
        upkeep.forget_damaged(self.path, catalogue)
        os.utime(self.path / formats.MANIFEST)  # makes it "the latest store"

    def names(self) -> dict[str, Name]:
        return {name.id: name for name in self.catalogue.select(Name, "ORDER BY id")}

    def embedded(self) -> set[str]:
        """The contents that have features."""
        return {content for (content,) in self.catalogue.run("SELECT content FROM rows WHERE track = ?", PICTURES)}

    def has_file(self, name: str) -> bool:
        return bool(self.catalogue.select(Checksum, "WHERE name = ?", name))

    def add_file(self, name: str, sha256: str = "") -> None:
        path = self.path / name
        self.catalogue.put([Checksum(name, sha256 or files.sha256(path), files.stamp(path))])

    def add_shard(self, shard: Shard, names: Iterable[Name]) -> None:
        with self.catalogue.transaction():
            self.add_file(shard.name, shard.sha256)
            self.catalogue.put(shard.rows, replace=False)
            self.add_names(names)

    def add_names(self, names: Iterable[Name]) -> None:
        with self.catalogue.transaction():
            for name in names:
                self.catalogue.put([name])
                self.catalogue.delete(Failure, "WHERE video = ?", name.id)

    def add_failure(self, failure: Failure) -> None:
        with self.catalogue.transaction():
            self.catalogue.put([failure])
            # Its file has changed, so any earlier features describe something else.
            self.catalogue.run("UPDATE names SET present = 0 WHERE id = ?", failure.video)

    def identify(self, unknown: str, content: str, hdr: bool) -> None:
        """Give a video of format 1 its content's id. If it is HDR, its features were wrong, and are dropped."""
        with self.catalogue.transaction():
            self.catalogue.run("UPDATE names SET content = ? WHERE content = ?", content, unknown)
            if not hdr:
                self.catalogue.run("UPDATE OR IGNORE rows SET content = ?, hdr = 0 WHERE content = ?", content, unknown)

    def replace_labels(self, origin: int, labels: Sequence[Label], sources: Iterable[LabelFile]) -> None:
        """A label that the file still holds keeps its id, and the video that it has followed."""
        with self.catalogue.transaction():  # the viewer may be deleting one
            before, changed = defaultdict(list), []
            for label in self.catalogue.select(Label, "WHERE origin = ? ORDER BY position", origin):
                before[label.named, label.sentence, label.moments].append(label)
            for label in labels:
                same = before[label.named, label.sentence, label.moments]
                old = same.pop(0) if same else None
                if (new := replace(label, id=old.id, video=old.video, deleted=old.deleted) if old else label) != old:
                    changed.append(new)
            for label in [label for left in before.values() for label in left]:
                self.catalogue.delete(Label, "WHERE id = ?", label.id)
            self.catalogue.put(changed)
            self.catalogue.delete(LabelFile, "WHERE origin = ?", origin)
            self.catalogue.put(sources)
            self.catalogue.set_facts(annotated=None, missing=None)

    def move_labels(self, new_names: Mapping[str, str]) -> None:
        """All at once, since two videos may have swapped names."""
        with self.catalogue.transaction():
            moving = [label for old in new_names for label in self.catalogue.select(Label, "WHERE video = ?", old)]
            self.catalogue.put(replace(label, video=new_names[label.video]) for label in moving)

    def texts(self) -> dict[str, Words]:
        return {folder: Words.from_json(words) for folder, words in self.catalogue.fact("texts", {}).items()}

    def add_sentences(self, folder: str, recipe: Words, sentences: Iterable[Sentence], replacing: str = "") -> None:
        """Take in the new files of a text's folder."""
        found = [
            path.relative_to(self.path).as_posix() for path in (self.path / folder).rglob("[!.]*") if path.is_file()
        ]
        with self.catalogue.transaction():
            upkeep.forget_text(self.catalogue, replacing)
            for name in found:
                if not self.has_file(name):
                    self.add_file(name)
            self.catalogue.put(sentences)
            self.catalogue.set_facts(texts=self.catalogue.fact("texts", {}) | {folder: recipe.to_json()})

    def drop_unused(self) -> None:
        with self.catalogue.transaction():
            self.catalogue.delete(Rows, "WHERE content NOT IN (SELECT content FROM names)")
            self.catalogue.delete(Indexed, "WHERE content NOT IN (SELECT content FROM rows)")
            self.catalogue.delete(Said, "WHERE content NOT IN (SELECT content FROM rows WHERE track = ?)", SPEECH)
            used = "SELECT shard FROM rows UNION SELECT shard FROM nearest"
            self.catalogue.delete(Checksum, f"WHERE name LIKE ? AND name NOT IN ({used})", f"{SHARDS}/%")
