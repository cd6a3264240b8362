"""The settings of training, and how they and a model's settings are put together for a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from momentloc import models, settings
from momentloc.datasets import Dataset
from momentloc.encoders.text import tower
from momentloc.errors import require
from momentloc.recipes import Recipe

MOST_LOADERS = 64


@dataclass(frozen=True)
class TrainingConfig:
    epochs: int = 20
    batch: int = 32  # the queries in one update, over all processes
    lr: float = 1e-4
    weight_decay: float = 0
    clip_norm: float = 10
    average: float = 0  # the decay of a moving average of the weights, or 0 for no average
    patience: int = 0  # stop after this many epochs without a better one, or never if 0
    seed: int = 0
    # For these three, 0 leaves the choice to `budgets`.
    memory_gb: float = 0  # the budget for activations; a batch that needs more is split
    prepared_gb: float = 0  # the budget for prepared videos; if they need more, they are memory-mapped
    loaders: int = 0  # how many threads put batches together
    checkpoint_seconds: float = 300  # the time between checkpoints within an epoch

    def __post_init__(self) -> None:
        settings.require_positive(self, "batch", "lr", "clip_norm")
        settings.require_positive(self, "memory_gb", "prepared_gb", "loaders", or_zero=True)
        settings.require_positive(
            self, "epochs", "weight_decay", "patience", "seed", "checkpoint_seconds", or_zero=True
        )
        settings.require_share(self, "average")
        require(self.loaders <= MOST_LOADERS, f"Setting loaders is limited to {MOST_LOADERS}, not {self.loaders}.")
        require(self.seed < 2**64, f"Setting seed must be below 2^64, not {self.seed}.")


def resolve(model: str, dataset: Dataset, overrides: Mapping[str, Any]) -> tuple[Any, TrainingConfig]:
    """Return the model's settings and those of training.

    The user's `overrides` take precedence over the model's preset for the dataset, and that over its defaults.
    """
    model_class = models.get(model)
    preset = model_class.presets.get(dataset.name, {})
    values = {**model_class.training_defaults, **preset, **overrides}
    settings.check_keys(values, model_class.Config, TrainingConfig)
    return settings.build(model_class.Config, values), settings.build(TrainingConfig, values)


def resolve_new(
    model: str, dataset: Dataset, recipe: Recipe, overrides: Mapping[str, Any]
) -> tuple[Any, TrainingConfig]:
    """Return what `resolve` does, for a new run on vectors of this recipe. It decides `Model.image_text_settings`."""
    names = models.get(model).image_text_settings
    is_image_text = _is_one_image_text_model(recipe)
    defaults = dict.fromkeys(names, is_image_text)
    config, training = resolve(model, dataset, defaults | dict(overrides))
    for name in names:
        require(
            is_image_text or not getattr(config, name),
            f"Setting {name} needs a store whose pictures and words come from one image-text model. Leave it out.",
        )
    return config, training


def _is_one_image_text_model(recipe: Recipe) -> bool:
    """Return whether the words come from the text side of the model that made the pictures' rows."""
    model = recipe.pictures.image_text_model
    words = recipe.words
    if model is None or words is None:
        return False
    return words.tokenizer == tower.TOKENIZER and words.sha256 == model.weights_sha256
