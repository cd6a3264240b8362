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
    """Return the latest run, whether it is finished or not."""
    path = _run_folders()[0]
    log.info("Using the latest run, %s", path)
    return Run.load(path)


def open_run(path: Path | None) -> Run:
    """Return the run at `path` or, without one, the latest run that can be trusted to answer."""
    if path:
        return Run.load(path)

    latest, *older = _run_folders()
    runs = [Run.load(latest)]
    for folder in older:
        if _is_fully_trained(runs[-1]):
            break
        with suppress(MomentlocError):
            runs.append(Run.load(folder))

    chosen = max(runs, key=_readiness)  # the newest, among equals
    passed_over = [str(run.path) for run in runs[: runs.index(chosen)]]
    if passed_over:
        log.warning("Passing over newer runs that are failed, unfinished or untrained: %s", abridged(passed_over, 3))
    log.info("Using the latest run, %s", chosen.path)
    return chosen


def store_for(run: Run, path: Path | None) -> Store:
    """Open the store at `path`, or else the run's own if it is nearby, or else the latest.

    It is refused unless it has the features that the run was trained on.
    """
    store = Store.open(path or _own_store(run))
    trained_on = run.recipe.pictures
    stored = store.pictures
    _refuse_differences(picture_differences(run, store), run, store)
    if trained_on.backbone != stored.backbone:
        log.warning(
            "The run was trained on %s and the store holds %s; nothing can check that they are alike",
            trained_on.backbone,
            stored.backbone,
        )
    return store


def picture_differences(run: Run, store: Store) -> list[str]:
    """Return what keeps the run from reading the store's rows. Imported features may come from another file."""
    both_are_imported = isinstance(run.recipe.pictures, Imported) and isinstance(store.pictures, Imported)
    ignored_fields = ["backbone", "rows_per_second"] if both_are_imported else []
    return recipes.differences(run.recipe.pictures, store.pictures, ignored_fields)


def text_for(run: Run, store: Store) -> Text:
    """Return the store's text that has the run's word vectors. It may have another tokenizer."""
    require(store.readable_texts, f"{store.path} has no queries. Run `extract` again with --annotations.")
    exact_matches_first = sorted(store.readable_texts, key=lambda text: text.recipe != run.words)
    for text in exact_matches_first:
        if not _word_differences(run.words, text.recipe):
            return text

    # A trimmed copy of a vocabulary counts as the vocabulary that it was copied from.
    run_words = sources.as_kept(run.words, run.path / ENCODER)
    for text in store.texts:
        store_words = sources.as_kept(text.recipe, store.path / text.folder / ENCODER)
        if not _word_differences(run_words, store_words):
            return text

    text = store.text or store.readable_texts[0]
    _refuse_differences(_word_differences(run.words, text.recipe), run, store)
    return text


def _run_folders() -> list[Path]:
    """Return the runs under the work folder, newest first."""
    found = files.folders_with(RECORD)
    require(found, f"There is no run under ./{files.WORK}. Run `train` first, or `index`, or give --run.")
    return found


def _is_fully_trained(run: Run) -> bool:
    return run.is_finished and not run.is_untrained


def _readiness(run: Run) -> tuple[bool, ...]:
    """Return a sort key for how fit a run is to answer, with the most important test first."""
    has_had_a_good_epoch = run.best_epoch > 0
    has_best_weights = (run.path / BEST).exists()
    return _is_fully_trained(run), has_had_a_good_epoch, has_best_weights


def _word_differences(run_words: Words, store_words: Words) -> list[str]:
    """With static word vectors, the tokenizers may differ."""
    if sources.is_static(run_words) and sources.is_static(store_words):
        store_words = replace(store_words, tokenizer=run_words.tokenizer)
    return recipes.differences(run_words, store_words)


def _refuse_differences(differences: list[str], run: Run, store: Store) -> None:
    recipes.require_no(
        differences,
        f"The run {run.path} and the store {store.path} have different recipes",
        f"Give --store the run's own store, or make one with `extract --like {run.path}`.",
    )


def _own_store(run: Run) -> Path | None:
    """Look for the store that the run was trained on: under the work folder, and then near the run."""
    parent = run.path.absolute().parent
    nearby_manifests = [*parent.glob(f"*/{formats.MANIFEST}"), *parent.parent.glob(f"stores/*/{formats.MANIFEST}")]
    nearby_folders = [manifest.parent for manifest in nearby_manifests]
    for folder in [*files.folders_with(formats.MANIFEST), *nearby_folders]:
        with suppress(MomentlocError):  # the manifest may be some other program's
            if formats.read_manifest(folder).id == run.store_id:
                log.info("Using the run's store, %s", folder)
                return folder
    return None
