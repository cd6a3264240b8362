"""The forms that the public functions' arguments may take."""

import os
from collections.abc import Sequence
from pathlib import Path

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Sequence[AnyPath]


def as_path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def as_paths(paths: Paths) -> list[Path]:
    """One path stands for a list of one."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def as_names(names: Sequence[str]) -> list[str]:
    """One name stands for a list of one, and not for its letters."""
    return [names] if isinstance(names, str) else list(names)
