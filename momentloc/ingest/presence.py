"""Whether a file that cannot be seen has really been deleted."""

import os
from enum import Enum, auto
from pathlib import Path

from momentloc import addresses
from momentloc.store.inventory import Inventory
from momentloc.store.records import Name


class Presence(Enum):
    THERE = auto()
    DELETED = auto()
    IN_EMPTY_FOLDER = auto()  # deleted, or on a disk that is not mounted there; nothing can tell which
    UNREACHABLE = auto()  # in a folder that cannot be read, or behind a link that leads nowhere


def presence(name: Name, known: Inventory) -> Presence:
    """For a remote file, the latest listing of its folder decides."""
    path = known.path_of(name)
    if addresses.is_remote(path):
        return Presence.THERE if name.present else Presence.DELETED
    return presence_on_disk(path)


def presence_on_disk(path: Path) -> Presence:
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return _absent_from(nearest_folder(path))
    except OSError:
        return Presence.UNREACHABLE
    return Presence.THERE


def nearest_folder(path: Path) -> Path:
    """The innermost of those above it that exist."""
    return next(folder for folder in path.parents if os.path.lexists(folder))


def _absent_from(folder: Path) -> Presence:
    try:
        with os.scandir(folder) as entries:
            holds_others = any(not entry.name.startswith(".") for entry in entries)
    except NotADirectoryError:
        return Presence.DELETED
    except OSError:
        return Presence.UNREACHABLE
    return Presence.DELETED if holds_others else Presence.IN_EMPTY_FOLDER
