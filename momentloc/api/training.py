"""Train models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from momentloc import models
from momentloc.api.arguments import AnyPath, as_path
from momentloc.errors import explained
from momentloc.models.base import Model
from momentloc.training import checks, fit


@explained()
def train(
    store: AnyPath | None = None,
    *,
    model: str | type[Model] | None = None,
    out: AnyPath | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    from_authors: AnyPath | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Train a model on a store, and return the run's folder.

    Args:
        store: By default, the latest under ./work.
        model: A built-in model's name, a plug-in's, "module:Class", or a subclass of `Model`. By default, 2d-tan.
        out: The run's folder. By default, a new one under ./work/runs.
        epochs: How many to train for. By default, the model's own number.
        seed: Of the initial weights and of the order of the data.
        resume: Whether to continue the run in `out`, or else the latest.
        from_authors: A checkpoint of the 2D-TAN authors' program to start from.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16" or "fp16". For 2D-TAN, "auto" stays in 32 bits.
        settings: What `--set` takes, such as {"hidden": 64}.
    """
    overrides = dict(settings or {})
    if epochs is not None:
        overrides["epochs"] = epochs
    if seed is not None:
        overrides["seed"] = seed
    in_settings = overrides.pop("model", None)  # a config file may choose the model
    chosen = model or in_settings
    name = models.admit(chosen) if chosen else None
    run = fit.train(as_path(store), name, as_path(out), overrides, resume, as_path(from_authors), device, precision)
    return run.path


def model_class(name: str) -> type[Model]:
    """A built-in model's class, to subclass.

    Args:
        name: Such as "span".
    """
    return models.get(models.admit(name))


def check_model(model: str | type[Model], settings: Mapping[str, Any] | None = None) -> None:
    """Run the checks that the built-in models pass, on small made-up data. Raises MomentlocError if one fails.

    Args:
        model: A name, or a subclass of `Model`.
        settings: Sizes to check it at, such as {"hidden": 8}.
    """
    checks.check(models.admit(model), settings or {})
