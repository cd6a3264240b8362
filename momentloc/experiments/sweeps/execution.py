"""Trains and scores the runs of a sweep, side by side on Dask workers."""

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
from momentloc.ingest import cluster, worker
from momentloc.ingest.compute import Compute
from momentloc.progress import counted
from momentloc.results import SweepSummary
from momentloc.training import fit

log = logging.getLogger(__name__)


def run(trials: Sequence[Trial], out: Path, scoring: Scoring, compute: Compute) -> SweepSummary:
    """Do every trial. One that fails is reported, and does not stop the others."""
    log.info("Sweeping %s into %s; `inspect %s` shows how far each is", counted(len(trials), "run"), out, out)
    # A worker has another working folder, so it gets absolute paths. Messages show them as the user gave them.
    sent = [replace(trial, path=trial.path.absolute()) for trial in trials]
    shown_paths = {trial.path.absolute(): str(trial.path) for trial in trials}
    task = partial(_train_and_score, scoring)
    outcomes = cluster.run_each(task, sent, compute)
    failed = {}
    for number, (trial, outcome) in enumerate(outcomes, 1):
        path = shown_paths[trial.path]
        if isinstance(outcome, Exception):
            failed[path] = _reason(outcome)
            log.warning("%d/%d %s failed: %s", number, len(trials), path, failed[path])
        else:
            log.info("%d/%d %s: %s", number, len(trials), path, outcome)
    finished = [path for path in shown_paths.values() if path not in failed]
    return {"path": str(out), "runs": finished, "failed": failed}


def _reason(error: Exception) -> str:
    if isinstance(error, MomentlocError):
        return first_line(error)
    return f"{type(error).__name__}: {first_line(error)}"


@explained()
def _train_and_score(scoring: Scoring, trial: Trial) -> str:
    """Do one trial on a worker, and say how it went. A finished run is only checked against its settings and data."""
    with worker.whole_worker() as threads:
        device = worker.start_torch(scoring.device, threads)
        assert scoring.store
        require(scoring.store.exists(), f"A worker cannot see {scoring.store}. Put it at the same path everywhere.")
        process.flush_denormals()
        models.admit(trial.kind, trial.model)
        run = fit.train(
            scoring.store,
            trial.model,
            trial.path,
            trial.settings,
            resuming=True,
            checkpoint=None,
            device=device,
            precision=scoring.precision,
        )
        was_scored_now = scores.refresh(run, replace(scoring, device=device))
        if not was_scored_now:
            return "done before"
        return f"validation chose epoch {run.best_epoch} of {len(run.history)}"
