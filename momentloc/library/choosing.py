"""Which scorer, and which store, a command means."""

import logging
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError, require
from momentloc.extractors import image_text
from momentloc.extractors.embedder import Embedder
from momentloc.library.asker import Asker
from momentloc.recipes import Recipe
from momentloc.runs import finding
from momentloc.runs.run import RECORD, Run
from momentloc.store.formats import MANIFEST, read_manifest
from momentloc.store.reader import Store

log = logging.getLogger(__name__)


def means_zero_shot(run: Path | None, store: Path | None, zero_shot: bool) -> bool:
    """With neither --run nor --zero-shot, a store that `index` made is searched zero-shot."""
    require(not (run and zero_shot), "Give --run or --zero-shot, not both.")
    if run or zero_shot:
        return zero_shot
    latest_run = next(iter(files.folders_with(RECORD)), None)
    path = store or next(iter(files.folders_with(MANIFEST)), None)
    try:
        opened = Store(path) if path and read_manifest(path)["format"] > 1 else None  # `index` came with format 2
    except MomentlocError:
        if not latest_run:
            raise
        return False  # the run may have a store of its own
    if not opened or not opened.follows_folders:
        return False
    is_own = bool(latest_run and Run.load(latest_run).store_id == opened.id)
    if latest_run and not store and not is_own and _is_newer(latest_run / RECORD, opened.path / MANIFEST):
        return False
    other = f"; for the run trained on it, give --run {latest_run}" if is_own else ""
    log.info("Using zero-shot, which needs no run%s", other)
    return True


def _is_newer(first: Path, second: Path) -> bool:
    return first.stat().st_mtime_ns > second.stat().st_mtime_ns


def open_meant(
    run: Path | None, store: Path | None, zero_shot: bool, device: str, precision: str
) -> tuple[Asker, Store]:
    """As the commands choose."""
    return open_both(run, store, means_zero_shot(run, store, zero_shot), device, precision)


def open_both(
    run: Path | None, store: Path | None, zero_shot: bool, device: str, precision: str
) -> tuple[Asker, Store]:
    if zero_shot:
        opened = Store.open(store)
        return zero_shot_asker(opened, device, precision), opened
    asker = run_asker(run, device, precision)
    assert asker.run
    return asker, finding.store_for(asker.run, store)


def run_asker(path: Path | None, device: str, precision: str) -> Asker:
    run = finding.open_run(path)
    asker = Asker(run.embedder(), run, device, precision)
    run.warn_of_doubts()
    return asker


def zero_shot_asker(store: Store, device: str, precision: str) -> Asker:
    require(
        store.pictures.reads_sentences,
        f"{store.path} holds {store.pictures.backbone} features, which only a trained run can search. "
        "Give --run, or make a store with `index`.",
    )
    return Asker(store.embedder(), None, device, precision)


def storeless_asker(device: str, precision: str) -> Asker:
    """Zero-shot with the recipe of the latest library, or with the one that `index` would use."""
    for path in files.folders_with(MANIFEST)[:1]:
        if (store := Store(path)).pictures.reads_sentences:
            return zero_shot_asker(store, device, precision)
    from momentloc.extractors import pictures

    plan = pictures.plan(pictures.Choice(image_text.DEFAULT), image_text.CLIPS, {})
    return Asker(Embedder(Recipe(plan.recipe), Path(), model_folder=plan.model_folder), None, device, precision)
