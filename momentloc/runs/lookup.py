"""Which run a command means, and which store and text go with it."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from momentloc import files, recipes
from momentloc.encoders.embedder import ENCODER
from momentloc.encoders.text import sources
from momentloc.errors import MomentlocError, require
from momentloc.progress import abridged
from momentloc.recipes import Imported, Words
from momentloc.runs.run import BEST, RECORD, Run
from momentloc.store import formats
from momentloc.store.reader import Store, Text

log = logging.getLogger(__name__)


def newest() -> Run:
    """Finished or not."""
    path = _all()[0]
    log.info("Using the latest run, %s", path)
    return Run.load(path)


def open_run(path: Path | None) -> Run:
    """The run at `path`, else the latest that can be trusted to answer."""
    if path:
        return Run.load(path)
    runs = [Run.load((paths := _all())[0])]
    for older in paths[1:]:
        if _is_whole(runs[-1]):
            break
        with suppress(MomentlocError):
            runs.append(Run.load(older))
    chosen = max(runs, key=lambda run: (_is_whole(run), bool(run.best_epoch), (run.path / BEST).exists()))
    if passed := [str(run.path) for run in runs[: runs.index(chosen)]]:
        log.warning("Passing over newer runs that are failed, unfinished or untrained: %s", abridged(passed, 3))
    log.info("Using the latest run, %s", chosen.path)
    return chosen


def _is_whole(run: Run) -> bool:
    return run.is_finished and not run.is_untrained


def _all() -> list[Path]:
    found = files.folders_with(RECORD)
    require(found, f"There is no run under ./{files.WORK}. Run `train` first, or `index`, or give --run.")
    return found


def store_for(run: Run, path: Path | None) -> Store:
    """The store at `path`, else the run's own if it is nearby, else the latest; with features that the run can read."""
    store = Store.open(path or _own_store(run))
    ours, theirs, ignored = run.recipe.pictures, store.pictures, []
    if isinstance(ours, Imported) and isinstance(theirs, Imported):
        ignored = ["backbone", "rows_per_second"]
        if ours.backbone != theirs.backbone:
            log.warning(
                "The run was trained on %s and the store holds %s; nothing can check that they are alike",
                ours.backbone,
                theirs.backbone,
            )
    _require_no(recipes.differences(ours, theirs, ignored), run, store)
    return store


def text_for(run: Run, store: Store) -> Text:
    """The store's text that has the run's word vectors. Its tokenizer may be another."""
    require(store.readable_texts, f"{store.path} has no queries. Run `extract` again with --annotations.")
    for text in sorted(store.readable_texts, key=lambda text: text.recipe != run.words):
        if not _differences(run.words, text.recipe):
            return text
    # A trimmed vocabulary is the same as the one that it was copied from.
    kept = sources.as_kept(run.words, run.path / ENCODER)
    for text in store.texts:
        if not _differences(kept, sources.as_kept(text.recipe, store.path / text.folder / ENCODER)):
            return text
    text = store.text or store.readable_texts[0]
    _require_no(_differences(run.words, text.recipe), run, store)
    return text


def _differences(ours: Words, theirs: Words) -> list[str]:
    both_static = sources.is_static(ours) and sources.is_static(theirs)
    return recipes.differences(ours, replace(theirs, tokenizer=ours.tokenizer) if both_static else theirs)


def _require_no(differences: list[str], run: Run, store: Store) -> None:
    recipes.require_no(
        differences,
        f"The run {run.path} and the store {store.path} have different recipes",
        f"Give --store the run's own store, or make one with `extract --like {run.path}`.",
    )


def _own_store(run: Run) -> Path | None:
    parent = run.path.absolute().parent
    nearby = [*parent.glob(f"*/{formats.MANIFEST}"), *parent.parent.glob(f"stores/*/{formats.MANIFEST}")]
    for folder in [*files.folders_with(formats.MANIFEST), *(path.parent for path in nearby)]:
        with suppress(MomentlocError):  # some other program's manifest
            if formats.read_manifest(folder).id == run.store_id:
                log.info("Using the run's store, %s", folder)
                return folder
    return None
