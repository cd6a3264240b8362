"""The runs in a folder, each named by what sets it apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from momentloc import files
from momentloc.errors import require
from momentloc.results import ListedRun
from momentloc.runs.run import RECORD, Run

# These settings are left out of a run's name. Seeds of one set-up share a name, and the rest do not affect learning.
UNNAMED_SETTINGS = ("seed", "memory_gb", "prepared_gb", "loaders", "checkpoint_seconds", "map_form")
NAMED_RECIPE_FIELDS: Final = ("backbone", "fps", "clip_frames", "stride_frames", "words")


@dataclass(frozen=True)
class _Traits:
    """All that can set a run apart from another, with each value as a name would show it."""

    dataset: str
    model: str
    data: dict[str, str]
    settings: dict[str, str]


def find(paths: Sequence[Path]) -> list[Run]:
    """Load each run once. A path may be a run, or a folder of runs."""
    by_real_path: dict[Path, Path] = {}
    for path in paths:
        folders = [path] if (path / RECORD).exists() else sorted(files.folders_with(RECORD, path))
        require(folders, f"{path} is not a run: it has no {RECORD}, and holds no run. Make one with `train`.")
        for folder in folders:
            by_real_path[folder.resolve()] = folder
    return [Run.load(folder) for folder in by_real_path.values()]


def names(runs: Sequence[Run]) -> list[str]:
    """Name each run by its model, and then by whatever differs among the runs on its dataset."""
    all_traits = [_traits(run) for run in runs]
    return [_name(traits, all_traits) for traits in all_traits]


def describe(folder: Path) -> list[ListedRun]:
    runs = find([folder])
    return [
        {
            "path": str(run.path),
            "name": name,
            "seed": run.training["seed"],
            "epochs": len(run.history),
            "best_epoch": run.best_epoch,
            "finished": run.is_finished,
            "val": run.best_scores,
        }
        for run, name in zip(runs, names(runs), strict=True)
    ]


def _name(own: _Traits, all_traits: Sequence[_Traits]) -> str:
    same_dataset = [other for other in all_traits if other.dataset == own.dataset]
    same_model = [other for other in same_dataset if other.model == own.model]
    differing = _differing(own.data, [other.data for other in same_dataset])
    differing |= _differing(own.settings, [other.settings for other in same_model])
    assignments = [f"{key}={value}" for key, value in differing.items()]
    return " ".join([own.model, *assignments])


def _differing(own: dict[str, str], others: Sequence[dict[str, str]]) -> dict[str, str]:
    differing = {}
    for key, value in own.items():
        if any(other.get(key) != value for other in others):
            differing[key] = value
    return differing


def _traits(run: Run) -> _Traits:
    recipe = run.recipe.to_json()
    data = {key: str(recipe[key]) for key in NAMED_RECIPE_FIELDS}
    data["labels"] = run.data_fingerprint[:6]
    values = run.config | run.training | {"precision": run.precision}
    settings = {key: _as_text(value) for key, value in values.items() if key not in UNNAMED_SETTINGS}
    return _Traits(run.dataset, run.model, data, settings)


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_as_text, value))
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)
