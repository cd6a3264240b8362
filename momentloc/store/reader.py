"""Read a store, while another process may be writing it."""

import logging
import os
import resource
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from momentloc import datasets, files
from momentloc.datasets import Query, splits
from momentloc.errors import require
from momentloc.extractors.embedder import ENCODER, Embedder
from momentloc.extractors.text import tower
from momentloc.moments import TimedRows
from momentloc.recipes import Extracted, Pictures, Recipe, Words
from momentloc.results import StoreSummary
from momentloc.store import formats, shards, upkeep
from momentloc.store.records import (
    ACCEPTED,
    BY_HAND,
    PICTURES,
    SPEECH,
    Failure,
    Folder,
    Label,
    LabelFile,
    Name,
    Rows,
    Sentence,
)

log = logging.getLogger(__name__)
MAX_OPEN_SHARDS = 4096


@dataclass(frozen=True)
class Entry:
    """A video that can be searched."""

    name: Name
    rows: Rows


@dataclass(frozen=True)
class Text:
    """One encoder, and the sentences that it has embedded."""

    folder: str
    recipe: Words


class Store:
    """Each part is read when it is first wanted, and then stays as it was. Open the store again to see changes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        manifest = formats.read_manifest(path)
        upkeep.hold_files(self, path)
        self.id: str = manifest["id"]
        self._format: int = manifest["format"]
        self.catalogue = formats.open_catalogue(path, manifest)
        with self.catalogue.transaction(write=False):
            fact, self._version = self.catalogue.fact, self.catalogue.version()
            require(fact("tracks"), f"{path} is empty. Run the command that made it again.")
            self.dataset = datasets.get(fact("dataset"))
            self.pictures: Pictures = Recipe.from_json(fact("tracks")[PICTURES]).pictures
            self.follows_folders: bool = fact("follows_folders", False)  # as one made by `index` does
            self.texts = [Text(folder, Words.from_json(words)) for folder, words in fact("texts", {}).items()]
            self.text = next((text for text in self.texts if text.folder == fact("text")), None)  # the latest used
            self._model_folder: str | None = fact("model_folder")
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._shard = lru_cache(min(open_files // 2, MAX_OPEN_SHARDS) if open_files > 0 else MAX_OPEN_SHARDS)(
            shards.OpenShard
        )
        self._sentence_file = lru_cache(None)(shards.OpenSentences)

    @classmethod
    def latest(cls) -> "Store":
        found = files.folders_with(formats.MANIFEST)
        require(found, f"There is no store under ./{files.WORK}. Run `extract` first, or `index`, or give --store.")
        log.info("Using the latest store, %s", found[0])
        return cls(found[0])

    @classmethod
    def open(cls, path: Path | None) -> "Store":
        return cls(path) if path else cls.latest()

    def has_changed(self) -> bool:
        if self._format < formats.FORMAT:  # its catalogue is a copy in memory
            return formats.read_manifest(self.path)["format"] != self._format
        return self.catalogue.version() != self._version

    def embedder(self, text: Text | None = None) -> Embedder:
        """With no `text`, sentences go to the image-text model itself."""
        model = Path(self._model_folder) if self._model_folder else None
        encoder = self.path / text.folder / ENCODER if text else None
        return Embedder(Recipe(self.pictures, text.recipe if text else None), self.path, encoder, model)

    @cached_property
    def folders(self) -> dict[int, Folder]:
        return {folder.id: folder for folder in self.catalogue.select(Folder)}

    @cached_property
    def videos(self) -> dict[str, Entry]:
        with self.catalogue.transaction(write=False):
            rows = {rows.content: rows for rows in self.catalogue.select(Rows, "WHERE track = ?", PICTURES)}
            names = self.catalogue.select(Name, "WHERE present ORDER BY id")
            vars(self).pop("folders", None)  # a folder may have come with its videos
        return {name.id: Entry(name, rows[name.content]) for name in names if name.content in rows}

    @cached_property
    def speech(self) -> dict[str, Rows]:
        """By content, for those with any lines."""
        return {rows.content: rows for rows in self.catalogue.select(Rows, "WHERE track = ? AND row_count", SPEECH)}

    def file(self, name: Name) -> Path | None:
        """Where the video was last seen; None for imported features."""
        return Path(self.folders[name.folder].path, name.file) if name.file else None

    def files(self) -> Iterator[Path]:
        return filter(None, (self.file(entry.name) for entry in self.videos.values()))

    def timed_rows(self, rows: Rows, steps: range | None = None) -> TimedRows:
        step = self.pictures.step_seconds if isinstance(self.pictures, Extracted) else rows.duration / rows.clips
        with shards.reading(self.path, rows.shard) as path:
            return self._shard(path).read(rows, step, steps or range(rows.clips))

    def shard_rows(self, name: str) -> int:
        with shards.reading(self.path, name) as path:
            return len(self._shard(path).features)

    def features(self, video: str) -> np.ndarray:
        """`[clips, feature_dim]`."""
        return self.timed_rows(self.videos[video].rows).evenly()

    def sentences(self, text: Text) -> dict[str, Sentence]:
        return {found.sentence: found for found in self.catalogue.select(Sentence, "WHERE text = ?", text.folder)}

    def words(self, sentence: Sentence) -> np.ndarray:
        """`[words, word_dim]`."""
        with shards.reading(self.path, sentence.file) as path:
            return self._sentence_file(path).read(sentence.position)

    @cached_property
    def labels(self) -> list[Query]:
        """All of them, with or without a video. Those that came with no split take their video's."""
        labels = self.marked(ACCEPTED)
        split_of = {label.video: label.split for label in labels if label.split}
        queries = [replace(label.query(), split=label.split or split_of.get(label.video, "")) for label in labels]
        return splits.complete(queries, self.first_name)

    def marked(self, kind: str) -> list[Label]:
        """Those of files, then those made by hand, unless a file has come to hold them."""
        order = "WHERE kind = ? AND NOT deleted ORDER BY origin < 0, origin, position, id"
        labels = self.catalogue.select(Label, order, kind)
        filed = {label.key for label in labels if label.origin != BY_HAND}
        return [label for label in labels if label.origin != BY_HAND or label.key not in filed]

    def forget_labels(self) -> None:
        """After this store's own connection has changed them."""
        for name in "labels", "queries", "annotated":
            vars(self).pop(name, None)

    @cached_property
    def readable_texts(self) -> list[Text]:
        """An image-text model reads sentences even if it has stored none."""
        if not self.pictures.reads_sentences or any(text.recipe.tokenizer == tower.TOKENIZER for text in self.texts):
            return self.texts
        return [*self.texts, Text("", self.embedder().text_tower.recipe())]

    def first_name(self, video: str) -> str:
        return self._first_names.get(video, video)

    @cached_property
    def _first_names(self) -> dict[str, str]:
        return dict(self.catalogue.run("SELECT id, first_name FROM names WHERE id != first_name"))

    @cached_property
    def queries(self) -> dict[int, Query]:
        """The labels that can be used: their video is here, and a moment lies in it."""
        inside = {
            index: query.within(self.videos[query.video].rows.duration)
            for index, query in enumerate(self.labels)
            if query.video in self.videos
        }
        return {index: query for index, query in inside.items() if query.moments}

    @cached_property
    def annotated(self) -> dict[str, int]:
        """Labels by split, with or without a video."""
        return self.catalogue.fact("annotated") or dict(Counter(query.split for query in self.labels))

    def label_files(self) -> list[LabelFile]:
        return self.catalogue.select(LabelFile)

    def warn_of_edited_labels(self) -> None:
        for file in self.label_files():
            if os.path.isfile(file.path) and files.sha256(Path(file.path)) != file.sha256:
                command = "index" if self.follows_folders else "extract"
                log.warning("%s has changed since it was read. Run `%s` again to use the changes", file.path, command)

    def describe(self) -> StoreSummary:
        videos = self.videos
        failed = {failure.video: failure.reason for failure in self.catalogue.select(Failure, "ORDER BY video")}
        absent = {query.video for query in self.labels} - videos.keys() - failed.keys()
        spoken = {rows.content: rows.mark.partition(" ")[0] for rows in self.speech.values()}
        counts = Counter(query.split for query in self.queries.values())
        return {
            "path": str(self.path),
            "dataset": self.dataset.name,
            "recipe": self.embedder(self.text).recipe.to_json(),
            "videos": {video: {"clips": e.rows.clips, "duration": e.rows.duration} for video, e in videos.items()},
            "queries": dict.fromkeys(self.annotated, 0) | counts,
            "annotated_queries": self.annotated,
            "unknown_word_share": self.catalogue.fact("unknown_word_share", 0),
            "missing": self.catalogue.fact("missing") or sorted(absent),
            "failed": failed,
            "salvaged": {video: [list(span) for span in e.rows.lost] for video, e in videos.items() if e.rows.lost},
            "hdr": [video for video, entry in videos.items() if entry.rows.hdr],
            "speech": {video: spoken[e.name.content] for video, e in videos.items() if e.name.content in spoken},
            "folders": [folder.path for folder in self.folders.values()],
        }
