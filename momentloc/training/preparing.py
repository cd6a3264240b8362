"""Prepare each video once for a whole run, and keep the result as near to the device as there is room for.

If all the prepared videos fit the budget, they stay on the device. Otherwise they go to a memory-mapped file in the
run's folder. Those that do not fit there either are prepared again whenever a batch needs them.
"""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

from momentloc.models.base import Inputs, Model
from momentloc.models.scorer import Video
from momentloc.models.tensors import to_device
from momentloc.progress import Progress, counted
from momentloc.scoring.examples import Examples
from momentloc.training import budgets
from momentloc.training.ahead import map_ahead
from momentloc.training.config import TrainingConfig
from momentloc.training.mapped_file import map_to_disk, size_bytes

log = logging.getLogger(__name__)

SENTENCE_BYTES = budgets.GIGABYTE  # sentences beyond this are read from the store each time
FREE_DISK_SHARE = 0.5  # the memory-mapped files of all the processes take at most this share
CPU = torch.device("cpu")


def prepare(
    model: Model, train: Examples, val: Examples, config: TrainingConfig, folder: Path, processes: int = 1
) -> tuple[Examples, Examples]:
    """Return copies of the examples whose videos are prepared. The memory comes back when the copies are dropped."""
    labelled = train.labelled
    labelled.keep_in_memory((query.sentence for query in train.queries + val.queries), SENTENCE_BYTES)
    both = Examples(labelled, [*train.keys, *val.keys])

    if type(model).prepare_inputs is Model.prepare_inputs:
        both.videos |= _with_rows_in_memory(list(both.videos.values()), budgets.prepared_bytes(config, CPU))
    else:
        disk_bytes = FREE_DISK_SHARE * shutil.disk_usage(folder).free / processes
        _keep_prepared(model, list(both.videos.values()), config, folder, disk_bytes)
    return both.part(train.keys), both.part(val.keys)


def _with_rows_in_memory(videos: Sequence[Video], budget_bytes: float) -> dict[str, Video]:
    """For a model that prepares nothing, return as many of the videos as fit, with a `read` that needs no file."""
    kept = {}
    for video in videos:
        rows = video.read()
        budget_bytes -= rows.nbytes
        if budget_bytes < 0:
            break
        kept[video.id] = replace(video, read=rows.clone)  # a model may change what it reads
    return kept


def _keep_prepared(
    model: Model, videos: Sequence[Video], config: TrainingConfig, folder: Path, disk_bytes: float
) -> None:
    """Fill in the `prepared` of as many videos as there is room for."""
    may_use_gpu = model.device.type == "cuda" and budgets.expects_prepared_inputs(model)
    device = model.device if may_use_gpu else CPU
    budget_bytes = budgets.prepared_bytes(config, device)
    place = "in memory" if device == CPU else f"on {device}"

    with Progress("Preparing videos", len(videos)) as progress:
        fresh = _each_prepared(model, videos, config, progress)
        kept: list[Inputs] = []
        for inputs in fresh:
            budget_bytes -= size_bytes(inputs)
            if budget_bytes < 0:
                # A batch must come from one place, so those that were already kept move to the file too.
                kept = map_to_disk(chain(kept, [inputs], fresh), folder, disk_bytes)
                place = "memory-mapped, since they exceed prepared_gb"
                break
            kept.append(to_device(inputs, device))

    for video, inputs in zip(videos, kept, strict=False):
        video.prepared.update(inputs)
    megabytes = sum(map(size_bytes, kept)) / 2**20
    log.info("Prepared %s: %s MB %s", counted(len(kept), "video"), f"{megabytes:,.0f}", place)
    if len(kept) < len(videos):
        others = counted(len(videos) - len(kept), "video")
        log.warning("The disk of %s has no room for %s, which each epoch will prepare again", folder, others)


def _each_prepared(
    model: Model, videos: Sequence[Video], config: TrainingConfig, progress: Progress
) -> Iterator[Inputs]:
    prepare_inputs = torch.no_grad()(model.prepare_inputs)
    for inputs in map_ahead(prepare_inputs, videos, budgets.loader_count(config, model)):
        progress.advance()
        yield inputs
