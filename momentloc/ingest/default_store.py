"""Which store a source goes into when the user names none."""

import re
from contextlib import suppress
from pathlib import Path

from momentloc import files
from momentloc.datasets import Dataset
from momentloc.errors import MomentlocError
from momentloc.ingest.sources import folder_places
from momentloc.ingest.sources.folder_places import real
from momentloc.recipes import Imported
from momentloc.store.formats import MANIFEST
from momentloc.store.inventory import Inventory
from momentloc.store.reader import Store

STORES = files.WORK / "stores"


def existing(path: Path | None) -> Store | None:
    """None unless there are features to keep."""
    with suppress(MomentlocError):
        if path and (store := Store(path)).has_features():
            return store
    return None


def inventory_of(path: Path | None) -> Inventory:
    with suppress(MomentlocError):
        if path:
            return Store(path).inventory()
    return Inventory()


def store_of(source: Path, dataset: Dataset, backbone: str | None, is_library: bool) -> Path | None:
    """The store under ./work that this source already has, even if the source has moved."""
    for path in files.folders_with(MANIFEST, STORES):
        store = existing(path)
        if not store or store.dataset.name != dataset.name or store.is_library != is_library:
            continue
        if backbone not in (None, store.pictures.backbone):
            continue
        if not dataset.named_by_path and not isinstance(store.pictures, Imported):
            # A benchmark's ids mean the same videos in any folder, but a store in another place is the user's own.
            if path == STORES / _name(source, dataset, store.pictures.backbone):
                return path
        elif folder_places.known_folder(source, store.inventory()):
            return path
    return None


def new_store(source: Path, dataset: Dataset, backbone: str, suffix: str = "") -> Path:
    """Sources of the same name get a store each."""
    names = folder_places.numbered(_name(source, dataset, backbone) + suffix)
    return next(STORES / name for name in names if _is_free(STORES / name, source, dataset))


def _is_free(path: Path, source: Path, dataset: Dataset) -> bool:
    """A store with no features yet may still be another folder's, whose `index` has only begun."""
    folders = inventory_of(path).folders.values()
    is_anothers = dataset.named_by_path and any(real(folder.path) != real(source) for folder in folders)
    return not is_anothers and not existing(path)


def _name(source: Path, dataset: Dataset, backbone: str) -> str:
    label = source.resolve().name if dataset.named_by_path else dataset.name
    return re.sub(r"[^\w.]+", "-", f"{label[:50]}-{backbone}").lstrip(".")
