"""Begin a run."""

import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from momentloc import files, models
from momentloc.errors import require
from momentloc.metrics import baselines, measures
from momentloc.runs.run import BEST, LAST, RECORD, Run
from momentloc.scoring.examples import Examples, Labelled, features_fingerprint, queries_fingerprint
from momentloc.store.reader import Store
from momentloc.training import config as configs
from momentloc.training.processes import Processes


@dataclass(frozen=True)
class TrainingJob:
    """A run that is ready to be fitted."""

    run: Run
    train: Examples
    val: Examples
    imported: Mapping[str, Tensor] = field(default_factory=dict)  # weights to begin with


def begin(
    labelled: Labelled, model: str, out: Path | None, overrides: Mapping[str, Any], processes: Processes
) -> TrainingJob:
    store = labelled.store
    if out:
        require_room(out)
    config, training = configs.resolve(model, store.dataset, overrides)
    train, val = examples_for(labelled, training.epochs)
    seen = train or Examples(labelled, list(store.queries))
    run = Run(
        path=out or Path(),
        model=model,
        config=vars(models.get(model).complete_config(config, seen)),
        training=vars(training),
        dataset=store.dataset.name,
        recipe=labelled.embedder.recipe,
        store_id=store.id,
        data_fingerprint=queries_fingerprint(train, val),
        typical_seconds=float(np.median(seen.durations)),
        longest_seconds=max(seen.durations),
        prior=_learn_prior(labelled) if train else [],
        precision=processes.hardware.precision,
        command=_command(model, overrides),
        version=version("momentloc"),
    )
    record_data(run, train, val)
    if not out:
        stem = files.WORK / "runs" / f"{model.rpartition(':')[2].rpartition('.')[2]}-{time.strftime('%Y%m%d-%H%M%S')}"
        [run.path] = processes.gather([files.new_folder(stem)] if processes.leads else [])
    return TrainingJob(run, train, val)


def _command(model: str, overrides: Mapping[str, Any]) -> str:
    """One that repeats the run, however it was started. A run holds no path."""
    written = {key: ",".join(map(str, x)) if isinstance(x, list | tuple) else x for key, x in overrides.items()}
    return shlex.join(["momentloc", "train", "--model", model, *(f"--set={key}={x}" for key, x in written.items())])


def labels_of(store: Store, tokenizer: str | None = None) -> Labelled:
    text = store.text or next(iter(store.readable_texts), None)
    require(
        text or not store.labels,
        f"{store.path} has labels, but no vectors for them. Run the command that made it again.",
    )
    return Labelled(store, text, tokenizer)


def require_room(out: Path) -> None:
    trained = (out / LAST).exists() or (out / BEST).exists()
    require(not trained, f"{out} already holds a run. Add --resume to continue it, or give another --out.")
    require((out / RECORD).exists() or not any(out.glob("[!.]*")), f"{out} holds other files. Give a new --out.")


def examples_for(labelled: Labelled, epochs: int) -> tuple[Examples, Examples]:
    queries = labelled.store.queries.values()
    if not epochs and queries and not any(query.split == "train" for query in queries):
        return Examples(labelled, []), Examples(labelled, [])  # converting a checkpoint needs no training data
    return labelled.for_training()


def record_data(run: Run, train: Examples, val: Examples) -> None:
    run.features_fingerprint, run.training_queries = features_fingerprint(train, val), len(train)
    if val and run.prior:
        convention = val.store.dataset.convention
        answers = baselines.fixed_answers(run.prior, val.durations, convention)
        run.prior_val = measures.score(answers, val.queries, convention)


def _learn_prior(labelled: Labelled) -> list[list[float]]:
    whole = labelled.split("train")
    return baselines.learn_prior(whole.queries, whole.durations, labelled.store.dataset)
