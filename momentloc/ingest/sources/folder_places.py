"""Which of a store's folders a path is, even after it has moved."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

from momentloc.addresses import is_remote, real
from momentloc.store.inventory import Inventory
from momentloc.store.records import Folder, Name

log = logging.getLogger(__name__)
SAMPLED_FILES = 200


def outermost(folders: Mapping[int, Folder]) -> list[Folder]:
    """Indexing these covers the folders inside them too."""
    roots = {real(folder.path) for folder in folders.values()}
    return [folder for folder in folders.values() if roots.isdisjoint(real(folder.path).parents)]


def known_folder(path: Path, known: Inventory) -> Folder | None:
    """As the store last saw it."""
    folders = known.folders.values()
    in_place = next((folder for folder in folders if real(folder.path) == real(path)), None)
    return in_place or next((folder for folder in folders if _has_moved_to(path, folder, known)), None)


def folder_at(path: Path, known: Inventory) -> Folder:
    """The store's folder, at its present path, or a new one with no prefix."""
    whole_path = str(path.absolute())
    folder = known_folder(path, known)
    if not folder:
        return Folder(max(known.folders, default=-1) + 1, whole_path)
    if folder.path != whole_path:
        log.info("%s is now at %s", folder.path, path)
    return replace(folder, path=whole_path)


def numbered(name: str) -> Iterator[str]:
    """`name`, `name-2`, `name-3`, ..."""
    return (f"{name}-{number}" if number > 1 else name for number in count(1))


def _has_moved_to(path: Path, folder: Folder, known: Inventory) -> bool:
    """Its files are gone from where they were, and most are at `path`. An unplugged disk fails the second test."""
    if is_remote(path) or is_remote(folder.place):  # `relocate` moves these
        return False
    names = known.names_in(folder)[:SAMPLED_FILES]
    if not names or any(_is_in(Path(folder.path), name) for name in names):
        return False
    return 2 * sum(_is_in(path, name) for name in names) > len(names)


def _is_in(place: Path, name: Name) -> bool:
    """Imported features are one file, or a file for each video."""
    candidates = [place / name.file] if name.file else [place, place / f"{name.id}.npz", place / f"{name.id}.npy"]
    return any(os.path.isfile(path) and os.path.getsize(path) == name.size_bytes for path in candidates)
