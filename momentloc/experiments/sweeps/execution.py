"""Train and score a sweep's runs, side by side on Dask workers."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from momentloc import models, process
from momentloc.errors import MomentlocError, explained, first_line, require
from momentloc.experiments.sweeps import scores
from momentloc.experiments.sweeps.scores import Scoring
from momentloc.experiments.sweeps.trials import Trial
from momentloc.hardware import Hardware
from momentloc.ingest import cluster, worker
from momentloc.ingest.compute import Compute
from momentloc.progress import counted
from momentloc.results import SweepSummary
from momentloc.training import fit

log = logging.getLogger(__name__)


def run(trials: Sequence[Trial], out: Path, scoring: Scoring, compute: Compute) -> SweepSummary:
    log.info("Sweeping %s into %s; `inspect %s` shows how far each is", counted(len(trials), "run"), out, out)
    paths = {trial.path.absolute(): str(trial.path) for trial in trials}  # a worker has another working folder
    sent, failed = [replace(trial, path=trial.path.absolute()) for trial in trials], {}
    outcomes = cluster.run_each(partial(_attempt, scoring), sent, compute.device, compute.workers, compute.scheduler)
    for number, (trial, outcome) in enumerate(outcomes, 1):
        if isinstance(outcome, Exception):
            kind = "" if isinstance(outcome, MomentlocError) else f"{type(outcome).__name__}: "
            failed[paths[trial.path]] = outcome = kind + first_line(outcome)
            log.warning("%d/%d %s failed: %s", number, len(trials), paths[trial.path], outcome)
        else:
            log.info("%d/%d %s: %s", number, len(trials), paths[trial.path], outcome)
    return {"path": str(out), "runs": [path for path in paths.values() if path not in failed], "failed": failed}


@explained()
def _attempt(scoring: Scoring, trial: Trial) -> str:
    """On a worker. A finished run is only checked against its settings and its data."""
    with worker.whole_worker() as threads:
        device = worker.start_torch(scoring.device, threads)
        assert scoring.store
        require(scoring.store.exists(), f"A worker cannot see {scoring.store}. Put it at the same path everywhere.")
        process.flush_denormals()
        models.admit(trial.kind, trial.model)
        hardware = Hardware.choose(device, scoring.precision)
        run = fit.train(scoring.store, trial.model, trial.path, trial.settings, True, None, hardware)
        is_new = scores.refresh(run, replace(scoring, device=device))
        return f"validation chose epoch {run.best_epoch} of {len(run.history)}" if is_new else "done before"
