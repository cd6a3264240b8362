"""A run that `adapt` wrote, and the note by which a store knows it."""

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
from momentloc.models.adapted import Adapted, Lessons
from momentloc.runs.run import BEST, RECORD, VIDEOS, Run

NOTE = "adapted.json"
DEFAULT_FOLDER = Path("runs", "adapted")  # in the store
NETWORK = "refiner."
# Inside a run's folder, while the run is being replaced. They outlast that only if the process is killed.
NEW = ".new"
EARLIER = ".earlier"


def save_scorer(scorer: Adapted, folder: Path) -> None:
    network = scorer.refiner.state_dict() if scorer.refiner else {}
    arrays = vars(scorer.lessons) | {NETWORK + key: value.numpy() for key, value in network.items()}
    arrays["background"] = scorer.background
    files.write_bytes(folder / BEST, save({key: np.array(value, order="C") for key, value in arrays.items()}))


def load_scorer(run: Run) -> Adapted:
    try:
        arrays = load_file(run.path / BEST)
        scorer = Adapted(arrays["background"], Lessons(*(arrays[field.name] for field in fields(Lessons))))
        if network := {key.removeprefix(NETWORK): x for key, x in arrays.items() if key.startswith(NETWORK)}:
            import torch

            from momentloc.models.refiner import Refiner

            with torch.random.fork_rng([]):
                scorer.refiner = Refiner(run.words.dim).eval()
            scorer.refiner.load_state_dict({key: torch.from_numpy(value) for key, value in network.items()})
    except (SafetensorError, OSError, KeyError, RuntimeError) as error:
        raise MomentlocError(f"{run.path / BEST} is damaged: {first_line(error)}. Run `adapt` again.") from error
    return scorer


def has_learnt(folder: Path) -> bool:
    """Whether the folder holds a sound run of an `adapt` that found a gain."""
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
        with suppress(MomentlocError, OSError):  # `run_of` still finds the earlier run, and the next `adapt` repairs
            repair(folder)


def is_half_replaced(folder: Path) -> bool:
    return (folder / NEW).exists() or (folder / EARLIER).exists()


def repair(folder: Path) -> None:
    """Put a whole run back where replacing stopped half way, and clear up. The caller holds the folder's lock."""
    for spare in folder / EARLIER, folder / NEW:
        if (spare / RECORD).exists() and not (folder / RECORD).exists():
            _copy_run(spare, folder)
        (spare / RECORD).unlink(missing_ok=True)  # first, so that what is left never passes for a run
        shutil.rmtree(spare, ignore_errors=True)


def _copy_run(source: Path, target: Path) -> None:
    """The record goes first and comes back last, so a folder that has one holds a whole run."""
    (target / RECORD).unlink(missing_ok=True)
    for name in ENCODER, IMAGE_TEXT_MODEL:
        shutil.rmtree(target / name, ignore_errors=True)
        for file in (source / name).glob("[!.]*"):
            files.share(file, target / name / file.name)
    for name in VIDEOS, BEST, RECORD:
        if (source / name).exists():
            files.share(source / name, target / name)


def run_of(store: Path) -> Path | None:
    if not (store / NOTE).exists():
        return None
    run = store / files.read_json(store / NOTE)["run"]
    if not (run / RECORD).exists() and (run / EARLIER / RECORD).exists():
        return run / EARLIER
    return run


def set_run_of(store: Path, run: Path | None) -> None:
    """A run inside the store moves with it."""
    if run:
        whole, home = run.resolve(), store.resolve()
        files.write_json(store / NOTE, {"run": str(whole.relative_to(home) if whole.is_relative_to(home) else whole)})
    else:
        (store / NOTE).unlink(missing_ok=True)
