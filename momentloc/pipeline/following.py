"""Compare a folder with the catalogue: what is unchanged, renamed, copied, deleted or new."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from momentloc import files
from momentloc.errors import first_line
from momentloc.extractors.video import colour
from momentloc.extractors.video.container import VideoError, open_video
from momentloc.progress import Progress, counted
from momentloc.store.records import UNKNOWN_CONTENT, Failure, Folder, Name
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
READERS = 4


class Survey:
    """One folder's files against the catalogue.

    A file is read for its hash only if its size says that it may be known. Otherwise its worker hashes it.
    """

    def __init__(self, writer: Writer, folder: Folder, found: Mapping[str, str]) -> None:
        self.writer, self.folder, self.root = writer, folder, Path(folder.path)
        self.before, self.embedded = writer.names(), writer.embedded()
        self.now: dict[str, Name] = {}  # with no content, until that is known
        self.unreadable: dict[str, str] = {}
        for video, file in found.items():
            try:
                stamp = files.stamp(self.root / file)
            except OSError as error:  # such as a broken link
                self.unreadable[video] = first_line(error)
                continue
            old = self.before.get(video)
            content = old.content if old and old.stamp == stamp else ""
            self.now[video] = Name(video, content, old.first_name if old else video, folder.id, file, stamp)

    def recognise(self, follows: bool) -> None:
        """Find renamed files. Where the store `follows` its folders, also copies and deletions."""
        self._identify_format_1()
        vacated = [name for name in self.before.values() if self._is_vacated(name)]
        known = [name for name in (self.before.values() if follows else vacated) if name.content in self.embedded]
        self._hash_candidates(known, follows)
        renames = self._inherit(vacated, known)
        seen = self.now.keys() | self.unreadable.keys()
        deleted = {name.id for name in vacated if follows and name.folder == self.folder.id and name.id not in seen}
        left = [name for name in vacated if name.present and (name.id in renames or name.id in deleted)]
        with self.writer.catalogue.transaction():
            self.writer.catalogue.put(replace(name, present=False) for name in left)
            self.writer.move_labels(renames)
            self.before |= {name.id: replace(name, present=False) for name in left}
            self.record_known()
        if renames:
            log.info("Renamed or moved, with their features and labels: %s", counted(len(renames), "video"))
        if gone := sum(name.id not in renames for name in left):
            log.info("Gone from the folder, and so from the results: %s", counted(gone, "video"))

    def record_known(self) -> None:
        names = [name for name in self.now.values() if name.content and name != self.before.get(name.id)]
        self.writer.add_names(names)
        self.before |= {name.id: name for name in names}

    def stale(self, wanted: set[str], follows: bool) -> list[Name]:
        """What must be extracted. In a library, copies of one content need only their first."""
        stale = [name for video, name in self.now.items() if video in wanted and name.content not in self.embedded]
        if follows:
            firsts = {name.content: name for name in reversed(stale) if name.content}
            stale = [name for name in stale if not name.content or firsts[name.content] is name]
        return stale

    def record_failures(self, wanted: set[str], follows: bool) -> None:
        """After the work: forget the failures of files that have gone, and give a failed video's copies its reason."""
        catalogue, embedded = self.writer.catalogue, self.writer.embedded()
        failures = [known for known in catalogue.select(Failure) if known.folder == self.folder.id or not follows]
        reasons = {self.now[failure.video].content: failure.reason for failure in failures if failure.video in self.now}
        listed = {failure.video for failure in failures}
        new = {video: reason for video, reason in self.unreadable.items() if video in wanted}
        for video, name in self.now.items():
            if name.content and name.content not in embedded and name.content in reasons and video not in listed:
                new[video] = reasons[name.content]
        with catalogue.transaction():
            for video in listed:
                if video not in wanted or (video in self.now and self.now[video].content in embedded):
                    catalogue.delete(Failure, "WHERE video = ?", video)
            catalogue.put(Failure(video, self.folder.id, reason) for video, reason in new.items())

    def _is_vacated(self, name: Name) -> bool:
        """Whether its content may no longer be under that name."""
        if name.id in self.now:
            return not self.now[name.id].content
        return name.folder == self.folder.id or not name.present or not self._exists_elsewhere(name)

    def _exists_elsewhere(self, name: Name) -> bool:
        return os.path.exists(os.path.join(self._folders[name.folder], name.file))

    @cached_property
    def _folders(self) -> dict[int, str]:
        return {folder.id: folder.path for folder in self.writer.catalogue.select(Folder)}

    def _identify_format_1(self) -> None:
        """Format 1 kept no hashes. A file that was renamed since shows by its size and time, where those are unique."""
        unknown = [name for name in self.before.values() if name.content.startswith(UNKNOWN_CONTENT)]
        stamps = Counter(name.stamp for name in [*unknown, *self.now.values()])
        by_stamp = {name.stamp: name for name in self.now.values() if stamps[name.stamp] == 2}
        holders = {}
        for old in unknown:
            same = self.now.get(old.id)
            if holder := same if same and same.stamp == old.stamp else by_stamp.get(old.stamp):
                holders[old.content] = holder
        hashes = self._hash(list(holders.values()))
        for content, holder in holders.items():
            if holder.id in hashes:
                self.writer.identify(content, hashes[holder.id], _is_hdr(self.root / holder.file))
                if holder.content:
                    self.now[holder.id] = replace(holder, content=hashes[holder.id])
        if holders:
            self.before, self.embedded = self.writer.names(), self.writer.embedded()

    def _hash_candidates(self, known: list[Name], follows: bool) -> None:
        unknown = [name for name in self.now.values() if not name.content]
        sizes = {name.size_bytes for name in known}
        if follows:
            sizes |= {
                size for size, count in Counter(name.size_bytes for name in self.now.values()).items() if count > 1
            }
        contents = {name.content for name in known}
        for video, content in self._hash([name for name in unknown if name.size_bytes in sizes]).items():
            if follows or content in contents:
                self.now[video] = replace(self.now[video], content=content)

    def _inherit(self, vacated: list[Name], known: list[Name]) -> dict[str, str]:
        """Give each newly recognised file the first name of its content. Returns the renames, old to new."""
        left = defaultdict(list)
        for old in sorted(vacated, key=lambda name: not name.present):  # its latest name, before its earlier ones
            if old.id not in self.now or self.now[old.id].content != old.content:
                left[old.content].append(old)
        first_names = {name.content: name.first_name for name in known}
        renames = {}
        for video, name in self.now.items():
            if not name.content or (video in self.before and self.before[video].content == name.content):
                continue
            if left[name.content]:
                old = left[name.content].pop(0)
                renames[old.id], first_name = video, old.first_name
            else:
                first_name = first_names.setdefault(name.content, name.first_name)
            self.now[video] = replace(name, first_name=first_name)
        return renames

    def _hash(self, names: list[Name]) -> dict[str, str]:
        hashes = {}
        with (
            ThreadPoolExecutor(READERS) as readers,
            Progress("Recognising files", len(names), bar=bool(names)) as progress,
        ):
            for name, content in zip(
                names, readers.map(_sha256, [self.root / name.file for name in names]), strict=True
            ):
                progress.advance()
                if content:
                    hashes[name.id] = content
        return hashes


def reunite_labels(writer: Writer) -> None:
    """Labels of a video that has gone pass to a copy of it, if there is one."""
    pairs = writer.catalogue.run(
        "SELECT gone.id, MIN(here.id) FROM names AS gone JOIN names AS here USING (content) "
        "WHERE NOT gone.present AND here.present AND gone.id IN (SELECT video FROM labels) GROUP BY gone.id"
    )
    writer.move_labels(dict(pairs))


def _sha256(path: Path) -> str | None:
    with suppress(OSError):  # the decoder will say what is wrong with it
        if path.is_file():
            return files.sha256(path)
    return None


def _is_hdr(path: Path) -> bool:
    with suppress(VideoError), open_video(path) as (_, stream):
        return colour.is_hdr(stream.codec_context)
    return False
