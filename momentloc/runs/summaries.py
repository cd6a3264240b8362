"""The runs in a folder, each named by what sets it apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from momentloc import files
from momentloc.errors import require
from momentloc.results import ListedRun
from momentloc.runs.run import RECORD, Run

NO_EFFECT = ("seed", "memory_gb", "checkpoint_seconds", "map_form")  # on what is learnt, the seed aside


def find(paths: Sequence[Path]) -> list[Run]:
    """Each path is a run, or a folder of them."""
    found: dict[Path, Path] = {}
    for path in paths:
        runs = [path] if (path / RECORD).exists() else sorted(files.folders_with(RECORD, path))
        require(runs, f"{path} is not a run: it has no {RECORD}, and holds no run. Make one with `train`.")
        found |= {run.resolve(): run for run in runs}
    return [Run.load(path) for path in found.values()]


def names(runs: Sequence[Run]) -> list[str]:
    """The model, then each setting in which its runs on that dataset differ. Seeds of one set-up get one name."""
    described = [(run, _data(run), _settings(run)) for run in runs]
    found = []
    for run, data, settings in described:
        peers = [each for each in described if each[0].dataset == run.dataset]
        differing = _differing(data, [theirs for _, theirs, _ in peers])
        differing |= _differing(settings, [theirs for other, _, theirs in peers if other.model == run.model])
        found.append(" ".join([run.model, *(f"{key}={value}" for key, value in differing.items())]))
    return found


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
            "val": run.history[run.best_epoch - 1]["val"] if run.best_epoch else {},
        }
        for run, name in zip(runs, names(runs), strict=True)
    ]


def _differing(own: dict[str, str], others: Sequence[dict[str, str]]) -> dict[str, str]:
    return {key: value for key, value in own.items() if any(other.get(key) != value for other in others)}


def _data(run: Run) -> dict[str, str]:
    recipe = run.recipe.to_json()
    named = {key: recipe[key] for key in ("backbone", "fps", "clip_frames", "stride_frames", "words")}
    return {key: str(value) for key, value in named.items()} | {"labels": run.data_fingerprint[:6]}


def _settings(run: Run) -> dict[str, str]:
    values = run.config | run.training | {"precision": run.precision}
    return {key: _written(value) for key, value in values.items() if key not in NO_EFFECT}


def _written(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_written, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
