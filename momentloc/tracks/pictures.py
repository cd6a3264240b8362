"""The picture track: one row for each sampled frame or clip, from a backbone or from a file of features."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from momentloc.encoders.embedder import BACKBONE, Embedder
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.facts import Json
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES
from momentloc.store.writer import Writer
from momentloc.tracks import picture_index_parts
from momentloc.tracks.base import Embedded, Todo, Track, TrackSearch, Unusable, Workplace
from momentloc.tracks.picture_search import PictureSearch

if TYPE_CHECKING:
    from momentloc.encoders.backbones.base import State
    from momentloc.encoders.feature_extractor import WorkConfig

log = logging.getLogger(__name__)


class PictureTrack(Track):
    """What extracted and imported pictures share. Every store has this track."""

    name = PICTURES
    defines_videos = True

    @staticmethod
    def search(store: Store, scorer: LoadedScorer) -> TrackSearch:
        return PictureSearch(store, scorer)


@dataclass
class ExtractedPictures(PictureTrack):
    """A search imports this module too, so the methods that need torch or PyAV import them themselves."""

    embedder: Embedder  # its home is the store
    weights: "State | None"  # the backbone's, where the store is to keep them
    work: "WorkConfig"
    first_seconds: float  # how much of each video to read; 0 for all of it
    device: str
    precision: str
    is_library: bool
    model_copy: Path | None = None  # the driver's copy of an image-text model; a worker that sees it needs no network

    activity = "Extracting"
    videos_per_task = 128

    def __post_init__(self) -> None:
        self.shard_seconds = self.work.shard_seconds

    def recipe(self) -> Json:
        return self.embedder.pictures.to_json()

    def before_embedding(self, writer: Writer) -> None:
        from momentloc import checkpoints

        model_folder = self.embedder.model_folder
        writer.set_facts(model_folder=str(model_folder) if model_folder else None)
        if self.weights:
            if not writer.has_file(BACKBONE):
                checkpoints.write(writer.path / BACKBONE, self.weights)
                writer.add_file(BACKBONE)
            self.weights.clear()  # workers read them from the store, and need the memory

    def for_workers(self, are_on_this_machine: bool) -> Self:
        from momentloc.encoders import int8, picture_recipes

        precision = self.precision
        if are_on_this_machine:
            hardware, chosen = picture_recipes.choose_hardware(self.embedder, self.device, precision, self.is_library)
            log.info("The backbone runs on %s in %s", hardware.device, chosen)
            if chosen == int8.NAME:  # a worker that is told so need not import torch to find out
                precision = chosen
        model_copy = self.embedder.model.folder if self.embedder.pictures.reads_sentences else None
        unloaded_embedder = replace(self.embedder)  # what it has loaded must not travel with each task
        return replace(self, embedder=unloaded_embedder, weights=None, precision=precision, model_copy=model_copy)

    def embed(self, todos: Iterator[Todo], workplace: Workplace) -> Iterator[Embedded | Unusable]:
        from momentloc.tracks.picture_worker import PictureWorker

        worker = PictureWorker.of_job(
            workplace,
            embedder=self._embedder_here(),
            work=self.work,
            first_seconds=self.first_seconds,
            precision=self.precision,
            is_library=self.is_library,
        )
        return worker.embed(todos, workplace)

    def _embedder_here(self) -> Embedder:
        if self.model_copy and self.model_copy.is_dir():
            return replace(self.embedder, model_folder=self.model_copy)
        return self.embedder

    def after_embedding(self, writer: Writer) -> None:
        if self.is_library:
            picture_index_parts.update(writer)
