"""The job of an existing run, which may continue only if nothing that it depends on has changed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from momentloc import models, settings
from momentloc.errors import require
from momentloc.runs import lookup
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples, Labelled, features_fingerprint, queries_fingerprint
from momentloc.training.config import resolve
from momentloc.training.job import TrainingJob, examples_for, examples_to_size_by

log = logging.getLogger(__name__)

CHANGEABLE_SETTINGS = (
    "epochs",
    "patience",
    "lr",
    "memory_gb",
    "prepared_gb",
    "loaders",
    "checkpoint_seconds",
    "map_form",
)


def reopen(run: Run, store_path: Path | None, model: str | None, overrides: Mapping[str, Any]) -> TrainingJob:
    """Return the job that continues a run, with the `overrides` applied to its settings."""
    require(model in (None, run.model), f"{run.path} is a {run.model} run, not {model}. Leave out --model.")
    store = lookup.store_for(run, store_path)
    labelled = Labelled.for_scorer(store, run)
    model_class = models.get(run.model)

    # A setting that was added after the run began takes its `Config` default, as it does when the run answers.
    # A new run might get another value from `training_defaults`.
    recorded = vars(settings.build(model_class.Config, run.config)) | run.training
    old_config, old_training = resolve(run.model, store.dataset, recorded)
    config, training = resolve(run.model, store.dataset, recorded | dict(overrides))

    train, val = examples_for(labelled, training.epochs)
    _require_same_data(run, train, val)
    # An override that leaves a setting to the data, such as steps=0, gets the same value as before.
    config = model_class.complete_config(config, examples_to_size_by(train))
    _require_same_settings(run, old_config, config)
    _require_same_settings(run, old_training, training)

    run.config = vars(config)
    run.training = vars(training)
    return TrainingJob(run, train, val)


def _require_same_settings(run: Run, old: Any, new: Any) -> None:
    for key, value in vars(new).items():
        old_value = getattr(old, key)
        require(
            value == old_value or key in CHANGEABLE_SETTINGS,
            f"{run.path} has {key}={old_value}; you may change only {', '.join(CHANGEABLE_SETTINGS)}.",
        )


def _require_same_data(run: Run, train: Examples, val: Examples) -> None:
    store = train.store
    require(
        run.data_fingerprint == queries_fingerprint(train, val),
        f"The training queries in {store.path} have changed since {run.path} began. Start a new run.",
    )
    require(
        run.features_fingerprint in (None, features_fingerprint(train, val)),
        f"The features of the training videos in {store.path} have changed since {run.path} began. Start a new run.",
    )
    if run.features_fingerprint is None:
        log.warning("%s does not record its features, so nothing can check that they are unchanged", run.path)
