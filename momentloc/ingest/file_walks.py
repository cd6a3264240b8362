"""List the files below a folder, on disk or at an address, but for those that are hidden or excluded."""

import os
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from momentloc.addresses import Address
from momentloc.errors import first_line
from momentloc.ingest.exclusions import Exclusions


@dataclass
class Walk:
    """Paths are relative to the folder."""

    files: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # subfolders, with the reason
    stamps: dict[str, str] = field(default_factory=dict)  # of remote files, whose listing has them


def walk(root: Path, exclusions: Exclusions, other_folders: Collection[Path] = ()) -> Walk:
    """What lies in `other_folders` is left to them."""
    if isinstance(root, Address):
        return _remote_walk(root, exclusions, other_folders)
    return _DiskWalk(root, exclusions, other_folders).run()


def _remote_walk(root: Address, exclusions: Exclusions, other_folders: Collection[Path]) -> Walk:
    found = Walk()
    inner_folders = {folder for folder in other_folders if root in folder.parents}
    left_out: dict[str, None] = {}  # as an ordered set
    for file, details in root.files().items():
        relative = PurePosixPath(file)
        if any(part.startswith(".") for part in relative.parts) or inner_folders.intersection((root / file).parents):
            continue
        excluded = [f"{folder}/" for folder in relative.parents[:-1] if exclusions.leaves_out(folder, is_folder=True)]
        if excluded or exclusions.leaves_out(relative, is_folder=False):
            left_out[excluded[-1] if excluded else file] = None
        elif str(relative) != file or relative.is_absolute():
            left_out[file] = None  # A key such as a//b is no path.
        else:
            found.files.append(file)
            found.stamps[file] = details.stamp
    found.left_out = list(left_out)
    return found


class _DiskWalk:
    """Visits each folder once, by its own path if it has one here, and else through a link."""

    def __init__(self, root: Path, exclusions: Exclusions, other_folders: Collection[Path]) -> None:
        self.root = root
        self.exclusions = exclusions
        self.other_folders = [Path(os.path.realpath(folder)) for folder in other_folders]
        self.found = Walk()
        self._visited = set(self.other_folders)
        self._folders = deque([PurePosixPath()])
        self._links: deque[PurePosixPath] = deque()

    def run(self) -> Walk:
        while self._folders or self._links:
            relative = self._folders.popleft() if self._folders else self._links.popleft()
            real = Path(os.path.realpath(self.root / relative))
            if real not in self._visited:
                self._visited.add(real)
                self._read(relative)
        return self.found

    def _read(self, relative: PurePosixPath) -> None:
        try:
            with os.scandir(self.root / relative) as entries:
                visible = [entry for entry in entries if not entry.name.startswith(".")]
        except OSError as error:
            self.found.unreadable[str(relative)] = first_line(error)
            return
        for entry in sorted(visible, key=lambda entry: entry.name):
            self._take(relative / entry.name, entry)

    def _take(self, relative: PurePosixPath, entry: os.DirEntry[str]) -> None:
        is_link = entry.is_symlink()
        is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
        if self.exclusions.leaves_out(relative, is_folder):
            self.found.left_out.append(f"{relative}/" if is_folder else str(relative))
        elif not is_folder:
            self.found.files.append(str(relative))
        elif not is_link:
            self._folders.append(relative)
        elif self._may_follow(Path(entry.path)):
            self._links.append(relative)

    def _may_follow(self, link: Path) -> bool:
        """A link to a folder above would bring in all its neighbours."""
        target = Path(os.path.realpath(link))
        inner_places = [Path(os.path.realpath(place)) for place in (self.root, link.parent)]
        leads_up = any(place.is_relative_to(target) for place in inner_places)
        return not leads_up and not any(target.is_relative_to(other) for other in self.other_folders)
