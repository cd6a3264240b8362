"""Read a store, while another process may be writing it."""

import logging
import os
import resource
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import compress
from pathlib import Path

import numpy as np

from momentloc import datasets, files
from momentloc.datasets import Query, splits
from momentloc.encoders.embedder import ENCODER, Embedder
from momentloc.encoders.text import tower
from momentloc.errors import NothingToSearch, require
from momentloc.kinds import PHOTO, RECORDING, VIDEO
from momentloc.moments import TimedRows
from momentloc.recipes import Extracted, Pictures, Recipe, Words
from momentloc.store import formats, shards, upkeep
from momentloc.store.alert_table import AlertTable
from momentloc.store.caching import FileMemory, cached
from momentloc.store.catalogue import CATALOGUE
from momentloc.store.facts import Json
from momentloc.store.inventory import Inventory
from momentloc.store.label_table import LabelTable, Placement
from momentloc.store.leases import Lease
from momentloc.store.line_table import LineTable
from momentloc.store.records import (
    ACCEPTED,
    PICTURES,
    Checksum,
    Entry,
    Failure,
    Folder,
    Indexed,
    LabelFile,
    Name,
    Rows,
    Sentence,
    StoredLabel,
)
from momentloc.store.shown_lines import ShownLines

log = logging.getLogger(__name__)
MAX_OPEN_SHARDS = 4096


@dataclass(frozen=True)
class Text:
    """One encoder, and the sentences that it has embedded."""

    folder: str
    recipe: Words


class Store:
    """Each part is read when it is first wanted, and then stays as it was. Open the store again to see changes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = formats.read_manifest(path).id
        self._lease = Lease(path)
        # A store of an older format is read through a copy, which sees no later change.
        self._stamps_when_copied = None if formats.is_current(path) else self._stamps()
        self._catalogue = formats.open_to_read(path)
        with self._catalogue.transaction(write=False):
            self.facts = self._catalogue.facts()
            self._version = self._catalogue.version()
        require(self.facts.tracks, f"{path} is empty. Run the command that made it again.")
        self.dataset = datasets.get(self.facts.dataset)
        self.pictures: Pictures = Recipe.from_json(self.facts.tracks[PICTURES]).pictures
        self.texts = [Text(folder, Words.from_json(words)) for folder, words in self.facts.texts.items()]
        self.text = next((text for text in self.texts if text.folder == self.facts.text), None)  # the latest used
        self._label_table = LabelTable(self._catalogue)
        self._memories: dict[Hashable, FileMemory] = {}
        self._sentence_file = lru_cache(None)(shards.OpenSentences)

    @classmethod
    def open(cls, path: Path | None) -> "Store":
        """The store at `path`, or else the latest under ./work."""
        if path:
            return cls(path)
        found = files.folders_with(formats.MANIFEST)
        require(found, f"There is no store under ./{files.WORK}. Run `extract` first, or `index`, or give --store.")
        log.info("Using the latest store, %s", found[0])
        return cls(found[0])

    def reopened(self) -> "Store":
        """The store as it is now. It takes over whatever has been computed from the files that are still in use."""
        store = Store(self.path)
        in_use = {known.name for known in store._catalogue.select(Checksum)}
        for memory in list(self._memories.values()):
            memory.keep_only(in_use)
        store._memories = self._memories
        return store

    def memory(self, purpose: Hashable) -> FileMemory:
        """A place for values that are to outlast this state of the store. They must not refer to it."""
        return self._memories.get(purpose) or self._memories.setdefault(purpose, FileMemory())

    # The store as a whole.

    @property
    def is_library(self) -> bool:
        """Whether `index` made it."""
        return self.facts.is_library

    def has_changed(self) -> bool:
        if self._stamps_when_copied is not None:
            return self._stamps() != self._stamps_when_copied
        return self._catalogue.version() != self._version or self._lease.is_outdated

    def _stamps(self) -> list[str]:
        paths = self.path / formats.MANIFEST, self.path / CATALOGUE
        return [files.stamp(path) for path in paths if path.exists()]

    def has_features(self) -> bool:
        return self._catalogue.has_features()

    def inventory(self) -> Inventory:
        return Inventory.of(self._catalogue)

    def failures(self) -> list[Failure]:
        return self._catalogue.select(Failure, "ORDER BY video")

    def own_files(self) -> list[Path]:
        """The shards, encoders and weights that it holds."""
        return [self.path / known.name for known in self._catalogue.select(Checksum)]

    def has_unused_files(self) -> bool:
        return bool(upkeep.unused_files(self.path, self._catalogue))

    def holds_intact(self, name: str) -> bool:
        """Whether one of its own files is there, with the right checksum."""
        return upkeep.is_whole(self.path, self._catalogue, name)

    def embedder(self, text: Text | None = None) -> Embedder:
        """With no `text`, sentences go to the image-text model itself."""
        return Embedder(
            recipe=Recipe(self.pictures, text.recipe if text else None),
            home=self.path,
            encoder_folder=self.path / text.folder / ENCODER if text else None,
            model_folder=Path(self.facts.model_folder) if self.facts.model_folder else None,
        )

    # Videos.

    @cached
    def folders(self) -> dict[int, Folder]:
        return {folder.id: folder for folder in self._catalogue.select(Folder)}

    @cached
    def videos(self) -> dict[str, Entry]:
        """By id. A file that is in several copies of a folder is listed once."""
        entries = list(self._entries.values())
        if self.is_library and len(self.folders) > 1:
            entries = self._without_mirrors(entries)
        return {entry.name.id: entry for entry in entries}

    def entry(self, video: str) -> Entry:
        """Any id will do, also one that `videos` leaves out as a copy."""
        if video not in self._entries:
            raise NothingToSearch(f"The store has no video '{video[:80]}'.")
        return self._entries[video]

    @cached
    def _entries(self) -> dict[str, Entry]:
        with self._catalogue.transaction(write=False):
            rows = {rows.content: rows for rows in self._catalogue.select(Rows, "WHERE track = ?", PICTURES)}
            names = self._catalogue.select(Name, "WHERE present ORDER BY id")
            vars(self).pop("folders", None)  # a folder may have come with its videos
        return {name.id: Entry(name, rows[name.content]) for name in names if name.content in rows}

    def _without_mirrors(self, entries: Sequence[Entry]) -> list[Entry]:
        """Of a file's copies, keep the one in the earliest folder that can be reached."""
        groups = defaultdict(list)
        for entry in entries:
            groups[entry.name.content, entry.name.file].append(entry)
        kept = []
        for group in groups.values():
            if len(group) > 1:
                group.sort(key=lambda entry: (not files.may_exist(self.file(entry.name)), entry.name.folder))
            first, *others = group
            kept.append(replace(first, mirrors=tuple(other.name for other in others)) if others else first)
        return sorted(kept, key=lambda entry: entry.name.id)

    def file(self, name: Name) -> Path | None:
        """Where the video was last seen; None for imported features."""
        return self.folders[name.folder].place / name.file if name.file else None

    def names(self) -> list[Name]:
        """Of every video and recording that can be searched, with all its copies. A photo has no subtitles to find."""
        return [entry.name for entry in self._entries.values() if entry.kind != PHOTO]

    def files(self) -> Iterator[Path]:
        return filter(None, (self.file(entry.name) for entry in self._entries.values()))

    def first_name(self, video: str) -> str:
        """Its id before any rename."""
        return self._first_names.get(video, video)

    @cached
    def _first_names(self) -> dict[str, str]:
        return dict(self._catalogue.run("SELECT id, first_name FROM names WHERE id != first_name"))

    # Rows.

    def rows(self, track: str) -> dict[str, Rows]:
        """By content, for those that have any."""
        found = self._catalogue.select(Rows, "WHERE track = ? AND row_count", track)
        return {rows.content: rows for rows in found}

    def marks(self, track: str) -> dict[str, str]:
        """The mark of each content that a track has dealt with, even if it found nothing there."""
        return dict(self._catalogue.run("SELECT content, mark FROM rows WHERE track = ?", track))

    def has_rows(self, track: str) -> bool:
        return bool(self._catalogue.run("SELECT 1 FROM rows WHERE track = ? AND row_count LIMIT 1", track))

    def lines(self, track: str) -> LineTable:
        return LineTable(self._catalogue, track)

    def shown_lines(self) -> ShownLines:
        return ShownLines(self._catalogue)

    def timed_rows(self, rows: Rows, steps: range | None = None) -> TimedRows:
        """`steps` picks a part of a video's pictures. Any other track's rows come whole, with their own times."""
        if rows.track != PICTURES:
            with self._shard(rows.shard) as shard:
                return shard.read_with_own_times(rows)
        require(rows.kind != RECORDING, "That is a recording, which has no pictures. Search its speech.")
        recipe = self.pictures
        step_seconds = recipe.step_seconds if isinstance(recipe, Extracted) else rows.duration / rows.clips
        with self._shard(rows.shard) as shard:
            return shard.read(rows, step_seconds, steps or range(rows.clips))

    def first_rows(self, wanted: Sequence[Rows]) -> np.ndarray:
        """`[len(wanted), feature_dim]`: the first row of each, with one read for each shard."""
        places_by_shard = defaultdict(list)
        for place, rows in enumerate(wanted):
            places_by_shard[rows.shard].append(place)
        vectors = np.empty((len(wanted), self.pictures.feature_dim), np.float32)
        for name, places in places_by_shard.items():
            numbers = np.array([wanted[place].first_row for place in places])
            with self._shard(name) as shard:
                stretch = shard.features[numbers.min() : numbers.max() + 1]
            vectors[places] = stretch[numbers - numbers.min()]
        return vectors

    def features(self, video: str) -> np.ndarray:
        """`[clips, feature_dim]`."""
        return self.timed_rows(self.videos[video].rows).evenly()

    def shard_rows(self, name: str) -> int:
        """How many rows a shard holds, used or not."""
        with self._shard(name) as shard:
            return len(shard.features)

    @contextmanager
    def _shard(self, name: str) -> Iterator[shards.OpenShard]:
        with shards.reading(self.path, name) as path:
            yield self.memory("shards").recall(name, None, partial(shards.OpenShard, path), _most_open_shards())

    def indexed(self, track: str = PICTURES) -> list[Indexed]:
        """Where each content's rows are in the nearest-neighbour index, in the order of their positions."""
        return self._catalogue.select(Indexed, "WHERE track = ? ORDER BY first", track)

    def track_state(self, track: str) -> tuple[Json, dict[str, Rows], list[Indexed]]:
        """A track's recipe, `rows` and `indexed` at one instant, since a writer may replace all three together."""
        with self._catalogue.transaction(write=False):
            return self._catalogue.facts().tracks[track], self.rows(track), self.indexed(track)

    # Sentences.

    @cached
    def readable_texts(self) -> list[Text]:
        """An image-text model reads sentences even if it has stored none."""
        if not self.pictures.reads_sentences or any(text.recipe.tokenizer == tower.TOKENIZER for text in self.texts):
            return self.texts
        return [*self.texts, Text("", self.embedder().text_tower.recipe())]

    def sentences(self, text: Text) -> dict[str, Sentence]:
        return {found.sentence: found for found in self._catalogue.select(Sentence, "WHERE text = ?", text.folder)}

    def words(self, sentence: Sentence) -> np.ndarray:
        """`[words, word_dim]`."""
        with shards.reading(self.path, sentence.file) as path:
            return self._sentence_file(path).read(sentence.position)

    # Labels.

    def placement(self) -> Placement:
        """The labels as they are now, each with its video."""
        return self._label_table.place({video: entry.name.content for video, entry in self.videos.items()})

    def marked(self, kind: str) -> list[StoredLabel]:
        """The labels of one kind: those of files, then those made by hand."""
        return [label for label in self.placement().shown if label.kind == kind]

    @cached
    def labels(self) -> list[Query]:
        """The accepted ones, with or without a video."""
        return self.with_splits(self._accepted)

    @cached
    def _accepted(self) -> list[StoredLabel]:
        return self.marked(ACCEPTED)

    def describes_footage(self, label: StoredLabel) -> bool:
        """Whether a scorer may learn from it and be scored on it: it is about the pictures of a video."""
        entry = self._entries.get(label.video)
        return label.track == PICTURES and (entry is None or entry.kind == VIDEO)

    def with_splits(self, labels: Sequence[StoredLabel]) -> list[Query]:
        """Turn all the accepted labels into queries. Those that came with no split take their video's."""
        split_of = {label.video: label.split for label in labels if label.split}
        queries = [replace(label.query(), split=label.split or split_of.get(label.video, "")) for label in labels]
        is_footage = [self.describes_footage(label) for label in labels]
        # The others must not take the place of a test video, since nothing is scored on them.
        completed = splits.complete(list(compress(queries, is_footage)), self.first_name)
        split_of |= {query.video: query.split for query in completed}
        remaining = iter(completed)
        return [
            next(remaining) if is_used else replace(query, split=query.split or split_of.get(query.video, "train"))
            for query, is_used in zip(queries, is_footage, strict=True)
        ]

    @cached
    def queries(self) -> dict[int, Query]:
        """The labels that can be used: they describe footage, their video is here, and a moment lies in it."""
        inside = {
            index: query.within(self.videos[query.video].rows.duration)
            for index, query in enumerate(self.labels)
            if query.video in self.videos and self.describes_footage(self._accepted[index])
        }
        return {index: query for index, query in inside.items() if query.moments}

    @cached
    def annotated(self) -> dict[str, int]:
        """How many labels each split has, with or without a video."""
        return self._catalogue.facts().annotated or dict(Counter(query.split for query in self.labels))

    def label_files(self) -> list[LabelFile]:
        return self._label_table.files()

    def warn_of_edited_labels(self) -> None:
        command = "index" if self.is_library else "extract"
        for file in self.label_files():
            if os.path.isfile(file.path) and files.sha256(Path(file.path)) != file.sha256:
                log.warning("%s has changed since it was read. Run `%s` again to use the changes", file.path, command)

    @contextmanager
    def changing_labels(self) -> Iterator[LabelTable]:
        """One transaction, which needs no writer's lock. The store must be of the newest format."""
        assert self._stamps_when_copied is None
        with self._catalogue.transaction():
            yield self._label_table
            self._catalogue.set_facts(annotated=None)
        for name in "_accepted", "labels", "queries", "annotated":
            vars(self).pop(name, None)

    # Alerts.

    def alert_table(self) -> AlertTable:
        """Its changes need no writer's lock, but the store must be of the newest format."""
        return AlertTable(self._catalogue)


def _most_open_shards() -> int:
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(open_files // 2, MAX_OPEN_SHARDS) if open_files > 0 else MAX_OPEN_SHARDS
