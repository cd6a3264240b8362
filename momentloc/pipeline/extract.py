"""`extract` and `index`: labels, then text, then video, each skipping what the store already has."""

import logging
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from momentloc import checkpoints, settings
from momentloc.datasets import Dataset, Query, annotations
from momentloc.errors import MomentlocError, require
from momentloc.extractors import pictures
from momentloc.extractors.embedder import BACKBONE, Embedder
from momentloc.extractors.features import WorkConfig
from momentloc.extractors.pictures import Choice, ClipConfig, Plan
from momentloc.hardware import Hardware
from momentloc.pipeline import finding, following, importing, labels, neighbours, placing, text
from momentloc.pipeline.labels import Labels
from momentloc.progress import abridged, counted
from momentloc.recipes import Extracted, Recipe
from momentloc.store import foreign, upkeep
from momentloc.store.reader import Store
from momentloc.store.records import BY_HAND, COLLECTED, Folder, Label, Name
from momentloc.store.writer import Writer, writing

log = logging.getLogger(__name__)
MAX_FAILURES_LISTED = 20
REPUBLISHED = ("vgg16",)  # older stores hold these from another download


@dataclass(frozen=True)
class Compute:
    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        require(not (self.workers and self.scheduler), "Give --workers for a local cluster or --scheduler, not both.")
        require(self.workers is None or self.workers > 0, "--workers must be 1 or more.")


@dataclass(frozen=True)
class Extraction:
    dataset: Dataset
    source: Path  # the videos or the features
    annotations: Path | None
    out: Path | None
    words: text.Source | None = None  # None for an image-text backbone's own, else GloVe
    follows: bool = False  # a library: it follows its folders, and takes videos with or without labels
    # A further stage, once the pictures are done.
    then: Callable[[Writer, Folder], None] = lambda *_: None

    def import_features(self, sources: Sequence[Path], rate: float | None) -> Path:
        """The first of `sources` is `self.source`."""
        with foreign.open_features(sources, self.dataset.video_key) as available:
            require(available, f"{self.source} holds no features. Give an HDF5 file or a folder of .npz or .npy files.")
            path = self.out or placing.store_of(self.source, self.dataset, foreign.name_of(sources), False)
            read = self._read_labels(list(available), path)
            durations = {query.video: query.duration_seconds for query in read.queries if query.duration_seconds}
            annotated = {query.video for query in read.queries}
            arrays = {
                video: available[name] for video, name in read.found.items() if video in annotated or not annotated
            }
            recipe = importing.plan(foreign.name_of(sources), arrays, durations, rate)
            path = path or self._new_store(recipe.backbone, read)
            with writing(path, self.dataset.name, recipe) as writer:
                folder = placing.folder_in(writer, self.source, False)
                self._add_labels(read, writer, folder, 0, self.words or text.Named("glove"), read.found)
                importing.Importer(self.dataset, recipe, durations).run(arrays, writer, folder)
        return _report(path)

    def extract_new(self, choice: Choice, overrides: Mapping[str, Any], compute: Compute) -> Path:
        """With a recipe made from options."""
        settings.check_keys(overrides, WorkConfig, ClipConfig)
        names, work = self._find_videos(compute), settings.build(WorkConfig, overrides)
        path = self.out or placing.store_of(self.source, self.dataset, choice.name, self.follows)
        read = self._read_labels(names, path)
        plan = pictures.plan(_pinned(choice, path), self.dataset.clips, overrides)
        return self._extract(plan, read, path, work, compute)

    def extract_like(self, embedder: Embedder, overrides: Mapping[str, Any], compute: Compute) -> Path:
        """With another's recipe and weights."""
        settings.check_keys(overrides, WorkConfig)
        recipe, names, work = embedder.pictures, self._find_videos(compute), settings.build(WorkConfig, overrides)
        path = self.out or placing.store_of(self.source, self.dataset, recipe.backbone, self.follows)
        read = self._read_labels(names, path)
        recipe = recipe if self.dataset.named_by_path else replace(recipe, skip_alike=False)  # a benchmark sees all
        state = None if recipe.reads_sentences else checkpoints.read_foreign(embedder.home / BACKBONE)
        model_folder = embedder.model_folder and embedder.model_folder.absolute()
        return self._extract(Plan(recipe, state, model_folder), read, path, work, compute)

    def _find_videos(self, compute: Compute) -> list[str]:
        if not compute.scheduler:
            Hardware.choose(compute.device)  # refuses a bad device before any work
        return finding.find_videos(self.source)

    def _extract(self, plan: Plan, read: Labels, path: Path | None, work: WorkConfig, compute: Compute) -> Path:
        path = path or self._new_store(plan.recipe.backbone, read)
        embedder = Embedder(Recipe(plan.recipe), path.absolute(), model_folder=plan.model_folder)
        words = self.words or (text.Borrowed(embedder) if plan.recipe.reads_sentences else text.Named("glove"))
        with writing(path, self.dataset.name, plan.recipe) as writer:
            follows = self._record_kind(writer, plan, read)
            folder = placing.folder_in(writer, self.source, follows)
            found = _in_store(read.found, folder, writer) if follows else read.found
            survey = following.Survey(writer, folder, found)
            if self.dataset.named_by_path:
                survey.recognise(follows)
            survey.record_known()
            labelled = self._add_labels(read, writer, folder, folder.id if follows else 0, words, found)
            wanted = self._wanted(found, labelled, survey.before, writer)
            _hand_over_weights(plan, writer)
            if stale := survey.stale(wanted, follows):
                self._run_workers(embedder, stale, writer, work, compute)
            else:
                log.info("No video is new or changed")
            survey.record_failures(wanted, follows)
            if follows:
                neighbours.update(writer)
            self.then(writer, folder)
        return _report(path)

    def _record_kind(self, writer: Writer, plan: Plan, read: Labels) -> bool:
        """Returns whether the store follows its folders. Once it does, or takes every video, it always does."""
        catalogue = writer.catalogue
        follows = self.follows or catalogue.fact("follows_folders", False)
        facts = {
            "follows_folders": follows,
            "whole_folder": follows or not read.queries or catalogue.fact("whole_folder", False),
            "model_folder": plan.model_folder and str(plan.model_folder),
        }
        catalogue.set_facts(**{key: value for key, value in facts.items() if catalogue.fact(key) != value})
        return follows

    def _wanted(self, found: Collection[str], labelled: set[str], known: Collection[str], writer: Writer) -> set[str]:
        if writer.catalogue.fact("whole_folder"):
            return set(found)
        wanted = {video for video in found if video in labelled or video in known}
        if left_out := len(found) - len(wanted):
            log.info("Videos left out for having no annotations: %d. `extract --like RUN` can index them", left_out)
        return wanted

    def _run_workers(
        self, embedder: Embedder, stale: list[Name], writer: Writer, work: WorkConfig, compute: Compute
    ) -> None:
        from momentloc.pipeline import cluster, worker  # a rerun with nothing to do needs no Dask

        job = worker.Job(
            id=uuid.uuid4().hex,
            videos=self.source.absolute(),
            embedder=replace(embedder),  # without what it has loaded, which must not travel with each task
            model_copy=embedder.model.folder if embedder.pictures.reads_sentences else None,
            work=work,
            first_seconds=self.dataset.first_seconds,
            device=compute.device,
            precision=compute.precision,
            for_library=self.follows,
        )
        cluster.run(job, stale, writer, compute.workers, compute.scheduler)

    def _read_labels(self, names: Sequence[str], path: Path | None) -> Labels:
        store = placing.existing(path) if path else None
        given = self.annotations or (self._remembered_label_file(store) if store and self.follows else None)
        timebases = store.catalogue.fact("timebases", {}) if store else {}
        read = labels.read(self.dataset, given, self.source, names, timebases)
        if not read.queries:
            log.info("No annotations: indexing the videos only")
        elif not self.follows and not any(query.video in read.found for query in read.queries):
            known = {name.id for name in store.catalogue.select(Name)} if store and self._own_folders(store) else set()
            if not any(query.video in known for query in read.queries):  # else they were renamed, perhaps
                raise MomentlocError(
                    f"Nothing in {self.source} matches the annotations: they name '{read.queries[0].video}', "
                    f"and it has '{names[0]}'.\nCheck --dataset and --annotations."
                )
        return read

    def _own_folders(self, store: Store) -> list[Folder]:
        return [folder for folder in store.folders.values() if Path(folder.path).resolve() == self.source.resolve()]

    def _remembered_label_file(self, store: Store) -> Path | None:
        origins = [folder.id for folder in self._own_folders(store)]
        paths = [Path(file.path) for file in store.label_files() if file.origin in origins]
        return next((path for path in paths if path.is_file()), None)

    def _new_store(self, backbone: str, read: Labels) -> Path:
        return placing.new_store(self.source, self.dataset, backbone, "" if read.queries or self.follows else "-index")

    def _add_labels(
        self, read: Labels, writer: Writer, folder: Folder, origin: int, words: text.Source, found: Collection[str]
    ) -> set[str]:
        """Returns the videos that have labels."""
        known = set(found) | writer.names().keys()
        by_hand = writer.catalogue.select(Label, "WHERE origin = ? AND kind != ? AND NOT deleted", BY_HAND, COLLECTED)
        sentences = [query.sentence for query in read.queries if folder.prefix + query.video in known]
        if sentences := sentences + [label.sentence for label in by_hand]:
            words = words.given(read.queries) if isinstance(words, text.Named) else words
            text.run(sentences, words, writer)  # first, so that a failed download leaves the old labels
        if read.queries:
            read.save(writer, folder, origin)
        following.reunite_labels(writer)
        return {video for (video,) in writer.catalogue.run("SELECT DISTINCT video FROM labels")}


def _hand_over_weights(plan: Plan, writer: Writer) -> None:
    """Workers and runs take them from the store, and the workers need the memory."""
    if plan.state:
        if not writer.has_file(BACKBONE):
            checkpoints.write(writer.path / BACKBONE, plan.state)
            writer.add_file(BACKBONE)
        plan.state.clear()


def _pinned(choice: Choice, path: Path | None) -> Choice:
    """Published weights mean those that the store was made with, wherever they are published now."""
    store = placing.existing(path) if path and not choice.weights else None
    if not store or not isinstance(made := store.pictures, Extracted) or made.backbone != choice.name:
        return choice
    if made.revision and choice.backbone == made.backbone:
        return replace(choice, backbone=f"{made.backbone}@{made.revision}")
    if (
        made.weights == "published"
        and made.backbone in REPUBLISHED
        and upkeep.is_whole(store.path, store.catalogue, BACKBONE)
    ):
        return replace(choice, weights=str(store.path / BACKBONE))
    return choice


def _in_store(found: Mapping[str, str], folder: Folder, writer: Writer) -> dict[str, str]:
    """Under the store's ids. The first folder has no prefix, so its subfolders can clash with another's."""
    others = {name.id for name in writer.catalogue.select(Name, "WHERE folder != ?", folder.id)}
    ids = {video: folder.prefix + video for video in found}
    return {
        f"{ids[video]} ({folder.id})" if ids[video] in others else ids[video]: file for video, file in found.items()
    }


def _report(path: Path) -> Path:
    store = Store(path)
    summary = store.describe()
    measured = {video: entry.rows.duration for video, entry in store.videos.items()}
    annotations.clip([query for query in store.labels if not query.duration_seconds], measured)
    _report_odd_lengths(store.labels, measured, max(store.dataset.chunk_seconds, 1))
    if missing := summary["missing"]:
        log.warning("Annotated videos missing: %s (%s)", f"{len(missing):,}", abridged(missing, 3))
    for video, reason in list(summary["failed"].items())[:MAX_FAILURES_LISTED]:
        log.warning("Failed: %s: %s", video, reason)
    if failed := len(summary["failed"]):
        log.warning("%s failed. Replace each and run this again; `inspect` has the list", counted(failed, "video"))
    require(measured, f"Every video failed, so {path} is empty. `inspect {path}` has the reasons.")
    return path


def _report_odd_lengths(queries: Sequence[Query], measured: Mapping[str, float], slack_seconds: float) -> None:
    annotated = {query.video: query.duration_seconds for query in queries if query.duration_seconds}
    odd = [
        f"{video} ({measured[video]:.1f} s, annotated {seconds:.1f} s)"
        for video, seconds in annotated.items()
        if abs(measured.get(video, seconds) - seconds) > max(slack_seconds, 0.05 * seconds)
    ]
    if odd:
        log.warning("The annotated length is off for %s: %s", counted(len(odd), "video"), abridged(odd, 3))
