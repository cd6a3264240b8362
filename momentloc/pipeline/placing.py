"""Which store a source goes into by default, and where in a store a folder belongs."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from momentloc import files
from momentloc.datasets import Dataset
from momentloc.errors import MomentlocError
from momentloc.recipes import Imported
from momentloc.store.catalogue import Catalogue
from momentloc.store.formats import MANIFEST
from momentloc.store.reader import Store
from momentloc.store.records import Folder, Name
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
STORES = files.WORK / "stores"
SAMPLED_FILES = 200


def existing(path: Path) -> Store | None:
    """None unless there are features to keep."""
    with suppress(MomentlocError):
        if (store := Store(path)).catalogue.run("SELECT 1 FROM rows LIMIT 1"):
            return store
    return None


def store_of(source: Path, dataset: Dataset, backbone: str | None, follows: bool) -> Path | None:
    """The store under ./work that this source already has, even if the source has moved."""
    for path in files.folders_with(MANIFEST, STORES):
        store = existing(path)
        if not store or (store.dataset.name, store.follows_folders) != (dataset.name, follows):
            continue
        if backbone not in (None, store.pictures.backbone):
            continue
        if not dataset.named_by_path and not isinstance(store.pictures, Imported):
            # A benchmark's ids mean the same videos in any folder, but a store in another place is the user's own.
            if path == STORES / _name(source, dataset, store.pictures.backbone):
                return path
        elif any(_is_at(source, folder, store.catalogue) for folder in store.folders.values()):
            return path
    return None


def new_store(source: Path, dataset: Dataset, backbone: str, suffix: str = "") -> Path:
    """Sources of the same name get a store each."""
    names = _numbered(_name(source, dataset, backbone) + suffix)
    return next(STORES / name for name in names if _is_free(STORES / name, source, dataset))


def _is_free(path: Path, source: Path, dataset: Dataset) -> bool:
    """A store with no features yet may still be another folder's, whose `index` has only begun."""
    with suppress(MomentlocError):
        if dataset.named_by_path and not all(map(_by_path(source), Store(path).folders.values())):
            return False
    return not existing(path)


def _name(source: Path, dataset: Dataset, backbone: str) -> str:
    label = source.resolve().name if dataset.named_by_path else dataset.name
    return re.sub(r"[^\w.]+", "-", f"{label[:50]}-{backbone}").lstrip(".")


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}-{number}" if number > 1 else name for number in count(1))


def folder_in(writer: Writer, source: Path, follows: bool) -> Folder:
    """In a library, each folder after the first puts its own name before its videos' ids."""
    known = writer.catalogue.select(Folder)
    for is_source in _by_path(source), lambda folder: _has_moved_to(source, folder, writer.catalogue):
        for folder in filter(is_source, known):
            if folder.path != str(source.absolute()):
                log.info("%s is now at %s", folder.path, source)
                writer.catalogue.put([folder := replace(folder, path=str(source.absolute()))])
            return folder
    folder = Folder(len(known), str(source.absolute()), _free_prefix(source, known, writer) if follows else "")
    writer.catalogue.put([folder])
    return folder


def _free_prefix(source: Path, known: Sequence[Folder], writer: Writer) -> str:
    taken = {video.partition("/")[0] for video in writer.names()} | {folder.prefix[:-1] for folder in known}
    return next(f"{name}/" for name in _numbered(source.resolve().name) if name not in taken) if known else ""


def _by_path(source: Path) -> Callable[[Folder], bool]:
    return lambda folder: os.path.realpath(folder.path) == os.path.realpath(source)


def _is_at(source: Path, folder: Folder, catalogue: Catalogue) -> bool:
    return _by_path(source)(folder) or _has_moved_to(source, folder, catalogue)


def _has_moved_to(source: Path, folder: Folder, catalogue: Catalogue) -> bool:
    """Its files are gone from where they were, and most are in `source`. An unplugged disk fails the second test."""
    names = catalogue.select(Name, "WHERE folder = ? AND present LIMIT ?", folder.id, SAMPLED_FILES)
    if not names or any(_is_in(Path(folder.path), name) for name in names):
        return False
    return 2 * sum(_is_in(source, name) for name in names) > len(names)


def _is_in(place: Path, name: Name) -> bool:
    """Imported features are one file, or a file for each video."""
    candidates = [place / name.file] if name.file else [place, place / f"{name.id}.npz", place / f"{name.id}.npy"]
    return any(os.path.isfile(path) and os.path.getsize(path) == name.size_bytes for path in candidates)
