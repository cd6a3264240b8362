"""The work of `train`: get the job of a new, resumed or imported run, fill its folder, and hand it to the loop."""

import logging
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from momentloc import checkpoints, files, models, settings
from momentloc.encoders.embedder import BACKBONE, ENCODER, IMAGE_TEXT_MODEL
from momentloc.errors import require
from momentloc.hardware import Hardware
from momentloc.models.base import Model
from momentloc.progress import counted
from momentloc.runs import lookup, weights
from momentloc.runs.run import CURVES, RECORD, VIDEOS, Run, has_ended
from momentloc.scoring.examples import Examples
from momentloc.store.reader import Store
from momentloc.training import authors_checkpoint, new_run, preparing, resumed_run
from momentloc.training.config import TrainingConfig
from momentloc.training.job import TrainingJob, labels_of
from momentloc.training.learner import Learner
from momentloc.training.loop import Loop
from momentloc.training.processes import Processes

log = logging.getLogger(__name__)


def train(
    store: Path | None,
    model: str | None,
    out: Path | None,
    overrides: Mapping[str, Any],
    resuming: bool,
    checkpoint: Path | None,
    device: str,
    precision: str,
) -> Run:
    """Train a model, and return its run.

    Args:
        store: The store to train on. None means the resumed run's own, or else the latest.
        model: The model's admitted name. None means the resumed run's, or else the default.
        out: The run's folder. None means a new one or, when resuming, the latest run.
        overrides: The user's settings.
        resuming: Whether to continue the run, if there is one.
        checkpoint: A checkpoint of the 2D-TAN authors' program to begin from.
        device: As the user named it.
        precision: As the user named it. What "auto" means depends on the model.
    """
    processes = Processes.join(Hardware.choose(device, precision))
    require(
        not checkpoint or model in (None, authors_checkpoint.MODEL),
        f"--from-authors loads 2D-TAN, not {model}. Leave out --model.",
    )
    run = _existing_run(out) if resuming else None
    if run and (run.has_weights or not checkpoint):
        require(run.has_weights or not run.imported_from, f"{run.path} has no weights yet. Repeat --from-authors.")
        job = resumed_run.reopen(run, store, model, overrides)
    elif checkpoint:
        folder = run.path if run else out
        job = authors_checkpoint.begin(checkpoint, Store.open(store), folder, overrides, processes)
    else:
        labelled = labels_of(Store.open(store))
        job = new_run.begin(labelled, model or models.DEFAULT, out, overrides, processes)

    if precision.lower() == "auto" and models.get(job.run.model).prefers_32_bits:
        processes = replace(processes, hardware=processes.hardware.in_32_bits())
    if not job.run.history:
        job.run.precision = processes.hardware.precision

    processes.wait()
    _fit(job, processes)
    processes.wait()
    job.run.warn_of_doubts()
    return job.run


def _existing_run(out: Path | None) -> Run | None:
    """With --out, --resume also starts a run that does not exist, so that a pre-empted job can repeat one command."""
    if out is None:
        return lookup.newest()
    if (out / RECORD).exists():
        return Run.load(out)
    return None


def _fit(job: TrainingJob, processes: Processes) -> None:
    run = job.run
    hardware = processes.hardware
    config = settings.build(TrainingConfig, run.training)
    gpus = [hardware.device] if hardware.device.type == "cuda" else []
    with torch.random.fork_rng(gpus):  # leaves the caller's random state as it was
        torch.manual_seed(config.seed)
        model = _first_model(job)
        with files.sole_writer(run.path) if processes.leads else nullcontext():
            if processes.leads:
                _prepare_folder(job)
            processes.wait()
            _announce(job, config, hardware)
            learner = Learner(model, config, hardware)
            train, val = job.train, job.val
            if not has_ended(run.training, len(run.history), run.best_epoch):
                train, val = preparing.prepare(model, train, val, config, run.path, processes.count)
            Loop(run, learner, train, val, processes).fit()


def _first_model(job: TrainingJob) -> Model:
    """Return the model with random or imported weights. The loop replaces them if the run has a checkpoint."""
    with weights.refusing_huge_models():
        model = weights.build_model(job.run)
    model.calibrate(job.train)
    if job.imported and job.run.imported_from:
        source = Path(job.run.imported_from["name"])
        checkpoints.load_into(model, job.imported, source, "Leave its sizes out of --set.")
    return model


def _announce(job: TrainingJob, config: TrainingConfig, hardware: Hardware) -> None:
    log.info(
        "Training %s on %s (validating on %s more), on %s, into %s",
        job.run.model,
        counted(len(job.train), "query"),
        f"{len(job.val):,}",
        hardware,
        job.run.path,
    )
    if config.epochs and not job.val:
        log.warning("One training video leaves none for validation; the last epoch is kept")


def _prepare_folder(job: TrainingJob) -> None:
    """Write the run's record and, unless it has weights already, its encoders and the list of its videos."""
    run = job.run
    run.save()
    for leftover in run.path.glob(f"{files.PARTIAL_PREFIX}*"):
        leftover.unlink()
    if run.has_weights:  # they must keep the encoders that they were trained with
        return

    for folder in ENCODER, IMAGE_TEXT_MODEL, CURVES:
        shutil.rmtree(run.path / folder, ignore_errors=True)
    (run.path / BACKBONE).unlink(missing_ok=True)
    job.train.labelled.embedder.keep_in(run.path)
    files.write_json(run.path / VIDEOS, {"train": _content_by_video(job.train), "val": _content_by_video(job.val)})


def _content_by_video(examples: Examples) -> dict[str, str]:
    stored = examples.store.videos
    return {video: stored[video].name.content for video in examples.videos}
