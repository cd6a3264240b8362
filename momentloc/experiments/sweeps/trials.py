"""From a sweep's options to its runs."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from momentloc import models, settings
from momentloc.datasets import Dataset
from momentloc.errors import require
from momentloc.training.config import TrainingConfig, resolve

if TYPE_CHECKING:
    from momentloc.models.base import Model

MAX_RUNS = 10_000


@dataclass(frozen=True)
class Trial:
    model: str
    kind: type["Model"]  # travels to the worker, which has not been told the model's name
    settings: dict[str, Any]
    path: Path


def plan(
    names: Sequence[str],
    configs: Sequence[Path],
    overrides: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    seeds: Sequence[int],
    dataset: Dataset,
    out: Path,
) -> list[Trial]:
    """A folder for each set-up, with a run for each seed. Each seed's runs come before the next's."""
    require(seeds and all(vary.values()), "--seeds and each --vary need at least one value.")
    require("seed" not in {*overrides, *vary}, "Give the seeds with --seeds.")
    setups: dict[str, tuple[str, dict[str, Any]]] = {}
    offered, used = {*overrides, *vary}, set[str]()
    for config in list[Path | None](configs) or [None]:
        values = settings.read(config, [], "train")
        named = values.pop("model", None)
        offered |= values.keys()
        written_for = models.admit(named) if named else None
        for model in names or [written_for or models.DEFAULT]:
            # A file that names one model says nothing about the others, which run once whatever the files.
            applies = written_for in (None, model) or written_for not in names
            own = _keys_for(model, offered)
            used |= own.keys()
            fixed = _chosen(values if applies else {}, own) | _chosen(overrides, own)
            for varied in _combinations(_chosen(vary, own)):
                label = [model, *([config.stem] if config and applies and len(configs) > 1 else [])]
                name = re.sub(r"[^\w.=+-]+", "-", "_".join([*label, *(f"{k}={v}" for k, v in varied.items())]))
                require(
                    setups.get(name, (model, fixed | varied)) == (model, fixed | varied), f"Two set-ups are {name}."
                )
                setups[name] = model, fixed | varied
                require(len(setups) * len(seeds) <= MAX_RUNS, f"A sweep is limited to {MAX_RUNS:,} runs.")
    for key in offered - used:
        raise settings.unknown("setting", key, {key for model, _ in setups.values() for key in _fields(model)})
    for model, values in setups.values():
        resolve(model, dataset, values | {"seed": min(seeds)})  # a bad value is refused before any training
    return [
        Trial(model, models.get(model), values | {"seed": seed}, out / name / f"seed{seed}")
        for seed in dict.fromkeys(seeds)
        for name, (model, values) in setups.items()
    ]


def _fields(model: str) -> set[str]:
    return {field.name for config in (models.get(model).Config, TrainingConfig) for field in dataclasses.fields(config)}


def _keys_for(model: str, keys: set[str]) -> dict[str, str]:
    """The keys that apply to a model, and the setting that each means. `MODEL.key` applies to that model alone."""
    own = {}
    for key in sorted(keys, key=lambda key: ("." in key, key)):
        scope, _, name = key.rpartition(".")
        if name in _fields(model) and (not scope or models.admit(scope) == model):
            own[key] = name
    return own


def _chosen(values: Mapping[str, Any], own: Mapping[str, str]) -> dict[str, Any]:
    return {name: values[key] for key, name in own.items() if key in values}


def _combinations(vary: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values()))
