"""Epochs, validation and checkpoints."""

import json
import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from momentloc import checkpoints
from momentloc.errors import MomentlocError
from momentloc.evaluation import metrics
from momentloc.evaluation.answerer import Answerer
from momentloc.evaluation.examples import Examples
from momentloc.progress import Progress
from momentloc.training.learner import Learner, Part
from momentloc.training.processes import Processes
from momentloc.training.run import BEST, LAST, Run

log = logging.getLogger(__name__)


@dataclass
class Position:
    """How far training is. It is saved in the same file as the weights, so the two always agree."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    batches: int = 0  # done in the epoch under way, as are the next two
    loss_sum: float = 0
    seconds: float = 0


class Loop:
    def __init__(self, run: Run, learner: Learner, train: Examples, val: Examples, processes: Processes) -> None:
        self.run, self.learner, self.train, self.val, self.processes = run, learner, train, val, processes
        self.config = learner.config
        self.batches_per_epoch = math.ceil(len(train) / self.config.batch)
        self.position = Position()
        if (run.path / LAST).exists():
            state = run.read_checkpoint(LAST)
            self.position = Position(**json.loads(state.pop("position").numpy().tobytes()))
            learner.restore(state)
            log.info("Resuming epoch %d at batch %d", len(self.position.history) + 1, self.position.batches + 1)
        processes.wait()  # the leader must not write before all have read

    def fit(self) -> None:
        from torch.utils.tensorboard import SummaryWriter

        total = self.config.epochs * self.batches_per_epoch
        with ExitStack() as stack:
            progress = stack.enter_context(Progress("Training step", total, self.learner.steps))
            curves = stack.enter_context(SummaryWriter(self.run.path / "tensorboard")) if self.processes.leads else None
            while not self._finished():
                self._train_epoch(progress)
                epoch = self._close_epoch()
                scores = "".join(f", val {name} {value:.1f}" for name, value in epoch["val"].items() if _selects(name))
                log.info(
                    "Epoch %d/%d: loss %.4f%s, %.0f s, %s",
                    *(
                        epoch["epoch"],
                        self.config.epochs,
                        epoch["loss"],
                        scores,
                        epoch["seconds"],
                        progress.time_left(),
                    ),
                )
                if curves:
                    for name, value in {
                        "train/loss": epoch["loss"],
                        **{f"val/{k}": v for k, v in epoch["val"].items()},
                    }.items():
                        curves.add_scalar(name, value, epoch["epoch"])
                    curves.flush()
        if not self.position.history:
            self._save(BEST, self.learner.averaged.state_dict())
        self._save_record()

    def _finished(self) -> bool:
        epochs = len(self.position.history)
        return epochs >= self.config.epochs or 0 < self.config.patience <= epochs - self.position.best_epoch

    def _train_epoch(self, progress: Progress) -> None:
        position, epoch = self.position, len(self.position.history) + 1
        tick = saved = time.monotonic()
        for parts in self._load(epoch, position.batches):
            loss = self.learner.step(parts)
            if not math.isfinite(loss):
                kept = "its last good checkpoint is kept" if (self.run.path / LAST).exists() else "it has no checkpoint"
                raise MomentlocError(
                    f"The loss is not finite in epoch {epoch}, batch {position.batches + 1}; {self.run.path} stopped, "
                    f"and {kept}.\nLower the rate with --set lr=..., or try --precision fp32."
                )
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

    def _close_epoch(self) -> dict[str, Any]:
        started, position = time.monotonic(), self.position
        val = self._validate()
        epoch = {
            "epoch": len(position.history) + 1,
            "loss": position.loss_sum / self.batches_per_epoch,
            "val": val,
            "seconds": round(position.seconds + time.monotonic() - started, 2),
        }
        best = position.best_epoch
        if not best or not val or _merit(val) > _merit(position.history[best - 1]["val"]):
            best = len(position.history) + 1
            self._save(BEST, self.learner.averaged.state_dict())
        self.position = Position([*position.history, epoch], best)
        self._save_last()
        self._save_record()
        return epoch

    def _validate(self) -> dict[str, float]:
        if not self.val:
            return {}
        convention = self.val.store.dataset.convention
        mine = Examples(
            self.val.store,
            np.array_split(np.array(self.val.keys), self.processes.count)[self.processes.rank].tolist(),
        )
        model = self.learner.averaged.eval()
        answerer = Answerer(model, self.learner.hardware, self.run.typical_seconds, self.run.longest_seconds)
        answers = self.processes.gather(answerer.answer_examples(mine, convention.depth, quiet=True))
        return metrics.percentages(metrics.per_query(answers, self.val.queries, convention))

    def _save_last(self) -> None:
        position = torch.frombuffer(bytearray(json.dumps(vars(self.position)).encode()), dtype=torch.uint8)
        self._save(LAST, self.learner.state() | {"position": position})

    def _save(self, name: str, state: dict[str, torch.Tensor]) -> None:
        if self.processes.leads:
            checkpoints.write(self.run.path / name, state)

    def _save_record(self) -> None:
        self.run.history, self.run.best_epoch = self.position.history, self.position.best_epoch
        if self.processes.leads:
            self.run.save()


def _selects(metric: str) -> bool:
    return metric.startswith("R1@") or metric == "mIoU"


def _merit(scores: dict[str, float]) -> float:
    """Several metrics together are steadier than one on a small validation set."""
    return sum(value for name, value in scores.items() if _selects(name))
