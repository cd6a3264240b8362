"""`forget`: remove footage from a store, with everything that was derived from it."""

import logging
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from momentloc import addresses, files
from momentloc.datasets.custom import video_key
from momentloc.errors import MomentlocError, require
from momentloc.ingest import compaction
from momentloc.progress import abridged
from momentloc.store import nearest, upkeep
from momentloc.store.inventory import Inventory
from momentloc.store.records import PICTURES, SPEECH, Failure, Folder, FormerName, Name
from momentloc.store.writer import PATIENT_SECONDS, Writer, maintaining
from momentloc.tracks import picture_index_parts, speech_index

log = logging.getLogger(__name__)
READERS_SECONDS = 2  # A server lets go of unused files within this. After it, they are deleted all the same.
CACHES = ("playable", "features")  # of the viewer and of `locate`; nothing in them says which video it came from


@dataclass
class Unwanted:
    names: list[Name] = field(default_factory=list)  # absent and former ones too
    contents: set[str] = field(default_factory=set)
    failures: list[Failure] = field(default_factory=list)
    folders: list[Folder] = field(default_factory=list)  # that leave the store whole


def forget(path: Path, target: str | None, unlearn: Callable[[set[str]], None]) -> list[str]:
    """Returns the ids of the videos. With no target, it only erases what earlier deletions have left behind.

    `unlearn` is given the contents, to remove whatever has been learnt from them.
    """
    with maintaining(path, PATIENT_SECONDS) as writer:
        known = writer.inventory()
        unwanted = _find(target, known, writer) if target is not None else Unwanted()
        names = [name for name in unwanted.names if known.names.get(name.id) == name]
        videos = {name.id for name in names} | {failure.video for failure in unwanted.failures}
        with writer.transaction():
            writer.set_facts(is_established=True)
            writer.mark_absent(names)
            writer.erasure.drop_contents(unwanted.contents)
            writer.erasure.drop_traces(videos)
            if known.facts.is_library:
                for folder in unwanted.folders:
                    writer.erasure.drop_label_files(folder)
            writer.drop_unused()
        _rewrite_files(writer)
        unlearn(unwanted.contents)
        for cache in CACHES:
            shutil.rmtree(files.cache_folder() / cache, ignore_errors=True)
        writer.erasure.drop_names(videos, unwanted.contents, unwanted.folders)
        writer.erasure.scrub()
    _warn_of_files_that_stay([name for name in names if name.present], unwanted, known)
    return sorted({name.id for name in names if name.present} or videos)


def _find(target: str, known: Inventory, writer: Writer) -> Unwanted:
    require(target.strip(), "Name the folder or the video to forget.")
    names = [*known.names.values(), *writer.former_names()]
    failures = writer.failures()
    own = _names_of_file(target, names, known)
    failed = [failure for failure in failures if failure.video in {target, *(name.id for name in own)}]
    in_folder = _in_folder(target, names, failures, known)
    is_video = bool(own or failed) and not target.endswith("/")
    is_folder = bool(in_folder.names or in_folder.failures or in_folder.folders)
    require(not (is_video and is_folder), f"'{target}' is a video and a folder. Add the extension, or a last slash.")
    if is_folder:
        return in_folder
    if not is_video:
        raise MomentlocError(
            f"{writer.path} has no folder or video '{target[:80]}'. Give its exact id, or its path.\n"
            "If a watcher has dropped it already, `forget STORE` erases what is left of it."
        )
    # Copies are the same footage. Whatever the file held before goes too, unless that has moved to another file.
    latest = [name for name in own if name.present] or [name for name in own if not isinstance(name, FormerName)]
    present = {name.content for name in names if name.present}
    contents = {name.content for name in own if name in latest or name.content not in present}
    return Unwanted([name for name in names if name.content in contents], contents, failed)


def _names_of_file(target: str, names: list[Name], known: Inventory) -> list[Name]:
    """Only an exact id or path counts, since a near miss would erase another video."""
    place = addresses.parse(target)
    real_path = addresses.real(place.parent) / place.name
    roots = {folder.id: addresses.real(folder.path) for folder in known.folders.values()}
    key = video_key(target)

    def file_of(name: Name) -> Path:
        return roots[name.folder] / (name.file or name.id)

    def is_meant(name: Name) -> bool:
        within_store = video_key(known.folders[name.folder].prefix + name.file)
        return known.names.get(key) == name or (bool(name.file) and within_store == key) or file_of(name) == real_path

    meant = {file_of(name) for name in names if is_meant(name)}
    require(len(meant) < 2, f"'{target}' could be {abridged(sorted(map(str, meant)))}. Give its whole path.")
    return [name for name in names if file_of(name) in meant]


def _in_folder(target: str, names: list[Name], failures: list[Failure], known: Inventory) -> Unwanted:
    """A folder on disk, or else one within the store. Footage stays if it has a copy outside."""
    place = addresses.real(target)
    roots = {folder.id: addresses.real(folder.path) for folder in known.folders.values()}
    folders = [folder for folder in known.folders.values() if roots[folder.id].is_relative_to(place)]
    whole = {folder.id for folder in folders}
    inside = [name for name in names if name.folder in whole or place in (roots[name.folder] / name.file).parents]
    failed = [failure for failure in failures if failure.folder in whole]
    if not (inside or folders):
        id_prefix = f"{target.rstrip('/')}/"
        inside = [name for name in names if name.id.startswith(id_prefix)]
        failed = [failure for failure in failures if failure.video.startswith(id_prefix)]
        folders = [folder for folder in known.folders.values() if folder.prefix.startswith(id_prefix)]
    leaving = set(inside)
    staying = {name.content for name in names if name.present and name not in leaving}
    contents = {name.content for name in inside} - staying
    earlier_names = [name for name in names if name.content in contents and name not in leaving]
    return Unwanted(inside + earlier_names, contents, failed, folders)


def _rewrite_files(writer: Writer) -> None:
    compaction.compact(writer)
    for track in PICTURES, SPEECH:
        used: Counter[str] = Counter()
        for member in writer.indexed(track):
            used[member.shard] += member.count
        writer.drop_index_parts(part for part, count in used.items() if count < nearest.size(writer.path, part))
    if writer.facts().is_library:
        picture_index_parts.update(writer)
        speech_index.update(writer)
    writer.erasure.drop_unused_sentences()

    deadline = time.monotonic() + READERS_SECONDS
    while (held := writer.sweep()) and time.monotonic() < deadline:
        time.sleep(0.1)
    upkeep.delete_files(writer.path, held)


def _warn_of_files_that_stay(names: list[Name], unwanted: Unwanted, known: Inventory) -> None:
    gone_folders = {folder.id for folder in unwanted.folders}
    paths = [known.path_of(name) for name in names if name.file and name.folder not in gone_folders]
    if staying := [os.fspath(path) for path in paths if files.may_exist(path)]:
        log.warning(
            "No file was deleted, so the next `index` or a watcher takes these in again: %s. "
            "Delete them, or leave them out with `index --exclude`",
            abridged(staying, 3),
        )
