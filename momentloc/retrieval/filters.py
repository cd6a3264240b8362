"""Which of a library's videos a search looks in."""

import datetime
import os
from dataclasses import dataclass
from pathlib import Path

from momentloc.errors import require
from momentloc.store.reader import Store
from momentloc.store.records import Entry


@dataclass(frozen=True)
class Filter:
    """A video must pass all that are given. Its date is the one that its camera wrote, else its file's; both local."""

    folder: str | os.PathLike[str] | None = None  # on disk, or within the indexed folder
    since: datetime.date | None = None  # this day counts, and so does `until`
    until: datetime.date | None = None
    min_seconds: float | None = None  # the video's length
    max_seconds: float | None = None
    video: str | None = None  # one id


def apply(where: Filter, store: Store, entries: list[Entry]) -> list[Entry]:
    if where.video is not None:
        entries = [store.entry(where.video)]
    if where.folder is not None:
        entries = _in_folder(Path(where.folder), store, entries)
    if where.since or where.until:
        first, last = _day(where.since or datetime.date.min), _day(where.until or datetime.date.max)
        entries = [entry for entry in entries if first <= _date_of(entry) <= last]
    if where.min_seconds is not None:
        entries = [entry for entry in entries if entry.rows.duration >= where.min_seconds]
    if where.max_seconds is not None:
        entries = [entry for entry in entries if entry.rows.duration <= where.max_seconds]
    return entries


def _day(date: datetime.date) -> datetime.date:
    return date.date() if isinstance(date, datetime.datetime) else date


def _date_of(entry: Entry) -> datetime.date:
    return datetime.date.fromtimestamp(entry.rows.recorded or entry.name.modified)


def _in_folder(folder: Path, store: Store, entries: list[Entry]) -> list[Entry]:
    roots = {number: os.path.realpath(known.path) for number, known in store.folders.items()}
    on_disk = os.path.abspath(folder), os.path.realpath(folder)
    prefixes = tuple(os.path.join(path, "") for path in on_disk)
    inside = [
        entry
        for entry in entries
        if any(
            name.id.startswith(f"{folder.as_posix()}/")
            or os.path.join(roots[name.folder], name.file).startswith(prefixes)
            for name in (entry.name, *entry.mirrors)
        )
    ]
    require(inside, f"{store.path} has no video in the folder {folder}. Check its spelling.")
    return inside
