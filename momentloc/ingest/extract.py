"""Choose the picture recipe and the store for `extract` and `index`, and start the ingestion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from momentloc import checkpoints, settings
from momentloc.datasets import Dataset
from momentloc.encoders import picture_recipes
from momentloc.encoders.embedder import BACKBONE, Embedder
from momentloc.encoders.feature_extractor import WorkConfig
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.picture_plan import Choice, ClipConfig, Plan
from momentloc.encoders.text.tower import TextTower
from momentloc.errors import require
from momentloc.hardware import Hardware
from momentloc.ingest import default_store, word_sources
from momentloc.ingest.compute import Compute
from momentloc.ingest.ingestion import Ingestion, Scan
from momentloc.ingest.sources.base import Source
from momentloc.ingest.sources.dataset_files import DatasetVideos, ImportedFeatures
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.ingest.word_sources import WordSource
from momentloc.recipes import Extracted, Imported, Recipe
from momentloc.store import foreign
from momentloc.tracks import imported_pictures
from momentloc.tracks.base import Track
from momentloc.tracks.imported_pictures import ImportedPictures
from momentloc.tracks.pictures import ExtractedPictures

# Older releases fetched these backbones' weights from another publisher, and the files differ from today's.
REPUBLISHED = ("vgg16",)
GLOVE = word_sources.Named("glove")


def import_features(
    dataset: Dataset,
    paths: Sequence[Path],
    annotations: Path | None,
    out: Path | None,
    words: WordSource | None,
    rows_per_second: float | None,
    text_model: str | None,
) -> Path:
    """The channels of several files of features are joined."""
    name = foreign.name_of(paths)
    with foreign.open_features(paths, dataset.video_key) as arrays:
        source = ImportedFeatures(dataset, paths[0], annotations, arrays, rows_per_second)
        known_store = out or default_store.store_of(source, name)  # None if there is no store yet
        scan = Scan.of(source, default_store.inventory_of(known_store))
        wanted_arrays = [source.array_of[video] for video in scan.listing.names]
        recipe = imported_pictures.plan(name, wanted_arrays, rows_per_second)
        out = known_store or default_store.new_store(source, name, scan.has_labels)

        usual_words: WordSource = GLOVE
        model_folder = None
        if model := _text_model(text_model, known_store):
            _require_same_width(model, recipe)
            recipe = replace(recipe, image_text_model=model.record())
            model_folder = None if model.revision else model.folder
            usual_words = word_sources.Borrowed(Embedder(Recipe(recipe), out, model_folder=model_folder))
        pictures = ImportedPictures(recipe, dataset, source.array_of, source.durations_seconds, model_folder)
        return Ingestion(scan, words or usual_words, pictures).run(out)


def _text_model(named: str | None, known_store: Path | None) -> ModelFiles | None:
    """The model that the user names. A store goes on with its own, at the revision that it was made with."""
    require(not named or named.startswith("hf:"), f"--text-model takes hf:NAME or hf:FOLDER, not '{named}'.")
    store = default_store.existing(known_store)
    own = store.pictures.image_text_model if store else None
    if store and own and (not named or (own.revision and named == own.name)):
        return store.embedder().model
    return ModelFiles.find(named) if named else None


def _require_same_width(model: ModelFiles, recipe: Imported) -> None:
    model_dim = TextTower(model).dim
    require(
        model_dim == recipe.feature_dim,
        f"The rows of {recipe.backbone} have {recipe.feature_dim} channels, and the embeddings of {model.name} have "
        f"{model_dim}.\n--text-model must name the model that made the rows.",
    )


@dataclass(frozen=True)
class Extraction:
    """A command that embeds raw videos."""

    source: Source
    out: Path | None
    compute: Compute
    words: WordSource | None = None  # None for an image-text backbone's own words, or else GloVe
    keep_labels: Sequence[str] = ()
    further_tracks: Sequence[Track] = ()
    paused_tracks: Sequence[str] = ()

    def with_new_recipe(self, choice: Choice, presets: Mapping[str, Any], overrides: Mapping[str, Any]) -> Path:
        """`presets` are the clip settings that apply unless `overrides` has others."""
        settings.check_keys(overrides, WorkConfig, ClipConfig)
        work = settings.build(WorkConfig, overrides)
        known_store, scan = self._scan(choice.name)
        plan = picture_recipes.plan(_with_stores_weights(choice, known_store), presets, overrides)
        return self._run(plan, scan, known_store, work)

    def like(self, embedder: Embedder, overrides: Mapping[str, Any]) -> Path:
        """With the recipe and the weights of another store or of a run."""
        settings.check_keys(overrides, WorkConfig)
        work = settings.build(WorkConfig, overrides)
        recipe = embedder.pictures
        known_store, scan = self._scan(recipe.backbone)
        if not self.source.dataset.named_by_path:
            recipe = replace(recipe, skip_alike=False)  # a benchmark sees every frame
        weights = None if recipe.reads_sentences else checkpoints.read_foreign(embedder.home / BACKBONE)
        model_folder = embedder.model_folder.absolute() if embedder.model_folder else None
        return self._run(Plan(recipe, weights, model_folder), scan, known_store, work)

    def _scan(self, backbone: str) -> tuple[Path | None, Scan]:
        """The store, if there is one already, and what the source holds."""
        if not self.compute.scheduler:
            Hardware.choose(self.compute.device)  # refuses a bad device before any work
        source = self.source
        known_store = self.out or default_store.store_of(source, backbone)
        known = default_store.inventory_of(known_store)
        if known.facts.is_library and isinstance(source, DatasetVideos) and source.dataset.named_by_path:
            source = FollowedFolder(source.path, source.annotations)  # a library stays one, even under `extract`
        return known_store, Scan.of(source, known)

    def _run(self, plan: Plan, scan: Scan, known_store: Path | None, work: WorkConfig) -> Path:
        out = known_store or default_store.new_store(scan.source, plan.recipe.backbone, scan.has_labels)
        embedder = Embedder(Recipe(plan.recipe), out.absolute(), model_folder=plan.model_folder)
        usual_words = word_sources.Borrowed(embedder) if plan.recipe.reads_sentences else GLOVE
        pictures = ExtractedPictures(
            embedder=embedder,
            weights=plan.state,
            work=work,
            first_seconds=scan.source.dataset.first_seconds,
            device=self.compute.device,
            precision=self.compute.precision,
            is_library=scan.source.is_library,
        )
        ingestion = Ingestion(
            scan=scan,
            words=self.words or usual_words,
            pictures=pictures,
            further_tracks=self.further_tracks,
            paused_tracks=self.paused_tracks,
            compute=self.compute,
            keep_labels=self.keep_labels,
        )
        return ingestion.run(out)


def _with_stores_weights(choice: Choice, path: Path | None) -> Choice:
    """If the user names no weights, a store that exists goes on with those that it was made with."""
    store = None if choice.weights else default_store.existing(path)
    if not store:
        return choice
    made = store.pictures
    if not isinstance(made, Extracted) or made.backbone != choice.name:
        return choice
    choice = replace(choice, stores_recipe=made)
    names_revision = choice.backbone != choice.name  # as in hf:NAME@REVISION, or names a folder
    if made.revision and not names_revision:
        return replace(choice, backbone=f"{made.backbone}@{made.revision}")
    if made.weights == "published" and made.backbone in REPUBLISHED and store.holds_intact(BACKBONE):
        return replace(choice, weights=str(store.path / BACKBONE))
    return choice
