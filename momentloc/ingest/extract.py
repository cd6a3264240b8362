"""`extract` and `index`: choose a source, a recipe and a store, and run the ingestion."""

import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from momentloc import checkpoints, settings
from momentloc.datasets import Dataset
from momentloc.encoders import picture_recipes
from momentloc.encoders.embedder import BACKBONE, Embedder
from momentloc.encoders.feature_extractor import WorkConfig
from momentloc.encoders.picture_plan import Choice, ClipConfig, Plan
from momentloc.hardware import Hardware
from momentloc.ingest import default_store, feature_import, sentences
from momentloc.ingest.compute import Compute
from momentloc.ingest.ingestion import Ingestion, Scan
from momentloc.ingest.sources.base import Listing, Source
from momentloc.ingest.sources.dataset_files import DatasetVideos, ImportedFeatures
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.recipes import Extracted, Recipe
from momentloc.store import foreign
from momentloc.store.facts import FOLLOWED_FOLDERS
from momentloc.store.records import Name
from momentloc.store.writer import Writer
from momentloc.tracks import picture_index_parts

log = logging.getLogger(__name__)
REPUBLISHED = ("vgg16",)  # older stores hold these from another download


def import_features(
    dataset: Dataset,
    paths: Sequence[Path],
    annotations: Path | None,
    out: Path | None,
    words: sentences.WordSource | None,
    rate: float | None,
) -> Path:
    name = foreign.name_of(paths)
    with foreign.open_features(paths, dataset.video_key) as arrays:
        source = ImportedFeatures(dataset, paths[0], annotations, arrays, rate)
        out = out or default_store.store_of(source.path, dataset, name, is_library=False)
        scan = Scan.of(source, default_store.inventory_of(out))
        recipe = feature_import.plan(name, [source.array_of[video] for video in scan.listing.names], rate)
        ingestion = Ingestion(
            scan, recipe, words or sentences.Named("glove"), feature_import.Importer(source, recipe).run
        )
        return ingestion.run(out or _new_store(source.path, scan, name))


@dataclass(frozen=True)
class Extraction:
    source: DatasetVideos | FollowedFolder
    out: Path | None
    compute: Compute
    words: sentences.WordSource | None = None  # None for an image-text backbone's own, else GloVe
    keep_labels: Sequence[str] = ()
    then: Callable[[Listing, Writer], None] = lambda *_: None  # a further stage, once the pictures are done

    def with_new_recipe(self, choice: Choice, presets: Mapping[str, Any], overrides: Mapping[str, Any]) -> Path:
        settings.check_keys(overrides, WorkConfig, ClipConfig)
        work = settings.build(WorkConfig, overrides)
        out, scan = self._scan(choice.name)
        plan = picture_recipes.plan(_pinned(choice, out), presets, overrides)
        return self._run(plan, scan, out, work)

    def like(self, embedder: Embedder, overrides: Mapping[str, Any]) -> Path:
        """With another's recipe and weights."""
        settings.check_keys(overrides, WorkConfig)
        work = settings.build(WorkConfig, overrides)
        recipe = embedder.pictures
        out, scan = self._scan(recipe.backbone)
        if not self.source.dataset.named_by_path:
            recipe = replace(recipe, skip_alike=False)  # a benchmark sees every frame
        state = None if recipe.reads_sentences else checkpoints.read_foreign(embedder.home / BACKBONE)
        model_folder = embedder.model_folder and embedder.model_folder.absolute()
        return self._run(Plan(recipe, state, model_folder), scan, out, work)

    def _scan(self, backbone: str) -> tuple[Path | None, Scan]:
        """Also the store, if there is one already."""
        if not self.compute.scheduler:
            Hardware.choose(self.compute.device)  # refuses a bad device before any work
        source: Source = self.source
        is_library = source.kind == FOLLOWED_FOLDERS
        out = self.out or default_store.store_of(self.source.path, source.dataset, backbone, is_library)
        known = default_store.inventory_of(out)
        if known.facts.source == FOLLOWED_FOLDERS and not is_library and source.dataset.named_by_path:
            source = FollowedFolder(self.source.path, self.source.annotations)  # a library stays one
        return out, Scan.of(source, known)

    def _run(self, plan: Plan, scan: Scan, out: Path | None, work: WorkConfig) -> Path:
        out = out or _new_store(self.source.path, scan, plan.recipe.backbone)
        embedder = Embedder(Recipe(plan.recipe), out.absolute(), model_folder=plan.model_folder)
        words = self.words or (
            sentences.Borrowed(embedder) if plan.recipe.reads_sentences else sentences.Named("glove")
        )

        def embed(stale: list[Name], writer: Writer) -> None:
            _hand_over_weights(plan, writer)
            if stale:
                self._run_workers(embedder, stale, writer, work)
            else:
                log.info("No video is new or changed")

        def finish(listing: Listing, writer: Writer) -> None:
            if scan.source.kind == FOLLOWED_FOLDERS:
                picture_index_parts.update(writer)
            self.then(listing, writer)

        return Ingestion(scan, plan.recipe, words, embed, finish, self.keep_labels).run(out)

    def _run_workers(self, embedder: Embedder, stale: list[Name], writer: Writer, work: WorkConfig) -> None:
        from momentloc.ingest import cluster, worker

        job = worker.Job(
            id=uuid.uuid4().hex,
            folders={folder.id: Path(folder.path) for folder in writer.inventory().folders.values()},
            embedder=replace(embedder),  # without what it has loaded, which must not travel with each task
            model_copy=embedder.model.folder if embedder.pictures.reads_sentences else None,
            work=work,
            first_seconds=self.source.dataset.first_seconds,
            device=self.compute.device,
            precision=self.compute.precision,
            for_library=self.source.kind == FOLLOWED_FOLDERS,
        )
        cluster.run(job, stale, writer, self.compute.workers, self.compute.scheduler)


def _new_store(path: Path, scan: Scan, backbone: str) -> Path:
    suffix = "" if scan.has_labels or scan.source.kind == FOLLOWED_FOLDERS else "-index"
    return default_store.new_store(path, scan.source.dataset, backbone, suffix)


def _hand_over_weights(plan: Plan, writer: Writer) -> None:
    """Workers and runs take them from the store, and the workers need the memory."""
    writer.set_facts(model_folder=plan.model_folder and str(plan.model_folder))
    if plan.state:
        if not writer.has_file(BACKBONE):
            checkpoints.write(writer.path / BACKBONE, plan.state)
            writer.add_file(BACKBONE)
        plan.state.clear()


def _pinned(choice: Choice, path: Path | None) -> Choice:
    """Published weights mean those that the store was made with, wherever they are published now."""
    store = None if choice.weights else default_store.existing(path)
    if not store or not isinstance(made := store.pictures, Extracted) or made.backbone != choice.name:
        return choice
    if made.revision and choice.backbone == made.backbone:
        return replace(choice, backbone=f"{made.backbone}@{made.revision}")
    if made.weights == "published" and made.backbone in REPUBLISHED and store.holds_intact(BACKBONE):
        return replace(choice, weights=str(store.path / BACKBONE))
    return choice
