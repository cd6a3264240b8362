"""Remove footage from a catalogue so that no byte of it stays behind. Rows in shards are left to `compaction`."""

import uuid
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.store import shards
from momentloc.store.catalogue import Catalogue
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
)


class Erasure:
    def __init__(self, path: Path, catalogue: Catalogue) -> None:
        self._path = path
        self._catalogue = catalogue

    def drop_contents(self, contents: Collection[str]) -> None:
        """Everything that is derived from them. Their names stay until `drop_names`, so that this can be run again."""
        with self._catalogue.transaction():
            for content in contents:
                for kind in Rows, Indexed, Said, StoredLabel, Arrival, StoredAlert:
                    self._catalogue.delete(kind, "WHERE content = ?", content)

    def drop_traces(self, videos: Collection[str]) -> None:
        """What is kept under a video's id: labels that belong to no content, and alerts of its earlier contents."""
        with self._catalogue.transaction():
            for video in videos:
                self._catalogue.delete(StoredLabel, "WHERE video = ? AND content IS NULL", video)
                self._catalogue.delete(StoredAlert, "WHERE video = ?", video)
            timebases = {
                video: each for video, each in self._catalogue.facts().timebases.items() if video not in videos
            }
            self._catalogue.set_facts(timebases=timebases, annotated=None, missing=None)

    def drop_names(self, videos: Collection[str], contents: Collection[str], folders: Collection[Folder]) -> None:
        with self._catalogue.transaction():
            for video in videos:
                self._catalogue.delete(Name, "WHERE id = ?", video)
                self._catalogue.delete(Failure, "WHERE video = ?", video)
            for content in contents:
                self._catalogue.delete(FormerName, "WHERE content = ?", content)
            for folder in folders:
                for kind in Name, FormerName, Failure:
                    self._catalogue.delete(kind, "WHERE folder = ?", folder.id)
                self._catalogue.delete(Folder, "WHERE id = ?", folder.id)

    def drop_label_files(self, folder: Folder) -> None:
        """Of their labels, those on footage that stays in the store stay too, as if made by hand."""
        with self._catalogue.transaction():
            self._catalogue.delete(LabelFile, "WHERE origin = ?", folder.id)
            self._catalogue.delete(StoredLabel, "WHERE origin = ? AND (content IS NULL OR withdrawn)", folder.id)
            self._catalogue.run("UPDATE labels SET origin = -1, position = 0 WHERE origin = ?", folder.id)

    def drop_unused_sentences(self) -> None:
        """Write each file of sentence vectors again without those that no label has."""
        with self._catalogue.transaction():
            self._catalogue.delete(Sentence, "WHERE sentence NOT IN (SELECT sentence FROM labels)")
            self._catalogue.set_facts(embedded=None)
        for folder in self._catalogue.facts().texts:
            for path in list((self._path / folder).glob("[!.]*.h5")):
                self._rewrite_sentences(f"{folder}/{path.name}")

    def _rewrite_sentences(self, name: str) -> None:
        kept = self._catalogue.select(Sentence, "WHERE file = ? ORDER BY position", name)
        with shards.reading(self._path, name) as path:
            old = shards.OpenSentences(path)
        if len(kept) == len(old.word_offsets) - 1:
            return
        records: list[Checksum | Sentence] = []
        if kept:
            rows = [old.rows_of(sentence.position) for sentence in kept]
            used = np.unique(np.concatenate(rows))
            new_path = path.with_name(f"{uuid.uuid4().hex}.h5")
            new_name = new_path.relative_to(self._path).as_posix()
            shards.write_sentences(new_path, old.vectors[used], [used.searchsorted(own) for own in rows])
            records = [replace(sentence, file=new_name, position=position) for position, sentence in enumerate(kept)]
            records.append(Checksum(new_name, files.sha256(new_path), files.stamp(new_path)))
        with self._catalogue.transaction():
            self._catalogue.delete(Checksum, "WHERE name = ?", name)
            self._catalogue.put(records)
        path.unlink()

    def scrub(self) -> None:
        """A deleted word stays in its index until that is merged, and a deleted row in the file until it is rebuilt."""
        for index in "words", "letters":
            self._catalogue.run(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
        self._catalogue.run("VACUUM")
