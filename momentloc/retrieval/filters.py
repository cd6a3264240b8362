"""Which of a library's videos a search looks in."""

import datetime
import os
from dataclasses import dataclass
from pathlib import Path

from momentloc import addresses, files
from momentloc.errors import NothingToSearch, require
from momentloc.kinds import KINDS, PHOTO
from momentloc.store.reader import Store
from momentloc.store.records import Entry, Name


@dataclass(frozen=True)
class Filter:
    """A video must pass every condition that is given.

    Args:
        folder: A folder on disk or at an address, or one within the indexed folder.
        since: The first day that counts. A video's date is the one that its camera wrote, or else its file's, in
            local time.
        until: The last day that counts.
        min_seconds: The least length of the video. A photo has the length 0.
        max_seconds: The greatest length of the video.
        video: The id of the only video to search.
        kind: The only kind of file to search: "video", "recording" or "photo".
    """

    folder: str | os.PathLike[str] | None = None
    since: datetime.date | None = None
    until: datetime.date | None = None
    min_seconds: float | None = None
    max_seconds: float | None = None
    video: str | None = None
    kind: str | None = None


def select(where: Filter, store: Store) -> list[Entry]:
    """In a library, copies of one video count once."""
    entries = passing(where, store)
    return _without_copies(entries, store) if store.is_library else entries


def passing(where: Filter, store: Store) -> list[Entry]:
    """Copies are included."""
    entries = list(store.videos.values()) if where.video is None else [store.entry(where.video)]
    if where.folder is not None:
        entries = _in_folder(addresses.parse(where.folder), store, entries)
    if where.kind is not None:
        require(where.kind in KINDS, f"The kinds are {', '.join(KINDS)}; {str(where.kind)[:80]} is none of them.")
        entries = [entry for entry in entries if entry.kind == where.kind]
    if where.since:
        entries = [entry for entry in entries if _date_of(entry) >= _day(where.since)]
    if where.until:
        entries = [entry for entry in entries if _date_of(entry) <= _day(where.until)]
    if where.min_seconds is not None:
        entries = [entry for entry in entries if _length_seconds(entry) >= where.min_seconds]
    if where.max_seconds is not None:
        entries = [entry for entry in entries if _length_seconds(entry) <= where.max_seconds]
    return entries


def _length_seconds(entry: Entry) -> float:
    return 0 if entry.kind == PHOTO else entry.rows.duration


def _day(date: datetime.date) -> datetime.date:
    return date.date() if isinstance(date, datetime.datetime) else date


def _date_of(entry: Entry) -> datetime.date:
    return datetime.date.fromtimestamp(entry.rows.recorded or entry.name.modified)


def _in_folder(folder: Path, store: Store, entries: list[Entry]) -> list[Entry]:
    roots = {known.id: str(addresses.real(known.path)) for known in store.folders.values()}
    id_prefix = f"{folder.as_posix()}/"
    as_given = folder if addresses.is_remote(folder) else os.path.abspath(folder)
    path_prefixes = os.path.join(as_given, ""), os.path.join(addresses.real(folder), "")

    def is_inside(name: Name) -> bool:
        return name.id.startswith(id_prefix) or os.path.join(roots[name.folder], name.file).startswith(path_prefixes)

    inside = [entry for entry in entries if is_inside(entry.name) or any(map(is_inside, entry.mirrors))]
    if not inside:
        raise NothingToSearch(f"{store.path} has no video in the folder {folder}. Check its spelling.")
    return inside


def _without_copies(entries: list[Entry], store: Store) -> list[Entry]:
    """One name for each content: the first whose file is there."""
    chosen: dict[str, Entry] = {}
    for entry in entries:
        first = chosen.setdefault(entry.name.content, entry)
        if first is not entry and not files.may_exist(store.file(first.name)):
            chosen[entry.name.content] = entry
    return list(chosen.values())
