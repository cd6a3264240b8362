"""Scorers, and the models among them: arrays and torch only, no files."""

import dataclasses
import inspect
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from momentloc import settings
from momentloc.errors import MomentlocError, first_line, require

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from momentloc.models.base import Model

# Imported on first use, because a zero-shot search needs no torch.
MODELS = {"2d-tan": "tan.model:Tan", "role": "role:Role", "span": "span:Span", "mcn": "mcn:Mcn", "ctrl": "ctrl:Ctrl"}
DEFAULT = "2d-tan"
PLUG_INS = "momentloc.models"  # a group of entry points

_admitted: dict[str, type["Model"]] = {}


def admit(model: "str | type[Model]", name: str = "") -> str:
    """Take a model that the user has named, and return the name that a run records: its own, or `module:Class`."""
    if isinstance(model, str) and ":" not in model:
        plug_ins = {entry.name.lower(): entry.value for entry in _plug_ins()}
        model = settings.choose("model", model, plug_ins | {name: name for name in MODELS})
        if model in MODELS:
            return model
    kind = _checked(_imported(model) if isinstance(model, str) else model, str(model))
    name = name or (model if isinstance(model, str) else f"{kind.__module__}:{kind.__qualname__}")
    built_in = {f"{__name__}.{place}": short for short, place in MODELS.items()}
    _admitted[name] = kind
    return built_in.get(name, name)


def get(name: str) -> type["Model"]:
    """A run's file may come from anyone, so its model is imported only if the user has named or installed it."""
    if ":" not in name:
        return _imported(f"{__name__}.{settings.choose('model', name, MODELS)}")
    if name in _admitted:
        return _admitted[name]
    module, _, attribute = name.partition(":")
    if loaded := getattr(sys.modules.get(module), "__dict__", {}).get(attribute):
        return _checked(loaded, name)
    require(
        any(entry.value == name for entry in _plug_ins()),
        f"This run's model is {name[:200]}, which is not part of momentloc.\n"
        "If you trust that code, name it with --model, or import its module in Python, or install it as a plug-in.",
    )
    return get(admit(name))


def _plug_ins() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=PLUG_INS)


def _imported(name: str) -> Any:
    module, _, attribute = name.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, ValueError, TypeError) as error:
        raise MomentlocError(f"Cannot import the model {name}: {first_line(error)}. Is it installed?") from error


def _checked(kind: Any, name: str) -> type["Model"]:
    from momentloc.models.base import Model

    require(isinstance(kind, type) and issubclass(kind, Model), f"{name} is not a subclass of momentloc.Model.")
    lacking = sorted(kind.__abstractmethods__) if inspect.isabstract(kind) else []
    require(not lacking, f"{name} lacks the methods {', '.join(lacking)}.")
    config = getattr(kind, "Config", None)
    require(
        dataclasses.is_dataclass(config) and hasattr(config, "nms"), f"{name} needs a dataclass `Config` with `nms`."
    )
    return kind
