"""`train`: get a job in one of three ways, fill its run's folder, and hand it to the loop."""

import logging
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from momentloc import checkpoints, files, models, settings
from momentloc.encoders.embedder import BACKBONE, ENCODER, IMAGE_TEXT_MODEL
from momentloc.errors import require
from momentloc.hardware import Hardware
from momentloc.progress import counted
from momentloc.runs import lookup, weights
from momentloc.runs.run import RECORD, VIDEOS, Run
from momentloc.store.reader import Store
from momentloc.training import authors_checkpoint, resume, start
from momentloc.training.config import TrainingConfig
from momentloc.training.learner import Learner
from momentloc.training.loop import CURVES, Loop
from momentloc.training.processes import Processes
from momentloc.training.start import TrainingJob

log = logging.getLogger(__name__)


def train(
    store: Path | None,
    model: str | None,
    out: Path | None,
    overrides: Mapping[str, Any],
    resuming: bool,
    checkpoint: Path | None,
    hardware: Hardware,
) -> Run:
    processes = Processes.join(hardware)
    require(
        not checkpoint or model in (None, authors_checkpoint.MODEL),
        f"--from-authors loads 2D-TAN, not {model}. Leave out --model.",
    )
    run = _existing_run(out) if resuming else None
    if run and (run.has_weights or not checkpoint):
        require(run.has_weights or not run.imported_from, f"{run.path} has no weights yet. Repeat --from-authors.")
        job = resume.reopen(run, store, model, overrides)
    elif checkpoint:
        job = authors_checkpoint.begin(checkpoint, Store.open(store), run.path if run else out, overrides, processes)
    else:
        job = start.begin(start.labels_of(Store.open(store)), model or models.DEFAULT, out, overrides, processes)
    processes.wait()
    _fit(job, processes)
    processes.wait()
    job.run.warn_of_doubts()
    return job.run


def _existing_run(out: Path | None) -> Run | None:
    """With --out, --resume also starts the run, so that a pre-empted job can repeat one command."""
    if out is None:
        return lookup.newest()
    return Run.load(out) if (out / RECORD).exists() else None


def _fit(job: TrainingJob, processes: Processes) -> None:
    run, hardware = job.run, processes.hardware
    config = settings.build(TrainingConfig, run.training)
    with torch.random.fork_rng([hardware.device] if hardware.device.type == "cuda" else []):
        torch.manual_seed(config.seed)
        with weights.refusing_huge_models():
            network = weights.build_model(run)
        network.calibrate(job.train)
        if job.imported and run.imported_from:
            checkpoints.load_into(
                network, job.imported, Path(run.imported_from["name"]), "Leave its sizes out of --set."
            )
        with files.sole_writer(run.path) if processes.leads else nullcontext():
            if processes.leads:
                _prepare_folder(job)
            processes.wait()
            log.info(
                "Training %s on %s (validating on %s more), on %s, into %s",
                *(run.model, counted(len(job.train), "query"), f"{len(job.val):,}", hardware, run.path),
            )
            if config.epochs and not job.val:
                log.warning("One training video leaves none for validation; the last epoch is kept")
            Loop(run, Learner(network, config, hardware), job.train, job.val, processes).fit()


def _prepare_folder(job: TrainingJob) -> None:
    """A run that has weights keeps the encoders that they were trained with. Any other starts clean."""
    run = job.run
    run.save()
    for leftover in run.path.glob(f"{files.PARTIAL_PREFIX}*"):
        leftover.unlink()
    if run.has_weights:
        return
    for folder in ENCODER, IMAGE_TEXT_MODEL, CURVES:
        shutil.rmtree(run.path / folder, ignore_errors=True)
    (run.path / BACKBONE).unlink(missing_ok=True)
    job.train.labelled.embedder.keep_in(run.path)
    stored = job.train.store.videos
    parts = {"train": job.train, "val": job.val}
    contents = {name: {video: stored[video].name.content for video in part.videos} for name, part in parts.items()}
    files.write_json(run.path / VIDEOS, contents)
