"""Read features that other programs wrote: one HDF5 file, or a folder of .npz or .npy files."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from momentloc import files
from momentloc.errors import MomentlocError, first_line, require
from momentloc.moments import unit

ARRAY_NAMES = ("features", "c3d_features")
MOST_EXTRA_ROWS = 2  # two extractors at one rate may end a video differently


@dataclass(frozen=True)
class Foreign:
    """One video's features in another program's file, not yet read."""

    stamp: str
    load: Callable[[], Any]

    def rows(self) -> np.ndarray:
        """`[T, D]` in float32. Raises ValueError with the reason if there is no such array."""
        try:
            rows = np.asarray(self.load(), np.float32)
        except (OSError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(first_line(error)) from error
        if rows.ndim < 2 or not rows.size or rows.size != len(rows) * max(rows.shape[1:]):
            raise ValueError(f"expected rows x channels, not the shape {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError("it holds NaN or infinite values")
        return rows.reshape(len(rows), -1)


def name_of(paths: Sequence[Path]) -> str:
    return "+".join(path.resolve().name for path in paths)


@contextmanager
def open_features(paths: Sequence[Path], key: Callable[[str], str]) -> Iterator[dict[str, Foreign]]:
    """Each video's name, and its rows to be read when they are wanted. Several sources are joined, by `key`."""
    with ExitStack() as stack:
        first, *others = [stack.enter_context(_open_one(path)) for path in paths]
        if not others:
            yield first
            return
        others_by_key = [{key(name): array for name, array in source.items()} for source in others]
        joined = {}
        for name, array in first.items():
            parts = [array, *(source.get(key(name)) for source in others_by_key)]
            joined[name] = _joined(parts, paths)
        yield joined


def _joined(arrays: Sequence[Foreign | None], paths: Sequence[Path]) -> Foreign:
    def load() -> np.ndarray:
        if None in arrays:
            raise ValueError(f"{paths[arrays.index(None)].name} has no features for it")
        return _side_by_side([array.rows() for array in arrays if array])

    return Foreign(":".join(array.stamp for array in arrays if array), load)


def _side_by_side(sources: Sequence[np.ndarray]) -> np.ndarray:
    """Each at unit length, so that none drowns another. Sources of other rates are brought to the fastest."""
    shortest = min(map(len, sources))
    longest = max(map(len, sources))
    if longest - shortest <= MOST_EXTRA_ROWS:
        aligned = [rows[:shortest] for rows in sources]
    else:
        half_rows = 2 * np.arange(longest) + 1  # the middle of each row of the fastest
        aligned = [rows[half_rows * len(rows) // (2 * longest)] for rows in sources]
    return np.hstack([unit(rows) for rows in aligned])


@contextmanager
def _open_one(path: Path) -> Iterator[dict[str, Foreign]]:
    require(path.exists(), f"No such file or folder: {path}. Check --features.")
    if path.is_dir():
        yield {
            file.relative_to(path).with_suffix("").as_posix(): Foreign(files.stamp(file), partial(_load_array, file))
            for file in sorted(path.rglob("[!.]*"))
            if file.suffix.lower() in (".npz", ".npy")
        }
        return
    try:
        file = h5py.File(path, locking=False)
    except OSError as error:
        raise MomentlocError(
            f"Cannot open {path} as HDF5: {first_line(error)}\nGive an HDF5 file or a folder of .npz or .npy files."
        ) from error
    with file:
        stamp = files.stamp(path)
        yield {name: Foreign(stamp, partial(_load_node, file, name)) for name in file}


def _load_node(file: h5py.File, name: str) -> Any:
    node = file[name]
    return (_only_array(node) if isinstance(node, h5py.Group) else node)[()]


def _load_array(path: Path) -> Any:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else _only_array(loaded)


def _only_array(group: Any) -> Any:
    names = [name for name in ARRAY_NAMES if name in group] or list(group)
    if len(names) != 1:
        raise ValueError(f"expected one array, or one named 'features', not {names}")
    return group[names[0]]
