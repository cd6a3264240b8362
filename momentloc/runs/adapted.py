"""A run that `adapt` wrote, and the note by which a store knows it."""

from dataclasses import fields
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from momentloc import files
from momentloc.errors import MomentlocError, first_line
from momentloc.models.adapted import Adapted, Lessons
from momentloc.runs.run import BEST, Run

NOTE = "adapted.json"
DEFAULT_FOLDER = Path("runs", "adapted")  # in the store
NETWORK = "refiner."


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


def run_of(store: Path) -> Path | None:
    return store / files.read_json(store / NOTE)["run"] if (store / NOTE).exists() else None


def set_run_of(store: Path, run: Path | None) -> None:
    """A run inside the store moves with it."""
    if run:
        whole, home = run.resolve(), store.resolve()
        files.write_json(store / NOTE, {"run": str(whole.relative_to(home) if whole.is_relative_to(home) else whole)})
    else:
        (store / NOTE).unlink(missing_ok=True)
