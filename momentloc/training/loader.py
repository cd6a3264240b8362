"""The batches of an epoch.

Every random draw is seeded by the run's seed and its place in the run. So all processes agree on the batches, and a
resumed run continues exactly as if it had never stopped.
"""

import logging
import math
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from momentloc.models.base import Inputs
from momentloc.models.tensors import to_device
from momentloc.scoring.examples import Examples
from momentloc.training import budgets
from momentloc.training.ahead import map_ahead
from momentloc.training.learner import SEED_LIMIT, Learner, Part
from momentloc.training.processes import Processes

log = logging.getLogger(__name__)

# These keep the two uses of one batch's seed apart.
COLLATE_STREAM = 1
DROPOUT_STREAM = 2
JUDGED_AFTER_SECONDS = 10  # of training, before which the share of waiting means little


class BatchLoader:
    """Shuffles the training examples, and puts this process's parts of each batch on the device."""

    def __init__(self, examples: Examples, learner: Learner, processes: Processes) -> None:
        self.examples = examples
        self.learner = learner
        self.processes = processes
        self.seed = learner.config.seed
        self.batch_size = learner.config.batch
        self.batches_per_epoch = math.ceil(len(examples) / self.batch_size)
        self.threads = budgets.loader_count(learner.config, learner.model)
        self.device = learner.hardware.device
        self.copy_stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        self.waiting = Waiting(self.device, self._advice())

    def batches(self, epoch: int, first_batch: int) -> Iterator[list[Part]]:
        """Yield an epoch's batches from `first_batch` on. Threads make the next few while one trains."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.examples))
        numbers = range(first_batch, self.batches_per_epoch)
        asked_at = time.monotonic()
        for parts in map_ahead(partial(self._parts, order, epoch), numbers, self.threads):
            ready_at = time.monotonic()
            yield parts
            done_at = time.monotonic()
            self.waiting.add(waiting_seconds=ready_at - asked_at, working_seconds=done_at - ready_at)
            asked_at = done_at

    def _advice(self) -> str:
        if not budgets.expects_prepared_inputs(self.learner.model):
            return "Do the work on each video in the model's own `prepare_inputs`, as docs/your-model.md shows."
        return f"Try --set loaders={2 * self.threads}, or a prepared_gb that holds all the videos."

    def _parts(self, order: np.ndarray, epoch: int, number: int) -> list[Part]:
        if self.copy_stream:
            torch.cuda.set_device(self.device)  # a new thread would pin its memory through the first GPU
        first = number * self.batch_size
        batch = [self.examples[index] for index in order[first : first + self.batch_size]]
        slices = self.learner.divide(len(batch), self.processes.rank, self.processes.count)
        parts = []
        for part in slices:
            # Every part must see the same sampled negatives of the batch, but each needs dropout of its own.
            collate_rng = np.random.default_rng([self.seed, epoch, number, COLLATE_STREAM])
            dropout_rng = np.random.default_rng([self.seed, epoch, number, DROPOUT_STREAM, part.start])
            inputs = self.learner.model.collate(batch, part, collate_rng)
            if len(slices) == 1:  # a batch that was divided to save memory goes to the device a part at a time
                inputs = self._copy_early(inputs)
            share_of_batch = (part.stop - part.start) / len(batch)
            parts.append(Part(inputs, share_of_batch, seed=int(dropout_rng.integers(SEED_LIMIT))))
        return parts

    def _copy_early(self, inputs: Inputs) -> Inputs:
        """Copy inputs to a GPU on a stream of their own, so that the copy overlaps the steps before."""
        if not self.copy_stream:
            return inputs
        with torch.cuda.stream(self.copy_stream):
            copied = to_device(inputs, self.device)
        self.copy_stream.synchronize()  # only this thread waits
        for tensor in copied.values():
            if tensor.is_cuda:
                # Otherwise the next copy could reuse its memory before the queued step has read it.
                tensor.record_stream(torch.cuda.default_stream(self.device))
        return copied


class Waiting:
    """Says once if training spends most of its time waiting for batches."""

    def __init__(self, device: torch.device, advice: str) -> None:
        self.device = device
        self.advice = advice
        self.waiting_seconds = 0.0
        self.working_seconds = 0.0
        self.has_said = False

    def add(self, waiting_seconds: float, working_seconds: float) -> None:
        self.waiting_seconds += waiting_seconds
        self.working_seconds += working_seconds
        total_seconds = self.waiting_seconds + self.working_seconds
        if self.has_said or total_seconds < JUDGED_AFTER_SECONDS or self.waiting_seconds <= self.working_seconds:
            return
        self.has_said = True
        percent = 100 * self.waiting_seconds / total_seconds
        log.warning("%s waits for data %.0f%% of the time. %s", self.device, percent, self.advice)
