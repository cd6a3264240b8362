"""Which store a source goes into when the user names none."""

import re
from contextlib import suppress
from pathlib import Path

from momentloc import files
from momentloc.addresses import real, short_name
from momentloc.errors import MomentlocError
from momentloc.ingest.sources import folder_places
from momentloc.ingest.sources.base import Source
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


def store_of(source: Source, backbone: str | None) -> Path | None:
    """The store under ./work that this source already has, even if the source has moved."""
    for path in files.folders_with(MANIFEST, STORES):
        store = existing(path)
        if not store or store.dataset.name != source.dataset.name or store.is_library != source.is_library:
            continue
        if backbone not in (None, store.pictures.backbone):
            continue
        if not source.dataset.named_by_path and not isinstance(store.pictures, Imported):
            # A benchmark's ids mean the same videos in any folder, but a store in another place is the user's own.
            if path == STORES / _name(source, store.pictures.backbone):
                return path
        elif folder_places.known_folder(source.path, store.inventory()):
            return path
    return None


def new_store(source: Source, backbone: str, has_labels: bool) -> Path:
    """Sources of the same name get a store each."""
    suffix = "" if has_labels or source.is_library else "-index"
    names = folder_places.numbered(_name(source, backbone) + suffix)
    return next(STORES / name for name in names if _is_free(STORES / name, source))


def _is_free(path: Path, source: Source) -> bool:
    """A store with no features yet may still be another folder's, whose `index` has only begun."""
    folders = inventory_of(path).folders.values()
    has_other_folder = any(real(folder.path) != real(source.path) for folder in folders)
    return not (source.dataset.named_by_path and has_other_folder) and not existing(path)


def _name(source: Source, backbone: str) -> str:
    label = short_name(source.path.resolve()) if source.dataset.named_by_path else source.dataset.name
    return re.sub(r"[^\w.]+", "-", f"{label[:50]}-{backbone}").lstrip(".")
