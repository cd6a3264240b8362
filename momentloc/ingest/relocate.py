"""`relocate`: tell a store that its folders are somewhere else. No video is read."""

import logging
from dataclasses import replace
from pathlib import Path

from momentloc import addresses, files
from momentloc.errors import require
from momentloc.progress import abridged, counted
from momentloc.store.inventory import Inventory
from momentloc.store.records import Folder, Name
from momentloc.store.writer import PATIENT_SECONDS, maintaining

log = logging.getLogger(__name__)
SAMPLED_FILES = 50  # of each folder


def relocate(path: Path, old: Path, new: Path) -> list[str]:
    """`old` is one of the store's folders, or lies above some. Returns their new places."""
    with maintaining(path, PATIENT_SECONDS) as writer:
        known = writer.inventory()
        places = {folder: _moved(folder.path, old, new) for folder in known.folders.values()}
        moved = [replace(folder, path=place) for folder, place in places.items() if place]
        listed = abridged([folder.path for folder in known.folders.values()])
        require(moved, f"None of the folders of {path} is in {old}. They are {listed}.")
        staying = {addresses.real(folder.path) for folder, place in places.items() if not place}
        for folder in moved:
            require(addresses.real(folder.path) not in staying, f"{folder.path} is already another folder of {path}.")
            _require_videos(folder, known)

        model_folder = known.facts.model_folder
        new_model_folder = _moved(model_folder, old, new) if model_folder else None
        with writer.transaction():
            writer.add_folders(moved)
            if new_model_folder and Path(new_model_folder).is_dir():
                writer.set_facts(model_folder=new_model_folder)
            for origin in {file.origin for file in known.label_files}:
                own = [file for file in known.label_files if file.origin == origin]
                renewed = [replace(file, path=_moved(file.path, old, new) or file.path) for file in own]
                writer.label_table.set_files(origin, renewed)
        return [folder.path for folder in moved]


def _moved(place: str, old: Path, new: Path) -> str | None:
    """None if it is not in `old`. The old place may be gone, so it is compared as it was given and as it resolves."""
    path = addresses.parse(place)
    for own, root in (path, old.absolute()), (addresses.real(path), addresses.real(old)):
        if own.is_relative_to(root) and ".." not in own.parts:
            return str(new.absolute().joinpath(*own.parts[len(root.parts) :]))
    return None


def _require_videos(folder: Folder, known: Inventory) -> None:
    """At a wrong place, the next `index` would take every video for deleted."""
    cure = "Check the new place; the store was not changed."
    require(folder.place.exists(), f"There is no {folder.path}. {cure}")
    names = [name for name in known.names_in(folder) if name.file]
    sample = names[:: max(len(names) // SAMPLED_FILES, 1)]
    lacking = [name.file for name in sample if not _is_there(name, folder)]
    require(
        2 * len(lacking) <= len(sample),
        f"{folder.path} lacks most of the videos, such as {abridged(lacking, 2)}. {cure}",
    )
    if lacking:
        log.warning(
            "%s lacks %s of %d that were tried: %s",
            folder.path,
            counted(len(lacking), "video"),
            len(sample),
            abridged(lacking, 2),
        )


def _is_there(name: Name, folder: Folder) -> bool:
    path = folder.place / name.file
    return files.is_file(path) and path.stat().st_size == name.size_bytes
