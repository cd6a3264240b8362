"""Tell a folder that was emptied from the mount point of a disk that has gone. A single look cannot."""

import os
from collections.abc import Iterable
from pathlib import Path


class Witness:
    def __init__(self) -> None:
        self._identities: dict[Path, tuple[int, int] | None] = {}  # of the folders that were seen to hold videos
        self._mount_points: set[Path] = set()  # among those

    def note(self, folders: Iterable[Path]) -> None:
        self._identities = {folder: seen for folder, seen in self._identities.items() if os.path.exists(folder)}
        self._identities |= {folder.absolute(): _identity(folder) for folder in folders}
        self._mount_points |= set(filter(os.path.ismount, self._identities))

    def has_seen(self, folder: Path) -> bool:
        """Whether this very folder held videos earlier. A mount point is another folder than the disk's own top."""
        seen = self._identities.get(folder.absolute())
        return seen is not None and seen == _identity(folder)

    def is_unplugged(self, path: Path) -> bool:
        """Whether a disk above it has gone. A desktop then removes the mount point too, as if it had been deleted."""
        return not all(map(os.path.ismount, self._mount_points.intersection(path.parents)))


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(folder)
    except OSError:
        return None
    return status.st_dev, status.st_ino
