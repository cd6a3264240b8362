"""Building a trained run's model, and loading its checkpoints."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from momentloc import models, settings
from momentloc.errors import MomentlocError, first_line, require
from momentloc.models.base import Model
from momentloc.runs.run import BEST, Run

TRAINING_BYTES_PER_WEIGHT = 16  # four each for the weight, its gradient and the optimiser's two moments


def build_model(run: Run) -> Model:
    """Return the run's model, with random weights."""
    model_class = models.get(run.model)
    config: Any = settings.build(model_class.Config, run.config)
    return model_class(config, run.recipe.pictures.feature_dim, run.words.dim)


@contextmanager
def refusing_huge_models() -> Iterator[None]:
    """Refuse a model that this thread builds, if training it would need more memory than the machine has.

    Weights are counted as they are declared, before their memory is touched. Later, the system would kill the process
    with no message.
    """
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    message = f"These sizes need more than this machine's {memory_bytes / 1e9:.0f} GB of memory. Use smaller ones."
    own_thread = threading.get_ident()
    weight_count = 0

    def count_weights(module: torch.nn.Module, name: str, weights: Tensor) -> None:
        nonlocal weight_count
        if threading.get_ident() == own_thread:  # the hook sees the modules of every thread
            weight_count += weights.numel()
            require(weight_count * TRAINING_BYTES_PER_WEIGHT < memory_bytes, message)

    with torch.nn.modules.module.register_module_parameter_registration_hook(count_weights):
        yield


def read(run: Run, name: str) -> dict[str, Tensor]:
    """Read the run's checkpoint file of this name."""
    path = run.path / name
    require(path.exists(), f"{run.path} has no {name} yet. Finish an epoch with `train --resume`.")
    with _reporting_damage(run, name):
        return load_file(path)


def load_into(model: Model, state: Mapping[str, Tensor], run: Run, name: str) -> None:
    """Load weights into a model. `run` and `name` say which file to blame if they do not fit."""
    with _reporting_damage(run, name):
        model.load_state_dict(state)


def load_best(run: Run) -> Model:
    """Return the run's model with its best weights, ready to answer."""
    with torch.random.fork_rng([]):  # leaves the caller's random state as it was
        model = build_model(run)
    load_into(model, read(run, BEST), run, BEST)
    return model.eval()


@contextmanager
def _reporting_damage(run: Run, name: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, RuntimeError) as error:
        cause = "it holds another model's weights" if isinstance(error, RuntimeError) else first_line(error)
        raise MomentlocError(f"{run.path / name} is damaged: {cause}. Restore it, or train again.") from error
