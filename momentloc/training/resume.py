"""Reopen a run, if nothing that it depends on has changed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from momentloc import models, settings
from momentloc.errors import require
from momentloc.runs import lookup
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples, Labelled, features_fingerprint, queries_fingerprint
from momentloc.training import config as configs
from momentloc.training import start
from momentloc.training.start import TrainingJob

log = logging.getLogger(__name__)
CHANGEABLE = ("epochs", "patience", "lr", "memory_gb", "checkpoint_seconds", "map_form")


def reopen(run: Run, store_path: Path | None, model: str | None, overrides: Mapping[str, Any]) -> TrainingJob:
    require(model in (None, run.model), f"{run.path} is a {run.model} run, not {model}. Leave out --model.")
    store = lookup.store_for(run, store_path)
    labelled = Labelled.for_scorer(store, run)
    # A setting that is newer than the run has the value that it answers with, and not a new run's.
    own = vars(settings.build(models.get(run.model).Config, run.config)) | run.training
    before = configs.resolve(run.model, store.dataset, own)
    config, training = configs.resolve(run.model, store.dataset, own | dict(overrides))
    train, val = start.examples_for(labelled, training.epochs)
    _require_same_data(run, train, val)
    # A setting that is left to the data, such as steps=0, comes to what it came to before.
    config = models.get(run.model).complete_config(config, train or Examples(labelled, list(store.queries)))
    for old, new in zip(before, (config, training), strict=True):
        for key, value in vars(new).items():
            require(
                value == getattr(old, key) or key in CHANGEABLE,
                f"{run.path} has {key}={getattr(old, key)}; you may change only {', '.join(CHANGEABLE)}.",
            )
    run.config, run.training = vars(config), vars(training)
    return TrainingJob(run, train, val)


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
