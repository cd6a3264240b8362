"""Expands the options of a sweep into the list of runs to train."""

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

MAX_RUNS = 10_000  # A larger sweep is refused as a likely mistake.


@dataclass(frozen=True)
class Trial:
    """One run of a sweep."""

    model: str
    kind: type["Model"]  # The class is sent to the worker, which may not know the model by its name.
    settings: dict[str, Any]
    path: Path


@dataclass(frozen=True)
class _Setup:
    """A model and its settings, which are trained once for each seed."""

    model: str
    settings: dict[str, Any]


def plan(
    names: Sequence[str],
    configs: Sequence[Path],
    overrides: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    seeds: Sequence[int],
    dataset: Dataset,
    out: Path,
) -> list[Trial]:
    """Return a trial for each set-up and seed. All set-ups come once before any comes with its next seed.

    The set-ups are every combination of a model in `names`, a file in `configs` and the values in `vary`.
    """
    require(seeds and all(vary.values()), "--seeds and each --vary need at least one value.")
    require("seed" not in {*overrides, *vary}, "Give the seeds with --seeds.")
    setups = _setups(names, configs, overrides, vary, seed_count=len(seeds))
    for setup in setups.values():
        resolve(setup.model, dataset, setup.settings | {"seed": min(seeds)})  # Refuses a bad value before any training.
    trials = []
    for seed in dict.fromkeys(seeds):
        for name, setup in setups.items():
            trial = Trial(
                model=setup.model,
                kind=models.get(setup.model),
                settings=setup.settings | {"seed": seed},
                path=out / name / f"seed{seed}",
            )
            trials.append(trial)
    return trials


def _setups(
    names: Sequence[str],
    configs: Sequence[Path],
    overrides: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    seed_count: int,
) -> dict[str, _Setup]:
    """Return each set-up by the name of its folder. A key that no model takes is refused."""
    setups: dict[str, _Setup] = {}
    given_keys = {*overrides, *vary}
    used_keys: set[str] = set()
    config_files: Sequence[Path | None] = configs or [None]
    for config in config_files:
        file_values = settings.read(config, [], "train")
        named_model = file_values.pop("model", None)
        file_model = models.admit(named_model) if named_model else None
        given_keys |= file_values.keys()
        for model in names or [file_model or models.DEFAULT]:
            setting_of_key = _keys_for(model, given_keys)
            used_keys |= setting_of_key.keys()
            name_parts = [model]
            fixed = {}
            # A file that is written for one of the sweep's models does not apply to the others.
            is_for_another_model = file_model != model and file_model in names
            if config and not is_for_another_model:
                fixed = _settings_in(file_values, setting_of_key)
                if len(configs) > 1:
                    name_parts.append(config.stem)
            fixed |= _settings_in(overrides, setting_of_key)
            for varied in _combinations(_settings_in(vary, setting_of_key)):
                name = _folder_name(name_parts, varied)
                setup = _Setup(model, fixed | varied)
                require(name not in setups or setups[name] == setup, f"Two set-ups are {name}.")
                setups[name] = setup
                require(len(setups) * seed_count <= MAX_RUNS, f"A sweep is limited to {MAX_RUNS:,} runs.")
    unused_keys = given_keys - used_keys
    if unused_keys:
        known = {field for setup in setups.values() for field in _fields(setup.model)}
        raise settings.unknown("setting", unused_keys.pop(), known)
    return setups


def _folder_name(parts: Sequence[str], varied: Mapping[str, Any]) -> str:
    assignments = [f"{key}={value}" for key, value in varied.items()]
    name = "_".join([*parts, *assignments])
    return re.sub(r"[^\w.=+-]+", "-", name)


def _fields(model: str) -> set[str]:
    """Return the names of the settings that a model and its training take."""
    fields = dataclasses.fields(models.get(model).Config) + dataclasses.fields(TrainingConfig)
    return {field.name for field in fields}


def _keys_for(model: str, keys: set[str]) -> dict[str, str]:
    """Map each key that applies to a model to the setting that it means. `MODEL.key` applies to that model alone."""
    setting_of_key = {}
    # Keys that name a model come last, so that they override the general ones.
    for key in sorted(keys, key=lambda key: ("." in key, key)):
        scope, _, name = key.rpartition(".")
        if name in _fields(model) and (not scope or models.admit(scope) == model):
            setting_of_key[key] = name
    return setting_of_key


def _settings_in(values: Mapping[str, Any], setting_of_key: Mapping[str, str]) -> dict[str, Any]:
    """Pick out the values that apply to one model, under the names of its settings."""
    return {name: values[key] for key, name in setting_of_key.items() if key in values}


def _combinations(vary: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*vary.values()):
        yield dict(zip(vary, values, strict=True))
