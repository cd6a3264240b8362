"""The batches of an epoch.

Every random draw is seeded by the run's seed and its place in the run. So all processes agree on the batches, and a
resumed run continues exactly as if it had never stopped.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from momentloc.scoring.examples import Examples
from momentloc.training.learner import SEED_LIMIT, Learner, Part
from momentloc.training.processes import Processes

# These keep the two uses of one batch's seed apart.
COLLATE_STREAM = 1
DROPOUT_STREAM = 2


class BatchLoader:
    """Shuffles the training examples, and prepares this process's parts of each batch."""

    def __init__(self, examples: Examples, learner: Learner, processes: Processes) -> None:
        self.examples = examples
        self.learner = learner
        self.processes = processes
        self.seed = learner.config.seed
        self.batch_size = learner.config.batch
        self.batches_per_epoch = math.ceil(len(examples) / self.batch_size)

    def batches(self, epoch: int, first_batch: int) -> Iterator[list[Part]]:
        """Yield an epoch's batches from `first_batch` on. Each is prepared in a thread while the one before trains."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.examples))
        with ThreadPoolExecutor(1) as thread:
            upcoming = thread.submit(self._prepare, order, epoch, first_batch)
            for number in range(first_batch, self.batches_per_epoch):
                current = upcoming
                upcoming = thread.submit(self._prepare, order, epoch, number + 1)  # empty after the last batch
                yield current.result()

    def _prepare(self, order: np.ndarray, epoch: int, number: int) -> list[Part]:
        first = number * self.batch_size
        batch = [self.examples[index] for index in order[first : first + self.batch_size]]
        parts = []
        for part in self.learner.divide(len(batch), self.processes.rank, self.processes.count):
            # Every part must see the same sampled negatives of the batch, but each needs dropout of its own.
            collate_rng = np.random.default_rng([self.seed, epoch, number, COLLATE_STREAM])
            dropout_rng = np.random.default_rng([self.seed, epoch, number, DROPOUT_STREAM, part.start])
            inputs = self.learner.model.collate(batch, part, collate_rng)
            share_of_batch = (part.stop - part.start) / len(batch)
            parts.append(Part(inputs, share_of_batch, seed=int(dropout_rng.integers(SEED_LIMIT))))
        return parts
