"""The training loop: epochs, validation and checkpoints."""

import copy
import logging
import math
import time
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from momentloc.errors import MomentlocError
from momentloc.metrics import measures
from momentloc.progress import Progress
from momentloc.results import Epoch, Metrics
from momentloc.runs import weights
from momentloc.runs.run import BEST, CURVES, LAST, Run, has_ended, merit, selects
from momentloc.scoring.examples import Examples
from momentloc.scoring.runner import NotFinite, ScorerRunner
from momentloc.training.curves import CurveWriter
from momentloc.training.learner import Learner
from momentloc.training.loader import BatchLoader
from momentloc.training.position import Position
from momentloc.training.processes import Processes
from momentloc.training.saver import Saver

log = logging.getLogger(__name__)

# Reading a loss makes the CPU wait for a GPU, which then waits for the next step. On a CPU it costs nothing.
GPU_STEPS_BETWEEN_READINGS = 50
CPU_STEPS_BETWEEN_READINGS = 1


class Loop:
    """Trains a run to its end, from its latest usable checkpoint if it has one."""

    def __init__(self, run: Run, learner: Learner, train: Examples, val: Examples, processes: Processes) -> None:
        self.run = run
        self.learner = learner
        self.train = train
        self.val = val
        self.processes = processes
        self.config = learner.config
        self.loader = BatchLoader(train, learner, processes)
        self.saver = Saver(writes=processes.leads)
        self.position = self._resume_from_last() or self._resume_from_best()
        processes.wait()  # the leader must not write before all have read

    def fit(self) -> None:
        try:
            self._fit()
        finally:
            self.saver.wait()

    def _fit(self) -> None:
        # The first weights are the best so far if they were imported, or if no epoch will follow.
        if (self.run.imported_from or not self.config.epochs) and not self._has(BEST):
            self._save(BEST)

        total_steps = self.config.epochs * self.loader.batches_per_epoch
        steps_done = len(self.position.history) * self.loader.batches_per_epoch + self.position.batches
        with Progress("Training step", total_steps, steps_done) as progress:
            curves = CurveWriter(self.run.path / CURVES) if self.processes.leads else None
            while not has_ended(self.run.training, len(self.position.history), self.position.best_epoch):
                self._measure_imported_weights()
                self._train_epoch(progress)
                epoch = self._close_epoch()
                self._report(epoch, progress, curves)
        self._save()

    def _resume_from_last(self) -> Position | None:
        """Restore the latest checkpoint. If there is no usable one, return None and leave the model as it was."""
        if not self._has(LAST):
            return None
        first_weights = copy.deepcopy(self.learner.model.state_dict())
        try:
            state = weights.read(self.run, LAST)
            position = Position.from_tensor(state.pop("position"))
            self.learner.restore(state)
            self._answer(self._one_training_example())  # raises if the scores are not finite
        except (MomentlocError, KeyError, ValueError, RuntimeError):
            log.warning("%s is damaged or has diverged", self.run.path / LAST)
        else:
            # Weights on their way to diverging can still be finite, so a run that diverged trusts only its best.
            if position.is_at_best_weights or not self.run.diverged:
                log.info("Resuming epoch %d at batch %d", position.epoch, position.batches + 1)
                return position
        self.learner.model.load_state_dict(first_weights)
        self.learner.start_afresh()
        return None

    def _resume_from_best(self) -> Position:
        """Restore the best weights. A new run has none, and starts at the beginning."""
        if not self._has(BEST):
            if self.run.history:
                raise MomentlocError(f"{self.run.path} has no usable weights left. Start a new run.")
            return Position()
        log.info("Resuming from the best weights, of epoch %d, with a fresh optimiser", self.run.best_epoch)
        weights.load_into(self.learner.model, weights.read(self.run, BEST), self.run, BEST)
        self.learner.start_afresh()
        return Position(self.run.history, self.run.best_epoch)

    def _measure_imported_weights(self) -> None:
        """Before the first step, validate imported weights, so that only a better epoch replaces them."""
        is_before_first_step = self.position.best_merit is None and not self.position.batches
        if self.val and is_before_first_step and not self.run.is_untrained:
            self.position.first_merit = merit(self._validate())

    def _train_epoch(self, progress: Progress) -> None:
        position = self.position
        is_on_cpu = self.learner.hardware.device.type == "cpu"
        reading_steps = CPU_STEPS_BETWEEN_READINGS if is_on_cpu else GPU_STEPS_BETWEEN_READINGS
        reading_time = time.monotonic()
        checkpoint_time = reading_time
        unread_losses = []
        for parts in self.loader.batches(position.epoch, first_batch=position.batches):
            unread_losses.append(self.learner.step(parts))
            ends_epoch = position.batches + len(unread_losses) == self.loader.batches_per_epoch
            if len(unread_losses) < reading_steps and not ends_epoch:
                continue

            self._read_losses(unread_losses, progress)
            unread_losses = []
            now = time.monotonic()
            position.seconds += now - reading_time
            reading_time = now

            # Only weights whose losses have all been read are known to be sound.
            if now - checkpoint_time >= self.config.checkpoint_seconds:
                self._save(LAST)
                checkpoint_time = time.monotonic()

    def _read_losses(self, losses: list[Tensor], progress: Progress) -> None:
        """Move the position past these steps, or stop at the first that diverged."""
        position = self.position
        for loss in torch.stack(losses).tolist():
            if not math.isfinite(loss):
                self._stop_diverged(f"The loss is not finite in epoch {position.epoch}, batch {position.batches + 1}")
            position.batches += 1
            position.loss_sum += loss
            progress.advance(note=f"epoch {position.epoch}, loss {position.loss_sum / position.batches:.4f}")

    def _close_epoch(self) -> Epoch:
        """Validate, add the epoch to the history, and save the checkpoints."""
        position = self.position
        started = time.monotonic()
        scores = self._validate()
        validation_seconds = time.monotonic() - started
        epoch: Epoch = {
            "epoch": position.epoch,
            "loss": position.loss_sum / self.loader.batches_per_epoch,
            "val": scores,
            "seconds": round(position.seconds + validation_seconds, 2),
            "precision": self.learner.hardware.precision,
        }

        is_new_best = self._is_new_best(scores)
        best_epoch = position.epoch if is_new_best else position.best_epoch
        self.position = Position([*position.history, epoch], best_epoch, position.first_merit)
        self.run.precision = epoch["precision"]
        if is_new_best:
            self._save(BEST, LAST)
        else:
            self._save(LAST)
        return epoch

    def _is_new_best(self, scores: Metrics) -> bool:
        best_merit = self.position.best_merit
        if not scores or best_merit is None:
            return True
        if merit(scores) == best_merit:
            # A small validation set is soon answered perfectly by weights that have more to learn, so the later
            # epoch wins a tie. It does not replace imported weights, nor keep `patience` from running out.
            return self.position.best_epoch > 0 and not self.config.patience
        return merit(scores) > best_merit

    def _report(self, epoch: Epoch, progress: Progress, curves: CurveWriter | None) -> None:
        heading = f"Epoch {epoch['epoch']}/{self.config.epochs}"
        scores = "".join(f", val {name} {value:.1f}" for name, value in epoch["val"].items() if selects(name))
        log.info("%s: loss %.4f%s, %.0f s, %s", heading, epoch["loss"], scores, epoch["seconds"], progress.time_left())
        if curves:
            validation = {f"val/{name}": value for name, value in epoch["val"].items()}
            curves.add(epoch["epoch"], {"train/loss": epoch["loss"]} | validation)

    def _stop_diverged(self, cause: str) -> NoReturn:
        self.run.diverged = True
        self._save()
        kept = "--resume continues from its best weights" if self._has(BEST) else "it has no weights"
        raise MomentlocError(
            f"{cause}; {self.run.path} stopped, and {kept}.\nLower the rate with --set lr=..., or try --precision fp32."
        )

    def _validate(self) -> Metrics:
        """Return the validation scores, or none if there are no validation queries. Each process answers a share."""
        # Without validation queries, one training query still shows whether the weights can answer.
        asked = self.val or self._one_training_example()
        keys_by_rank = np.array_split(np.array(asked.keys), self.processes.count)
        own_examples = asked.part(keys_by_rank[self.processes.rank].tolist())
        try:
            own_answers = self._answer(own_examples)
        except NotFinite:
            own_answers = []  # the other processes are waiting for this one's answers, and must stop too

        answers = self.processes.gather(own_answers)
        if len(answers) < len(asked):
            self._stop_diverged(f"The scores are not finite in epoch {self.position.epoch}")
        if not self.val:
            return {}
        return measures.score(answers, asked.queries, asked.store.dataset.convention)

    def _one_training_example(self) -> Examples:
        return self.train.part(self.train.keys[:1])

    def _answer(self, examples: Examples) -> list[np.ndarray]:
        runner = ScorerRunner.of_model(
            self.learner.averaged, self.learner.hardware, self.run.typical_seconds, self.run.longest_seconds
        )
        return runner.answer_examples(examples, examples.store.dataset.convention.depth, quiet=True)

    def _has(self, checkpoint_name: str) -> bool:
        self.saver.wait()
        return (self.run.path / checkpoint_name).exists()

    def _save(self, *checkpoint_names: str) -> None:
        """Save these checkpoints, and then the run's record."""
        states = {}
        if BEST in checkpoint_names:
            states[BEST] = self.learner.averaged.state_dict()
        if LAST in checkpoint_names:
            states[LAST] = self.learner.state() | {"position": self.position.to_tensor()}
            self.run.diverged = False  # the flag described the checkpoint that this one replaces
        self.run.history = self.position.history
        self.run.best_epoch = self.position.best_epoch
        self.saver.save(self.run, states)
