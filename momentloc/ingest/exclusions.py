"""What is never indexed: the litter of disks and browsers, and whatever `--exclude` names."""

import copy
import glob
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from momentloc.datasets.custom import video_key
from momentloc.errors import require

# Bins, snapshots and thumbnails, as Synology, QNAP, Windows, macOS and Linux name them.
LITTER_FOLDERS = frozenset(
    [
        "#recycle",
        "#snapshot",
        "$recycle.bin",
        "@eadir",
        "@recently-snapshot",
        "@recycle",
        "@transcode",
        "__macosx",
        "lost+found",
        "recycler",
        "system volume information",
    ]
)
# Downloads and copies that have not finished.
LITTER_SUFFIXES = (".!qb", ".!ut", ".crdownload", ".download", ".filepart", ".opdownload", ".part", ".partial", ".tmp")


class Exclusions:
    """A pattern with no slash matches a file or folder of that name anywhere. Any other matches a path from the top."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self.patterns = list(patterns)
        self.used: set[str] = set()  # the patterns that have matched something
        self._place = PurePosixPath()

    def inside(self, place: PurePosixPath) -> "Exclusions":
        """For a folder at `place` within another, where the paths from both tops count."""
        inner = copy.copy(self)  # which shares `used`
        inner._place = place
        return inner

    def leaves_out(self, relative: PurePosixPath, is_folder: bool) -> bool:
        name = relative.name.casefold()
        if is_folder:
            is_litter = name in LITTER_FOLDERS or name.endswith(".download")  # Safari downloads into a folder
        else:
            is_litter = name.endswith(LITTER_SUFFIXES)
        if not self.patterns:
            return is_litter
        paths = {relative, self._place / relative, self._place, *self._place.parents} - {PurePosixPath()}
        matching = {pattern for pattern in self.patterns for path in paths if _matches(pattern, path)}
        self.used |= matching
        return is_litter or bool(matching)


def _matches(pattern: str, relative: PurePosixPath) -> bool:
    subject = str(relative) if "/" in pattern else relative.name
    subject = video_key(subject).casefold()
    wanted = pattern.removeprefix("/").casefold()
    # A name such as "take [2].mp4" must match itself, though brackets are wildcards.
    return subject == wanted or fnmatchcase(subject, wanted)


def as_pattern(given: str, folder: Path) -> str:
    """The form that a store remembers. A path on disk, as the shell completes one, becomes a path from the top."""
    on_disk = Path(os.path.abspath(given))
    root = Path(os.path.abspath(folder))
    is_path = "/" in given.rstrip("/") and (os.path.lexists(given) or glob.glob(given))
    if is_path and root in on_disk.parents:
        return "/" + video_key(on_disk.relative_to(root).as_posix())
    pattern = video_key(given).rstrip("/")
    require(pattern, f"--exclude '{given}' names nothing. Give a pattern such as clips or '*_proxy.mp4'.")
    return pattern
