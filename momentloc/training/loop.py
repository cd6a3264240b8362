"""Epochs, validation and checkpoints."""

import copy
import json
import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import torch

from momentloc import checkpoints
from momentloc.errors import MomentlocError
from momentloc.metrics import measures
from momentloc.progress import Progress
from momentloc.results import Epoch, Metrics
from momentloc.runs import weights
from momentloc.runs.run import BEST, LAST, Run, has_ended, merit, selects
from momentloc.scoring.examples import Examples
from momentloc.scoring.runner import NotFinite, ScorerRunner
from momentloc.training.learner import Learner, Part
from momentloc.training.processes import Processes

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

log = logging.getLogger(__name__)
CURVES = "tensorboard"


@dataclass
class Position:
    """How far training is. It is saved in the same file as the weights, so the two always agree."""

    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    first_merit: float | None = None  # of imported weights, which an epoch must beat to replace them
    batches: int = 0  # done in the epoch under way, as are the next two
    loss_sum: float = 0
    seconds: float = 0

    @property
    def best_merit(self) -> float | None:
        return merit(self.history[self.best_epoch - 1]["val"]) if self.best_epoch else self.first_merit


class Loop:
    def __init__(self, run: Run, learner: Learner, train: Examples, val: Examples, processes: Processes) -> None:
        self.run, self.learner, self.train, self.val, self.processes = run, learner, train, val, processes
        self.config = learner.config
        self.batches_per_epoch = math.ceil(len(train) / self.config.batch)
        self.position = self._resume_from_last() or self._resume_from_best()
        processes.wait()  # the leader must not write before all have read

    def fit(self) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if not (self.run.path / BEST).exists() and (self.run.imported_from or not self.config.epochs):
            self._save(BEST, self.learner.averaged.state_dict())
        done = len(self.position.history) * self.batches_per_epoch + self.position.batches
        with ExitStack() as stack:
            progress = stack.enter_context(Progress("Training step", self.config.epochs * self.batches_per_epoch, done))
            curves = stack.enter_context(SummaryWriter(self.run.path / CURVES)) if self.processes.leads else None
            while not has_ended(self.run.training, len(self.position.history), self.position.best_epoch):
                self._measure_imported_weights()
                self._train_epoch(progress)
                self._report(self._close_epoch(), progress, curves)
        self._save_record()

    def _resume_from_last(self) -> Position | None:
        """None, with the model as it was, if there is no usable latest checkpoint."""
        if not (self.run.path / LAST).exists():
            return None
        fresh = copy.deepcopy(self.learner.model.state_dict())
        try:
            state = weights.read(self.run, LAST)
            position = Position(**json.loads(state.pop("position").numpy().tobytes()))
            self.learner.restore(state)
            self._answer(self.train.part(self.train.keys[:1]))
        except (MomentlocError, KeyError, ValueError, RuntimeError):
            log.warning("%s is damaged or has diverged", self.run.path / LAST)
        else:
            is_best = position.best_epoch == len(position.history) and not position.batches
            if is_best or not self.run.diverged:  # weights on their way to diverging can still be finite
                log.info("Resuming epoch %d at batch %d", len(position.history) + 1, position.batches + 1)
                return position
        self.learner.model.load_state_dict(fresh)
        self.learner.start_afresh()
        return None

    def _resume_from_best(self) -> Position:
        if not (self.run.path / BEST).exists():
            if self.run.history:
                raise MomentlocError(f"{self.run.path} has no usable weights left. Start a new run.")
            return Position()
        log.info("Resuming from the best weights, of epoch %d, with a fresh optimiser", self.run.best_epoch)
        weights.load_into(self.learner.model, weights.read(self.run, BEST), self.run, BEST)
        self.learner.start_afresh()
        return Position(self.run.history, self.run.best_epoch)

    def _measure_imported_weights(self) -> None:
        position = self.position
        if self.val and position.best_merit is None and not position.batches and not self.run.is_untrained:
            position.first_merit = merit(self._validate())

    def _report(self, epoch: Epoch, progress: Progress, curves: "SummaryWriter | None") -> None:
        scores = "".join(f", val {name} {value:.1f}" for name, value in epoch["val"].items() if selects(name))
        heading = f"Epoch {epoch['epoch']}/{self.config.epochs}"
        log.info("%s: loss %.4f%s, %.0f s, %s", heading, epoch["loss"], scores, epoch["seconds"], progress.time_left())
        if curves:
            curves.add_scalar("train/loss", epoch["loss"], epoch["epoch"])
            for name, value in epoch["val"].items():
                curves.add_scalar(f"val/{name}", value, epoch["epoch"])
            curves.flush()

    def _stop_diverged(self, what: str) -> NoReturn:
        self.run.diverged = True
        self._save_record()
        kept = "--resume continues from its best weights" if (self.run.path / BEST).exists() else "it has no weights"
        raise MomentlocError(
            f"{what}; {self.run.path} stopped, and {kept}.\nLower the rate with --set lr=..., or try --precision fp32."
        )

    def _train_epoch(self, progress: Progress) -> None:
        position, epoch = self.position, len(self.position.history) + 1
        tick = saved = time.monotonic()
        for parts in self._load(epoch, position.batches):
            loss = self.learner.step(parts)
            if not math.isfinite(loss):
                self._stop_diverged(f"The loss is not finite in epoch {epoch}, batch {position.batches + 1}")
            now = time.monotonic()
            position.batches += 1
            position.loss_sum += loss
            position.seconds += now - tick
            tick = now
            progress.advance(note=f"epoch {epoch}, loss {position.loss_sum / position.batches:.4f}")
            if now - saved >= self.config.checkpoint_seconds:
                self._save_last()
                saved = time.monotonic()

    def _load(self, epoch: int, first_batch: int) -> Iterator[list[Part]]:
        """Batches, each prepared in a thread while the one before it trains."""
        seed, size = self.config.seed, self.config.batch
        order = np.random.default_rng([seed, epoch]).permutation(len(self.train))

        def prepare(number: int) -> list[Part]:
            batch = [self.train[index] for index in order[number * size : (number + 1) * size]]
            return [
                Part(
                    self.learner.model.collate(batch, part, np.random.default_rng([seed, epoch, number, 1])),
                    (part.stop - part.start) / len(batch),
                    int(np.random.default_rng([seed, epoch, number, 2, part.start]).integers(2**62)),
                )
                for part in self.learner.divide(len(batch), self.processes.rank, self.processes.count)
            ]

        with ThreadPoolExecutor(1) as thread:
            ahead = thread.submit(prepare, first_batch)
            for number in range(first_batch, self.batches_per_epoch):
                ready, ahead = ahead, thread.submit(prepare, number + 1)
                yield ready.result()

    def _close_epoch(self) -> Epoch:
        started, position = time.monotonic(), self.position
        val = self._validate()
        epoch: Epoch = {
            "epoch": len(position.history) + 1,
            "loss": position.loss_sum / self.batches_per_epoch,
            "val": val,
            "seconds": round(position.seconds + time.monotonic() - started, 2),
            "precision": self.learner.hardware.precision,
        }
        best = position.best_epoch
        # A small validation set is soon answered perfectly, by weights that have more to learn.
        wins_tie = best and not self.config.patience and merit(val) == position.best_merit
        if not val or position.best_merit is None or merit(val) > position.best_merit or wins_tie:
            best = epoch["epoch"]
            self._save(BEST, self.learner.averaged.state_dict())
        self.position = Position([*position.history, epoch], best, position.first_merit)
        self.run.precision = epoch["precision"]
        self._save_last()
        self._save_record()
        return epoch

    def _validate(self) -> Metrics:
        """With no validation queries, one training query still shows whether the weights can answer."""
        asked = self.val or self.train.part(self.train.keys[:1])
        mine = asked.part(np.array_split(np.array(asked.keys), self.processes.count)[self.processes.rank].tolist())
        try:
            answers = self._answer(mine)
        except NotFinite:
            answers = []  # the other processes wait for ours, and must stop too
        if len(answers := self.processes.gather(answers)) < len(asked):
            self._stop_diverged(f"The scores are not finite in epoch {len(self.position.history) + 1}")
        return measures.score(answers, asked.queries, asked.store.dataset.convention) if self.val else {}

    def _answer(self, examples: Examples) -> list[np.ndarray]:
        run = self.run
        runner = ScorerRunner.of_model(
            self.learner.averaged, self.learner.hardware, run.typical_seconds, run.longest_seconds
        )
        return runner.answer_examples(examples, examples.store.dataset.convention.depth, quiet=True)

    def _save_last(self) -> None:
        position = torch.frombuffer(bytearray(json.dumps(vars(self.position)).encode()), dtype=torch.uint8)
        self._save(LAST, self.learner.state() | {"position": position})
        if self.run.diverged:  # that was of the checkpoint which this one has replaced
            self.run.diverged = False
            self._save_record()

    def _save(self, name: str, state: dict[str, torch.Tensor]) -> None:
        if self.processes.leads:
            checkpoints.write(self.run.path / name, state)

    def _save_record(self) -> None:
        self.run.history, self.run.best_epoch = self.position.history, self.position.best_epoch
        if self.processes.leads:
            self.run.save()
