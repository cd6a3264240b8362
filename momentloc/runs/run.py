"""A run's record. Its folder holds all that is needed to use the model and names no path, so it can be moved."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from momentloc import files
from momentloc.encoders.embedder import Embedder
from momentloc.errors import MomentlocError, require
from momentloc.models import adapted
from momentloc.recipes import Recipe, Words
from momentloc.results import Epoch, ImportedCheckpoint, Metrics, RunSummary

log = logging.getLogger(__name__)

FORMAT = 3
RECORD = "run.json"
BEST = "best.safetensors"  # the weights to answer with
LAST = "last.safetensors"  # all that a resume needs
VIDEOS = "videos.json"  # the videos that the run trained and validated on
CURVES = "tensorboard"  # the folder of the loss and validation curves
FEW_QUERIES = 100  # a run that trained on fewer queries than this warns of it


@dataclass
class Run:
    """What `run.json` holds, and the folder that it is in."""

    path: Path
    model: str
    config: dict[str, Any]  # the model's settings
    training: dict[str, Any]  # the settings of training
    dataset: str
    recipe: Recipe
    store_id: str
    data_fingerprint: str  # of the training and validation queries
    typical_seconds: float  # the median length of the training videos
    longest_seconds: float  # the length of the longest one
    prior: list[list[float]]  # the fixed answers that do best on the training queries
    precision: str
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0  # counted from 1, and 0 for the weights that the run began with
    format: int = FORMAT
    # Format 1 recorded none of the rest.
    features_fingerprint: str | None = None
    training_queries: int | None = None
    prior_val: Metrics | None = None  # what the prior scores on the validation queries
    imported_from: ImportedCheckpoint | None = None
    diverged: bool = False
    command: str | None = None
    version: str | None = None  # of momentloc
    verdict: str | None = None  # what `adapt` concluded, if it wrote this run

    @classmethod
    def load(cls, path: Path) -> "Run":
        require((path / RECORD).is_file(), f"{path} is not a run: it has no {RECORD}. Make one with `train`.")
        record = files.read_versioned(path / RECORD, FORMAT)
        try:
            record["recipe"] = Recipe.from_json(record["recipe"])
            return cls(path, **record)
        except (KeyError, TypeError, ValueError) as error:
            raise MomentlocError(f"{path / RECORD} is damaged ({error}). Restore it, or train again.") from error

    def to_json(self) -> RunSummary:
        return {
            "format": self.format,
            "model": self.model,
            "config": self.config,
            "training": self.training,
            "dataset": self.dataset,
            "recipe": self.recipe.to_json(),
            "store_id": self.store_id,
            "data_fingerprint": self.data_fingerprint,
            "typical_seconds": self.typical_seconds,
            "longest_seconds": self.longest_seconds,
            "prior": self.prior,
            "precision": self.precision,
            "history": self.history,
            "best_epoch": self.best_epoch,
            "features_fingerprint": self.features_fingerprint,
            "training_queries": self.training_queries,
            "prior_val": self.prior_val,
            "imported_from": self.imported_from,
            "diverged": self.diverged,
            "command": self.command,
            "version": self.version,
            "verdict": self.verdict,
        }

    def save(self) -> None:
        self.format = FORMAT
        files.write_json(self.path / RECORD, self.to_json())

    @property
    def words(self) -> Words:
        assert self.recipe.words
        return self.recipe.words

    def embedder(self) -> Embedder:
        """Return the embedder that turns new videos and sentences into what the model was trained on."""
        return Embedder.kept_in(self.path, self.recipe)

    @property
    def is_adapted(self) -> bool:
        """Whether `adapt` wrote the run, and not `train`."""
        return self.model == adapted.NAME

    @property
    def has_weights(self) -> bool:
        return (self.path / BEST).exists() or (self.path / LAST).exists()

    @property
    def is_finished(self) -> bool:
        return (self.path / BEST).exists() and has_ended(self.training, len(self.history), self.best_epoch)

    @property
    def is_untrained(self) -> bool:
        """Whether its weights are known to be random."""
        if self.best_epoch or self.imported_from or self.is_adapted:
            return False
        # Format 1 did not record an import, so one of its runs may have good weights without any epoch.
        began_in_format_1 = self.training_queries is None
        return not began_in_format_1

    @property
    def best_scores(self) -> Metrics:
        """The validation scores of the best epoch. They are empty if there is no such epoch, or no validation."""
        if not self.best_epoch:
            return {}
        return self.history[self.best_epoch - 1]["val"]

    @property
    def is_no_better_than_prior(self) -> bool:
        if not self.best_scores:
            return False
        return merit(self.best_scores) <= merit(self.prior_val or {})

    def warn_of_doubts(self) -> None:
        """Log each reason to trust the run's answers less."""
        if self.is_untrained:
            log.warning("%s is untrained: it has had no epoch, and its weights are random", self.path)
        elif not (self.history or self.imported_from or self.is_adapted):
            log.warning("%s has had no epoch. Unless its weights were imported, it is untrained", self.path)
        elif not self.is_finished:
            log.warning("%s is unfinished, after epoch %d. `train --resume` continues it", self.path, len(self.history))

        if self.is_no_better_than_prior:
            log.warning("%s is no better on validation than the prior, which sees no video", self.path)

        was_trained_from_scratch = self.best_epoch > 0 and not self.imported_from
        if was_trained_from_scratch and self.training_queries and self.training_queries < FEW_QUERIES:
            log.warning("%s had very few labels: %d. Plan on some hundreds", self.path, self.training_queries)


def has_ended(training: dict[str, Any], epochs: int, best_epoch: int) -> bool:
    """Return whether training stops after this many epochs, because it has had them all or has stopped improving."""
    patience = training["patience"]
    is_out_of_patience = patience > 0 and epochs - best_epoch >= patience
    return epochs >= training["epochs"] or is_out_of_patience


def selects(metric: str) -> bool:
    """Return whether a metric counts in choosing the best epoch."""
    return metric.startswith("R1@") or metric == "mIoU"


def merit(scores: Metrics) -> float:
    """Return the number by which epochs are compared. On a small validation set, a sum is steadier than one metric."""
    return sum(value for name, value in scores.items() if selects(name))
