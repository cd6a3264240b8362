"""Notice what has changed in a folder, and when it has stopped changing.

It compares sizes and times at intervals, because a network disk or a bucket sends no word of another machine's writes.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from momentloc import addresses, files
from momentloc.ingest import file_walks, video_files
from momentloc.ingest.exclusions import Exclusions

GONE = ""  # the stamp of a file that has been deleted


@dataclass(frozen=True)
class SeenStamp:
    stamp: str
    since: float  # when it was first seen with this stamp, on the monotonic clock


class Changes:
    def __init__(self, folder: Path, settle_seconds: float) -> None:
        self.folder = folder
        # An object in a bucket appears only once it is whole.
        is_atomic = str(folder).partition("://")[0] in addresses.FLAT_STORES
        self._settle_seconds = 0 if is_atomic else settle_seconds
        self._seen: dict[str, SeenStamp] = {}  # by each file's path
        self._looked_at = 0.0
        self._taken: dict[str, str] = {}  # the stamps that the store has been given

    def look(self, exclusions: Exclusions, store: Path | None, label_files: Collection[str]) -> None:
        """Raises MomentlocError if the folder cannot be read. A store within the folder is no part of it."""
        video_files.require_folder(self.folder, may_be_empty=True)
        walk = file_walks.walk(self.folder, exclusions, [store] if store else [])
        stamps = dict.fromkeys(self._taken, GONE) | walk.stamps
        outside = [path for path in label_files if not addresses.parse(path).is_relative_to(self.folder.absolute())]
        for file in [*(file for file in walk.files if file not in walk.stamps), *outside]:
            with suppress(OSError):  # it has just been deleted, or is a broken link
                stamps[file] = files.stamp(addresses.parse(file) if file in outside else self.folder / file)

        self._looked_at = time.monotonic()
        seen = {}
        for file, stamp in stamps.items():
            before = self._seen.get(file)
            seen[file] = before if before and before.stamp == stamp else SeenStamp(stamp, self._looked_at)
        self._seen = seen

    def settled(self) -> dict[str, str]:
        """The stamp of each file that has been the same for long enough."""
        latest = self._looked_at - self._settle_seconds
        return {file: seen_stamp.stamp for file, seen_stamp in self._seen.items() if seen_stamp.since <= latest}

    def pending(self) -> list[str]:
        """The files that are new, changed or deleted, whether or not they have settled."""
        return [file for file, seen_stamp in self._seen.items() if seen_stamp.stamp != self._taken.get(file)]

    def mark_taken(self, stamps: dict[str, str]) -> None:
        self._taken = {file: stamp for file, stamp in (self._taken | stamps).items() if stamp != GONE}
        self._seen = {file: seen_stamp for file, seen_stamp in self._seen.items() if stamps.get(file) != GONE}
