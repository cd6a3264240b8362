"""A run's network, and its checkpoints."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from momentloc import models, settings
from momentloc.errors import MomentlocError, first_line, require
from momentloc.models.base import Model
from momentloc.runs.run import BEST, Run

TRAINING_BYTES_PER_WEIGHT = 16  # itself, its gradient and the optimiser's two moments


def build_model(run: Run) -> Model:
    """With fresh weights."""
    kind = models.get(run.model)
    return kind(settings.build(kind.Config, run.config), run.recipe.pictures.feature_dim, run.words.dim)


@contextmanager
def refusing_huge_models() -> Iterator[None]:
    """Counts weights as they are declared, before any memory is touched: the system would kill us without a word."""
    memory_bytes, count, thread = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), 0, threading.get_ident()
    message = f"These sizes need more than this machine's {memory_bytes / 1e9:.0f} GB of memory. Use smaller ones."

    def declare(module: torch.nn.Module, name: str, weights: Tensor) -> None:
        nonlocal count
        if threading.get_ident() == thread:
            count += weights.numel()
            require(count * TRAINING_BYTES_PER_WEIGHT < memory_bytes, message)

    with torch.nn.modules.module.register_module_parameter_registration_hook(declare):
        yield


def read(run: Run, name: str) -> dict[str, Tensor]:
    path = run.path / name
    require(path.exists(), f"{run.path} has no {name} yet. Finish an epoch with `train --resume`.")
    with _reporting_damage(run, name):
        return load_file(path)


def load_into(model: Model, state: Mapping[str, Tensor], run: Run, name: str) -> None:
    with _reporting_damage(run, name):
        model.load_state_dict(state)


def load_best(run: Run) -> Model:
    with torch.random.fork_rng([]):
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
