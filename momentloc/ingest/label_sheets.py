"""Read a source's label files."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from momentloc import addresses, files
from momentloc.datasets import Dataset, Query, annotations, custom
from momentloc.datasets.base import ReadTimecode, without_video_suffix
from momentloc.datasets.matching import VideoMatcher
from momentloc.errors import BlankFile, MomentlocError, require
from momentloc.media.timecode import Timebase
from momentloc.progress import abridged
from momentloc.store import video_matching
from momentloc.store.inventory import Inventory
from momentloc.store.records import Folder, LabelFile, Name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sheet:
    """The labels that one folder's files hold."""

    origin: int
    folder: Folder
    matcher: VideoMatcher  # finds each query's video
    queries: list[Query]  # each names its video as the file does
    files: list[LabelFile]  # those that were read; none if the folder has no label file
    by_path: bool = True  # whether it names files by their paths, and not a benchmark's videos by their ids
    timebases: dict[str, list[str]] = field(default_factory=dict)  # of the videos whose labels give timecode
    is_export: bool = False  # whether it begins as the files do that the viewer exports


@dataclass(frozen=True)
class SheetReader:
    """Reads the label files of a user's own videos."""

    dataset: Dataset
    names: dict[str, Name]  # the videos that are there
    folders: dict[int, Folder]
    known: Inventory

    def read(self, folder: Folder, origin: int, given: Path | None, may_be_blank: bool) -> Sheet:
        matcher = video_matching.matcher(self.names.values(), self.folders, folder)
        timecodes = _Timecodes(self, folder, matcher)
        found = annotations.find(self.dataset, given, beside=folder.place)
        label_files = describe(found.values(), origin)
        try:
            queries = annotations.read_files(self.dataset, found, timecodes.seconds)
        except BlankFile:
            if not may_be_blank:
                raise
            queries = []
        if any(map(_is_backwards, queries)):
            _warn_of_backwards_rows(found.values(), timecodes.seconds)
        is_export = any(map(custom.is_export, found.values()))
        return Sheet(origin, folder, matcher, usable(queries), label_files, True, timecodes.used, is_export)

    def remembered_file(self, folder: Folder) -> Path | None:
        """The file that was read for this folder last time, if it is still there or has moved with the folder."""
        old_root = self.known.folders.get(folder.id, folder).place
        paths = [addresses.parse(file.path) for file in self.known.label_files if file.origin == folder.id]
        inside = [path.parts[len(old_root.parts) :] for path in paths if path.is_relative_to(old_root)]
        moved = [folder.place.joinpath(*parts) for parts in inside]
        return next(filter(files.is_file, moved + paths), None)


def describe(paths: Iterable[Path], origin: int) -> list[LabelFile]:
    """Call this before reading them, so that an edit meanwhile is noticed next time."""
    return [LabelFile(origin, str(path.absolute()), files.sha256(path)) for path in paths if path.is_file()]


def usable(queries: list[Query]) -> list[Query]:
    kept = annotations.clip(queries)
    require(kept or not queries, "Every annotated moment is empty. Check that each start is before its end.")
    return kept


def _is_backwards(query: Query) -> bool:
    return any(end <= start for start, end in query.moments)


def _warn_of_backwards_rows(paths: Iterable[Path], read_timecode: ReadTimecode) -> None:
    for path in paths:
        places = [place for place, query in custom.read_with_places(path, read_timecode) if _is_backwards(query)]
        log.warning("%s, %s: a moment must start before it ends", path, abridged(places, 3))


class _Timecodes:
    """Reads timecode at its video's rate, which is remembered for when the video is renamed or deleted."""

    def __init__(self, reader: SheetReader, folder: Folder, matcher: VideoMatcher) -> None:
        self.reader = reader
        self.folder = folder
        self.matcher = matcher
        self.used: dict[str, list[str]] = {}

    def seconds(self, name: str, timecode: str) -> float:
        video = self.matcher.find(name) or self.folder.prefix + without_video_suffix(name)
        if video not in self.used:
            self.used[video] = self._timebase(video, name, timecode)
        rate, start = self.used[video]
        return Timebase(Fraction(rate), start).seconds(timecode)

    def _timebase(self, video: str, name: str, timecode: str) -> list[str]:
        if there := self.reader.names.get(video):
            with suppress(MomentlocError):
                timebase = Timebase.of(self.reader.folders[there.folder].place / there.file)
                return [str(timebase.rate), timebase.start]
        remembered = self.reader.known.facts.timebases
        for key in video, without_video_suffix(name):  # format 2 kept them without the folder's prefix
            if key in remembered:
                return remembered[key]
        raise ValueError(f"'{timecode}' is timecode, and there is no readable video '{video}' to give its rate")
