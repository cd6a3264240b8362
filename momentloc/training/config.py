"""The settings of a run: the model's defaults, then its paper's for the dataset, then the user's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from momentloc import models, settings
from momentloc.datasets import Dataset
from momentloc.errors import require


@dataclass(frozen=True)
class TrainingConfig:
    epochs: int = 20
    batch: int = 32  # queries in one update, over all processes
    lr: float = 1e-4
    weight_decay: float = 0
    clip_norm: float = 10
    average: float = 0  # decay of a moving average of the weights; 0 for none
    patience: int = 0  # stop after this many epochs without a better one; 0 for never
    seed: int = 0
    memory_gb: float = 4  # for activations; a batch that needs more is split
    checkpoint_seconds: float = 300

    def __post_init__(self) -> None:
        settings.require_positive(self, "batch", "lr", "clip_norm", "memory_gb")
        settings.require_positive(
            self, "epochs", "weight_decay", "patience", "seed", "checkpoint_seconds", or_zero=True
        )
        settings.require_share(self, "average")
        require(self.seed < 2**64, f"Setting seed must be below 2^64, not {self.seed}.")


def resolve(model: str, dataset: Dataset, overrides: Mapping[str, Any]) -> tuple[Any, TrainingConfig]:
    kind = models.get(model)
    values = {**kind.training_defaults, **kind.presets.get(dataset.name, {}), **overrides}
    settings.check_keys(values, kind.Config, TrainingConfig)
    return settings.build(kind.Config, values), settings.build(TrainingConfig, values)
