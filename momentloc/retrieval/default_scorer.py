"""Which scorer, and which store, a command means when it names neither.

A library is searched with the run that was adapted to it, or zero-shot if it has none. Any other store is searched with
the latest run, or as a library is if it has image-text features and that run cannot read them. If no store is named,
whichever of the latest library and the latest run is newer decides.
"""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from momentloc import files
from momentloc.encoders import image_text
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.picture_plan import Choice
from momentloc.errors import MomentlocError, require
from momentloc.recipes import Extracted, Recipe
from momentloc.runs import adapted, lookup
from momentloc.runs.run import BEST, RECORD, Run
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.formats import MANIFEST, read_manifest
from momentloc.store.reader import Store

log = logging.getLogger(__name__)


class ScorerChoice(NamedTuple):
    """A run or a store that is None is the latest under ./work."""

    run: Path | None
    store: Path | None
    zero_shot: bool


def meant(run: Path | None, store: Path | None, zero_shot: bool) -> ScorerChoice:
    """What a command means by these options."""
    require(not (run and zero_shot), "Give --run or --zero-shot, not both.")
    library = None if run or zero_shot else _library(store)
    if not library:
        return ScorerChoice(run, store, zero_shot)

    if adapted_run := adapted.run_of(library.path):
        if (adapted_run / BEST).exists() and Run.load(adapted_run).store_id == library.id:
            log.info("Using the adapted run, %s; --zero-shot does without it", adapted_run)
            return ScorerChoice(adapted_run, library.path, zero_shot=False)
        log.warning("The adapted run %s is gone. Run `adapt` again, or `adapt --undo`", adapted_run)

    latest_run = _latest(RECORD)
    is_trained = latest_run and _is_trained_on(Run.load(latest_run), library)
    hint = f"; for the run trained on it, give --run {latest_run}" if is_trained else ""
    log.info("Using zero-shot, which needs no run%s", hint)
    return ScorerChoice(None, store, zero_shot=True)


def _latest(marker: str) -> Path | None:
    return next(iter(files.folders_with(marker)), None)


def _is_trained_on(run: Run, store: Store) -> bool:
    return run.store_id == store.id and not run.is_adapted


def _serves_as_library(store: Store, is_named: bool, latest_run: Path | None) -> bool:
    """Whether a store that `extract` made is searched as a library is, and not with the latest run."""
    if not store.pictures.reads_sentences:
        return False
    if not latest_run or adapted.run_of(store.path):
        return True
    is_meant = is_named or not isinstance(store.pictures, Extracted)
    return is_meant and bool(lookup.picture_differences(Run.load(latest_run), store))


def _library(named_store: Path | None) -> Store | None:
    """The store that is meant, if it is a library and no run of another store is newer."""
    latest_run = _latest(RECORD)
    path = named_store or _latest(MANIFEST)
    try:
        if not path or read_manifest(path).format == 1:  # format 1 had no libraries
            return None
        store = Store(path)
    except MomentlocError:
        if not latest_run:
            raise
        return None  # the run may have a store of its own
    if not (store.is_library or _serves_as_library(store, bool(named_store), latest_run)):
        return None
    if named_store or not latest_run or Run.load(latest_run).store_id == store.id:
        return store
    is_run_newer = (latest_run / RECORD).stat().st_mtime_ns > (path / MANIFEST).stat().st_mtime_ns
    return None if is_run_newer else store


def open_meant(
    run: Path | None, store: Path | None, zero_shot: bool, device: str, precision: str
) -> tuple[LoadedScorer, Store]:
    """The scorer and the store that a command means by these options."""
    choice = meant(run, store, zero_shot)
    return open_both(choice.run, choice.store, choice.zero_shot, device, precision)


def open_both(
    run: Path | None, store: Path | None, zero_shot: bool, device: str, precision: str
) -> tuple[LoadedScorer, Store]:
    """Exactly the scorer that is named, and its store."""
    if zero_shot:
        opened = Store.open(store)
        return zero_shot_of(opened, device, precision), opened
    scorer = load_run(run, device, precision)
    assert scorer.run
    return scorer, lookup.store_for(scorer.run, store or enclosing_store(scorer.run))


def enclosing_store(run: Run) -> Path | None:
    """The run's own store, if the run is inside it, as `adapt` leaves one. That store need not be under ./work."""
    for folder in run.path.absolute().parents:
        with suppress(MomentlocError):  # the manifest may be some other program's
            if (folder / MANIFEST).is_file() and read_manifest(folder).id == run.store_id:
                return folder
    return None


def load_run(path: Path | None, device: str, precision: str) -> LoadedScorer:
    run = lookup.open_run(path)
    scorer = LoadedScorer(run.embedder(), run, device, precision)
    run.warn_of_doubts()
    return scorer


def zero_shot_of(store: Store, device: str, precision: str) -> LoadedScorer:
    require(
        store.pictures.reads_sentences,
        f"{store.path} holds {store.pictures.backbone} features, which only a trained run can search. "
        "Give --run, or make a store with `index` or `extract --text-model`.",
    )
    return LoadedScorer(store.embedder(), None, device, precision)


def zero_shot_without_store(device: str, precision: str) -> LoadedScorer:
    """With the recipe of the latest library, or else with the one that `index` would use."""
    latest = _latest(MANIFEST)
    store = Store(latest) if latest else None
    if store and isinstance(store.pictures, Extracted) and store.pictures.reads_sentences:
        return zero_shot_of(store, device, precision)

    from momentloc.encoders import picture_recipes  # imports torch

    plan = picture_recipes.plan(Choice(image_text.DEFAULT), image_text.CLIPS, {})
    embedder = Embedder(Recipe(plan.recipe), Path(), model_folder=plan.model_folder)
    return LoadedScorer(embedder, None, device, precision)
