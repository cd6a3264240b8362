"""Scorers and trainable models, which use arrays and torch and touch no files. This module finds a model by name."""

import dataclasses
import inspect
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from momentloc import settings
from momentloc.errors import MomentlocError, first_line, require

if TYPE_CHECKING:
    from momentloc.models.base import Model

# Where each built-in model is defined. It is imported on first use, because a zero-shot search needs no torch.
MODELS = {
    "2d-tan": "tan.model:Tan",
    "role": "role:Role",
    "span": "span:Span",
    "mcn": "mcn:Mcn",
    "ctrl": "ctrl:Ctrl",
}
DEFAULT = "2d-tan"
PLUG_IN_GROUP = "momentloc.models"  # the entry points through which other packages offer models

# The classes that the user has named in this process, by the name that a run records.
_admitted: dict[str, type["Model"]] = {}


def admit(model: "str | type[Model]", name: str = "") -> str:
    """Trust a model that the user has named, so that `get` will return it.

    Args:
        model: The short name of a built-in model or a plug-in, `module:Class`, or the class itself.
        name: The name to admit it under, if a run already records one.

    Returns:
        The name for a run to record: the short name of a built-in model, and `module:Class` for any other.
    """
    if isinstance(model, str) and ":" not in model:
        model = _expand_short_name(model)
        if model in MODELS:
            return model

    if isinstance(model, str):
        model_class = _require_model_class(_import_class(model), model)
        name = name or model
    else:
        model_class = _require_model_class(model, str(model))
        name = name or f"{model_class.__module__}:{model_class.__qualname__}"
    _admitted[name] = model_class

    short_names = {f"{__name__}.{place}": short_name for short_name, place in MODELS.items()}
    return short_names.get(name, name)


def get(name: str) -> type["Model"]:
    """Return the class of the model that a run records.

    A run's file may come from anyone, so an outside module is imported only if the user has named or installed it.
    """
    if ":" not in name:
        place = settings.choose("model", name, MODELS)
        return _import_class(f"{__name__}.{place}")
    if name in _admitted:
        return _admitted[name]

    module_name, _, class_name = name.partition(":")
    module = sys.modules.get(module_name)
    # Reading `__dict__` avoids a module's own `__getattr__`, which could import more code.
    already_imported = getattr(module, "__dict__", {}).get(class_name)
    if already_imported:
        return _require_model_class(already_imported, name)

    require(
        any(place == name for _, place in _plug_ins()),
        f"This run's model is {name[:200]}, which is not part of momentloc.\n"
        "If you trust that code, name it with --model, or import its module in Python, or install it as a plug-in.",
    )
    return get(admit(name))


def _expand_short_name(short_name: str) -> str:
    """Return a plug-in's `module:Class`, or a built-in model's name. A plug-in cannot replace a built-in model."""
    plug_ins = {name.lower(): place for name, place in _plug_ins()}
    built_in = {name: name for name in MODELS}
    return settings.choose("model", short_name, plug_ins | built_in)


def _plug_ins() -> list[tuple[str, str]]:
    """Return the short name and the `module:Class` of each installed plug-in."""
    from importlib.metadata import entry_points  # slow to import, and `--help` does not need it

    return [(entry.name, entry.value) for entry in entry_points(group=PLUG_IN_GROUP)]


def _import_class(name: str) -> Any:
    module_name, _, class_name = name.partition(":")
    try:
        return getattr(import_module(module_name), class_name)
    except (ImportError, AttributeError, SyntaxError, ValueError, TypeError) as error:
        raise MomentlocError(f"Cannot import the model {name}: {first_line(error)}. Is it installed?") from error


def _require_model_class(candidate: Any, name: str) -> type["Model"]:
    from momentloc.models.base import Model  # imports torch

    is_model = isinstance(candidate, type) and issubclass(candidate, Model)
    require(is_model, f"{name} is not a subclass of momentloc.Model.")

    lacking = sorted(candidate.__abstractmethods__) if inspect.isabstract(candidate) else []
    require(not lacking, f"{name} lacks the methods {', '.join(lacking)}.")

    config_class = getattr(candidate, "Config", None)
    has_config = dataclasses.is_dataclass(config_class) and hasattr(config_class, "nms")
    require(has_config, f"{name} needs a dataclass `Config` with `nms`.")
    return candidate
