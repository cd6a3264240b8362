"""The forms that the public functions' arguments may take."""

import os
from collections.abc import Sequence
from pathlib import Path

from momentloc import addresses

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Sequence[AnyPath]


def as_path(path: AnyPath | None) -> Path | None:
    return None if path is None else addresses.on_disk(path)


def as_place(place: AnyPath | None) -> Path | None:
    """On disk, or at an address such as s3://bucket/videos."""
    return None if place is None else addresses.parse_given(place)


def as_paths(paths: Paths) -> list[Path]:
    """One path stands for a list of one."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [addresses.on_disk(path) for path in listed]


def as_names(names: Sequence[str]) -> list[str]:
    """One name stands for a list of one, and not for its letters."""
    return [names] if isinstance(names, str) else list(names)
