"""One folder with all that is needed to use a trained model, and no path in it."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from momentloc import files
from momentloc.encoders.embedder import Embedder
from momentloc.errors import MomentlocError, require
from momentloc.recipes import Recipe, Words
from momentloc.results import Epoch, ImportedCheckpoint, Metrics, RunSummary

log = logging.getLogger(__name__)
FORMAT = 2
RECORD = "run.json"
BEST = "best.safetensors"
LAST = "last.safetensors"
VIDEOS = "videos.json"  # those that it trained and validated on
FEW_QUERIES = 100


@dataclass
class Run:
    path: Path
    model: str
    config: dict[str, Any]
    training: dict[str, Any]
    dataset: str
    recipe: Recipe
    store_id: str
    data_fingerprint: str  # of the training and validation queries
    typical_seconds: float
    longest_seconds: float
    prior: list[list[float]]
    precision: str
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0  # 0 for the weights that it began with
    format: int = FORMAT
    # Format 1 recorded none of these.
    features_fingerprint: str | None = None
    training_queries: int | None = None
    prior_val: Metrics | None = None  # what the fixed answers score on its validation queries
    imported_from: ImportedCheckpoint | None = None
    diverged: bool = False
    command: str | None = None
    version: str | None = None  # of momentloc
    verdict: str | None = None  # of `adapt`, which only its runs have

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
        return Embedder.kept_in(self.path, self.recipe)

    @property
    def is_adapted(self) -> bool:
        return self.verdict is not None

    @property
    def has_weights(self) -> bool:
        return (self.path / BEST).exists() or (self.path / LAST).exists()

    @property
    def is_finished(self) -> bool:
        return (self.path / BEST).exists() and has_ended(self.training, len(self.history), self.best_epoch)

    @property
    def is_untrained(self) -> bool:
        """Format 1 did not record an import, so there a run of no epochs may have good weights."""
        return not (self.best_epoch or self.imported_from or self.is_adapted) and self.training_queries is not None

    @property
    def is_no_better_than_prior(self) -> bool:
        val = self.history[self.best_epoch - 1]["val"] if self.best_epoch else {}
        return bool(val) and merit(val) <= merit(self.prior_val or {})

    def warn_of_doubts(self) -> None:
        """Whatever should make its answers less trusted."""
        if self.is_untrained:
            log.warning("%s is untrained: it has had no epoch, and its weights are random", self.path)
        elif not (self.history or self.imported_from or self.is_adapted):
            log.warning("%s has had no epoch. Unless its weights were imported, it is untrained", self.path)
        elif not self.is_finished:
            log.warning("%s is unfinished, after epoch %d. `train --resume` continues it", self.path, len(self.history))
        if self.is_no_better_than_prior:
            log.warning("%s is no better on validation than the prior, which sees no video", self.path)
        if self.best_epoch and not self.imported_from and 0 < (self.training_queries or 0) < FEW_QUERIES:
            log.warning("%s had very few labels: %d. Plan on some hundreds", self.path, self.training_queries)


def has_ended(training: dict[str, Any], epochs: int, best_epoch: int) -> bool:
    return epochs >= training["epochs"] or 0 < training["patience"] <= epochs - best_epoch


def selects(metric: str) -> bool:
    return metric.startswith("R1@") or metric == "mIoU"


def merit(scores: Metrics) -> float:
    """Several metrics together are steadier than one on a small validation set."""
    return sum(value for name, value in scores.items() if selects(name))
