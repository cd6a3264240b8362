"""Scorers, and the models among them: arrays and torch only, no files."""

from importlib import import_module
from typing import TYPE_CHECKING

from momentloc import settings

if TYPE_CHECKING:
    from momentloc.models.base import Model

# Imported on first use, because a zero-shot search needs no torch.
MODELS = {"2d-tan": "tan.model:Tan", "role": "role:Role", "span": "span:Span"}
DEFAULT = "2d-tan"


def get(name: str) -> type["Model"]:
    module, _, kind = settings.choose("model", name, MODELS).partition(":")
    return getattr(import_module(f"{__name__}.{module}"), kind)
