"""The files of a run that `adapt` wrote, how one replaces another, and the note in a store that points to it."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from momentloc import files
from momentloc.encoders.embedder import ENCODER, IMAGE_TEXT_MODEL
from momentloc.errors import MomentlocError, first_line
from momentloc.models.adapted import Adapted, Finding, Lessons, Shapes, Thresholds
from momentloc.models.format_2.adapted import Format2Adapted, Format2Lessons
from momentloc.models.zero_shot import CurveScorer
from momentloc.runs.run import BEST, RECORD, VIDEOS, Run

log = logging.getLogger(__name__)
NOTE = "adapted.json"  # in the store; it says where the store's adapted run is
DEFAULT_FOLDER = Path("runs", "adapted")  # in the store
PARTS: dict[str, type] = {"finding": Finding, "thresholds": Thresholds, "shapes": Shapes}  # the fields of `Lessons`
# These folders are inside a run's own while the run is being replaced. They remain only if the process is killed.
NEW = ".new"
EARLIER = ".earlier"


def save_scorer(scorer: Adapted, folder: Path) -> None:
    arrays = {"background": scorer.background, "sentence_axis": scorer.sentence_axis}
    for name in PARTS:
        if part := getattr(scorer.lessons, name):
            arrays |= {f"{name}.{key}": array for key, array in vars(part).items()}
    contiguous = {key: np.array(array, order="C") for key, array in arrays.items()}
    files.write_bytes(folder / BEST, save(contiguous))


def load_scorer(run: Run) -> CurveScorer:
    try:
        arrays = load_file(run.path / BEST)
        if "corrections" in arrays:
            return _load_format_2(arrays, run)
        parts = {name: kind(**own) for name, kind in PARTS.items() if (own := _arrays_of(name, arrays))}
        return Adapted(arrays["background"], arrays["sentence_axis"], Lessons(**parts))
    except (SafetensorError, OSError, KeyError, TypeError, RuntimeError) as error:
        raise MomentlocError(f"{run.path / BEST} is damaged: {first_line(error)}. Run `adapt` again.") from error


def _arrays_of(part: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key.removeprefix(f"{part}."): array for key, array in arrays.items() if key.startswith(f"{part}.")}


def _load_format_2(arrays: dict[str, np.ndarray], run: Run) -> Format2Adapted:
    lessons = Format2Lessons(**{field.name: arrays[field.name] for field in fields(Format2Lessons)})
    scorer = Format2Adapted(arrays["background"], lessons)
    if weights := _arrays_of("refiner", arrays):
        # Only a run with hundreds of labels has a refiner. The others answer without torch.
        import torch

        from momentloc.models.format_2.refiner import Refiner

        with torch.random.fork_rng([]):
            scorer.refiner = Refiner(run.words.dim).eval()
        scorer.refiner.load_state_dict({key: torch.from_numpy(array) for key, array in weights.items()})
    return scorer


def has_learnt(folder: Path) -> bool:
    """Return whether the folder holds an undamaged run of an `adapt` that found a gain."""
    try:
        run = Run.load(folder)
        load_scorer(run)
    except MomentlocError:
        return False
    return bool(run.training_queries)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose run then takes the place of the one in `folder`. The caller holds its lock.

    The folder itself is not swapped, since it may be a mount point or hold the user's reports.
    """
    repair(folder)
    try:
        yield folder / NEW
        if (folder / RECORD).exists():
            _copy_run(folder, folder / EARLIER)
        _copy_run(folder / NEW, folder)
    finally:
        # If this fails, `run_of` still finds the earlier run, and the next `adapt` repairs the folder.
        with suppress(MomentlocError, OSError):
            repair(folder)


def is_half_replaced(folder: Path) -> bool:
    return (folder / NEW).exists() or (folder / EARLIER).exists()


def repair(folder: Path) -> None:
    """Put a whole run back where replacing stopped half way, and clear up. The caller holds the folder's lock."""
    for spare in folder / EARLIER, folder / NEW:
        if (spare / RECORD).exists() and not (folder / RECORD).exists():
            _copy_run(spare, folder)
        (spare / RECORD).unlink(missing_ok=True)  # first, so that what is left is never mistaken for a run
        shutil.rmtree(spare, ignore_errors=True)


def _copy_run(source: Path, target: Path) -> None:
    """Copy a run over another. The record is removed first and copied last, so a folder that has one is whole."""
    (target / RECORD).unlink(missing_ok=True)
    for name in ENCODER, IMAGE_TEXT_MODEL:
        shutil.rmtree(target / name, ignore_errors=True)
        for file in (source / name).glob("[!.]*"):
            files.share(file, target / name / file.name)
    for name in VIDEOS, BEST, RECORD:
        if (source / name).exists():
            files.share(source / name, target / name)


def run_of(store: Path) -> Path | None:
    """Return the folder of the store's adapted run, if it has one."""
    if not (store / NOTE).exists():
        return None
    run = store / files.read_json(store / NOTE)["run"]
    is_mid_replacement = not (run / RECORD).exists() and (run / EARLIER / RECORD).exists()
    return run / EARLIER if is_mid_replacement else run


def unlearn(store: Path, contents: set[str]) -> None:
    """Drop a store's run if it holds sums of those contents' rows. One outside the store is only set aside."""
    in_use = run_of(store)
    for run in {in_use or store / DEFAULT_FOLDER, store / DEFAULT_FOLDER}:
        splits = files.read_json(run / VIDEOS) if (run / VIDEOS).exists() else {}
        if contents.isdisjoint(content for split in splits.values() for content in split.values()):
            continue
        if run == in_use:
            set_run_of(store, None)
        if run.resolve().is_relative_to(store.resolve()):
            shutil.rmtree(run)
            log.warning("The adapted run had learnt from that footage, and is deleted. Run `adapt` again")
        else:
            log.warning("The run %s has learnt from that footage. The store no longer uses it, but it is kept", run)


def set_run_of(store: Path, run: Path | None) -> None:
    """Make a run the store's adapted run or, with None, leave the store without one."""
    if run is None:
        (store / NOTE).unlink(missing_ok=True)
        return
    run_path = run.resolve()
    store_path = store.resolve()
    if run_path.is_relative_to(store_path):  # so that a run inside the store can move with it
        run_path = run_path.relative_to(store_path)
    files.write_json(store / NOTE, {"run": str(run_path)})
