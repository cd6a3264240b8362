"""The job of a new run: its settings, its examples and its first record."""

import shlex
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from momentloc import files, models
from momentloc.errors import require
from momentloc.metrics import baselines, measures
from momentloc.results import Metrics
from momentloc.runs.run import BEST, LAST, RECORD, Run
from momentloc.scoring.examples import Examples, Labelled, features_fingerprint, queries_fingerprint
from momentloc.training.config import resolve_new
from momentloc.training.job import TrainingJob, examples_for, examples_to_size_by
from momentloc.training.processes import Processes


def begin(
    labelled: Labelled, model: str, out: Path | None, overrides: Mapping[str, Any], processes: Processes
) -> TrainingJob:
    """Return the job of a new run in `out` or, without one, in a new folder under the work folder."""
    store = labelled.store
    if out:
        _require_room(out)
    config, training = resolve_new(model, store.dataset, labelled.embedder.recipe, overrides)
    train, val = examples_for(labelled, training.epochs)
    sizing = examples_to_size_by(train)
    config = models.get(model).complete_config(config, sizing)
    prior = _learn_prior(labelled) if train else []

    run = Run(
        path=out or Path(),
        model=model,
        config=vars(config),
        training=vars(training),
        dataset=store.dataset.name,
        recipe=labelled.embedder.recipe,
        store_id=store.id,
        data_fingerprint=queries_fingerprint(train, val),
        features_fingerprint=features_fingerprint(train, val),
        training_queries=len(train),
        typical_seconds=float(np.median(sizing.durations)),
        longest_seconds=max(sizing.durations),
        prior=prior,
        prior_val=_score_prior(prior, val),
        precision=processes.hardware.precision,
        command=_command(model, overrides),
        version=version("momentloc"),
    )
    if not out:  # made last, so that a refusal leaves no empty folder
        run.path = _new_folder(model, processes)
    return TrainingJob(run, train, val)


def _require_room(out: Path) -> None:
    has_weights = (out / LAST).exists() or (out / BEST).exists()
    require(not has_weights, f"{out} already holds a run. Add --resume to continue it, or give another --out.")
    has_other_files = not (out / RECORD).exists() and any(out.glob("[!.]*"))
    require(not has_other_files, f"{out} holds other files. Give a new --out.")


def _new_folder(model: str, processes: Processes) -> Path:
    """The leader makes a folder that is named after the model and the time, and tells the other processes."""
    class_name = model.rpartition(":")[2]
    short_name = class_name.rpartition(".")[2]
    stem = files.WORK / "runs" / f"{short_name}-{time.strftime('%Y%m%d-%H%M%S')}"
    made = [files.new_folder(stem)] if processes.leads else []
    [folder] = processes.gather(made)
    return folder


def _command(model: str, overrides: Mapping[str, Any]) -> str:
    """Return a command that repeats the run, however it was started. It names no path, because a run holds none."""
    arguments = ["momentloc", "train", "--model", model]
    for key, value in overrides.items():
        if isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        arguments.append(f"--set={key}={value}")
    return shlex.join(arguments)


def _learn_prior(labelled: Labelled) -> list[list[float]]:
    whole_split = labelled.split("train")
    return baselines.learn_prior(whole_split.queries, whole_split.durations, labelled.store.dataset)


def _score_prior(prior: list[list[float]], val: Examples) -> Metrics | None:
    if not val or not prior:
        return None
    convention = val.store.dataset.convention
    answers = baselines.fixed_answers(prior, val.durations, convention)
    return measures.score(answers, val.queries, convention)
