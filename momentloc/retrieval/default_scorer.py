"""Which scorer, and which store, a command means."""

import logging
from pathlib import Path
from typing import NamedTuple

from momentloc import files
from momentloc.encoders import image_text
from momentloc.encoders.embedder import Embedder
from momentloc.errors import MomentlocError, require
from momentloc.recipes import Recipe
from momentloc.runs import adapted, lookup
from momentloc.runs.run import BEST, RECORD, Run
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.formats import MANIFEST, read_manifest
from momentloc.store.reader import Store

log = logging.getLogger(__name__)


class ScorerChoice(NamedTuple):
    """A run or a store that is None is the latest."""

    run: Path | None
    store: Path | None
    zero_shot: bool


def meant(run: Path | None, store: Path | None, zero_shot: bool) -> ScorerChoice:
    """With neither --run nor --zero-shot, a store that `index` made takes the run adapted to it, else zero-shot."""
    require(not (run and zero_shot), "Give --run or --zero-shot, not both.")
    if run or zero_shot or not (library := _library(store)):
        return ScorerChoice(run, store, zero_shot)
    if own := adapted.run_of(library.path):
        if (own / BEST).exists() and Run.load(own).store_id == library.id:
            log.info("Using the adapted run, %s; --zero-shot does without it", own)
            return ScorerChoice(own, library.path, False)
        log.warning("The adapted run %s is gone. Run `adapt` again, or `adapt --undo`", own)
    trained = [path for path in files.folders_with(RECORD)[:1] if _is_trained_on(path, library)]
    log.info(
        "Using zero-shot, which needs no run%s",
        f"; for the run trained on it, give --run {trained[0]}" if trained else "",
    )
    return ScorerChoice(None, store, True)


def _is_trained_on(path: Path, store: Store) -> bool:
    return (run := Run.load(path)).store_id == store.id and not run.is_adapted


def _library(store: Path | None) -> Store | None:
    """The store that is meant, if `index` made it and no run of another store is newer."""
    latest_run = next(iter(files.folders_with(RECORD)), None)
    path = store or next(iter(files.folders_with(MANIFEST)), None)
    try:
        opened = Store(path) if path and read_manifest(path).format > 1 else None  # `index` came with format 2
    except MomentlocError:
        if not latest_run:
            raise
        return None  # the run may have a store of its own
    if not opened or not opened.is_library:
        return None
    if store or not latest_run or Run.load(latest_run).store_id == opened.id:
        return opened
    return None if _is_newer(latest_run / RECORD, opened.path / MANIFEST) else opened


def _is_newer(first: Path, second: Path) -> bool:
    return first.stat().st_mtime_ns > second.stat().st_mtime_ns


def open_meant(
    run: Path | None, store: Path | None, zero_shot: bool, device: str, precision: str
) -> tuple[LoadedScorer, Store]:
    """As the commands choose."""
    return open_both(*meant(run, store, zero_shot), device, precision)


def open_both(
    run: Path | None, store: Path | None, zero_shot: bool, device: str, precision: str
) -> tuple[LoadedScorer, Store]:
    if zero_shot:
        opened = Store.open(store)
        return zero_shot_asker(opened, device, precision), opened
    asker = run_asker(run, device, precision)
    assert asker.run
    return asker, lookup.store_for(asker.run, store)


def run_asker(path: Path | None, device: str, precision: str) -> LoadedScorer:
    run = lookup.open_run(path)
    asker = LoadedScorer(run.embedder(), run, device, precision)
    run.warn_of_doubts()
    return asker


def zero_shot_asker(store: Store, device: str, precision: str) -> LoadedScorer:
    require(
        store.pictures.reads_sentences,
        f"{store.path} holds {store.pictures.backbone} features, which only a trained run can search. "
        "Give --run, or make a store with `index`.",
    )
    return LoadedScorer(store.embedder(), None, device, precision)


def storeless_asker(device: str, precision: str) -> LoadedScorer:
    """Zero-shot with the recipe of the latest library, or with the one that `index` would use."""
    for path in files.folders_with(MANIFEST)[:1]:
        if (store := Store(path)).pictures.reads_sentences:
            return zero_shot_asker(store, device, precision)
    from momentloc.encoders import picture_recipes

    plan = picture_recipes.plan(picture_recipes.Choice(image_text.DEFAULT), image_text.CLIPS, {})
    return LoadedScorer(Embedder(Recipe(plan.recipe), Path(), model_folder=plan.model_folder), None, device, precision)
