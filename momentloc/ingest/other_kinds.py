"""Which of a folder's recordings and photos a library takes, and their ids."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from momentloc import kinds
from momentloc.datasets import custom
from momentloc.datasets.base import without_video_suffix
from momentloc.kinds import PHOTO, PHOTO_SUFFIXES, RECORDING, RECORDING_SUFFIXES
from momentloc.media import recordings
from momentloc.store.facts import Facts
from momentloc.store.inventory import Inventory
from momentloc.store.records import SPEECH, Folder

log = logging.getLogger(__name__)
FLAGS = {RECORDING: "--speech", PHOTO: "--photos"}


def wanted(facts: Facts, takes_recordings: bool | None, takes_photos: bool | None) -> set[str]:
    """The kinds that are taken besides videos. None means as the store remembers."""
    if takes_recordings is None:
        takes_recordings = SPEECH in facts.tracks and SPEECH not in facts.paused_tracks
    if takes_photos is None:
        takes_photos = facts.takes_photos
    return {kind for kind, is_wanted in ((RECORDING, takes_recordings), (PHOTO, takes_photos)) if is_wanted}


def advice(left_out: Collection[str]) -> str:
    """Name the flags that would take files of these kinds, with one item for each file."""
    flags = [flag for kind, flag in FLAGS.items() if kind in left_out]
    return f"{kinds.count_each(left_out)}, which `index {' '.join(flags)}` would take"


def log_left_out(left_out: Collection[str]) -> None:
    if left_out:
        log.info("Left out: %s", advice(left_out))


def taken(files: Mapping[str, str], wanted_kinds: Collection[str], folder: Folder, known: Inventory) -> list[str]:
    """`files` has each file's kind. Those that the store has stay in it, even if no more of their kind are wanted."""
    held = {name.file for name in known.names_in(folder)}
    unwanted = {file for file, kind in files.items() if kind not in wanted_kinds and file not in held}
    if unwanted:
        unwanted -= _maybe_renamed(unwanted, folder, known)
    return [file for file in files if file not in unwanted]


def _maybe_renamed(files: Collection[str], folder: Folder, known: Inventory) -> set[str]:
    """Those that are as large as a recording or a photo of the store that is no longer where it was."""
    others = [name for name in known.names.values() if name.present and is_named_as_one(name.file)]
    sizes = {name.size_bytes for name in others if not os.path.lexists(known.path_of(name))}
    paths = {file: folder.place / file for file in files} if sizes else {}
    return {file for file, path in paths.items() if os.path.isfile(path) and os.path.getsize(path) in sizes}


def beside_videos(videos: Collection[str], folder: Folder, known: Inventory) -> set[str]:
    """The recordings among `videos`, such as `talk.webm`, whose names would cost a video of the store its id."""
    present = set(videos)
    holders = {name.id: name.file for name in known.names_in(folder) if name.file in present}
    rivals = [file for file in videos if holders.get(folder.prefix + _stem(file), file) != file]
    return {file for file in rivals if recordings.kind_of(folder.place / file) == RECORDING}


def ids(files: Sequence[str], folder: Folder, claimed: Iterable[str], known: Inventory) -> dict[str, str]:
    """Each file by its id, without the folder's prefix. `claimed` has the ids that other files already have.

    An id is the path without its extension, as a video's is. The extension stays if another file has that stem, or if
    a video ever had it, because labels may still mean that video. A file keeps its id until a video needs it.
    """
    claimed = set(claimed)
    of_videos = {name.id for name in known.names.values() if not is_named_as_one(name.file)}
    reserved = claimed | of_videos | set(map(without_video_suffix, claimed | of_videos))
    earlier = {name.file: name.id for name in known.names_in(folder) if name.id.startswith(folder.prefix)}
    kept = {earlier[file].removeprefix(folder.prefix): file for file in files if file in earlier}
    kept = {video: file for video, file in kept.items() if folder.prefix + video not in claimed}

    settled = set(kept.values())
    uses = Counter(spelling for file in files for spelling in (_stem(file), custom.video_key(file)))
    for file in files:
        if file not in settled:
            stem = _stem(file)
            is_free = uses[stem] == 1 and stem not in kept and folder.prefix + stem not in reserved
            kept[stem if is_free else _free_name(custom.video_key(file), kept)] = file
    return kept


def _free_name(path: str, taken_ids: Collection[str]) -> str:
    """`a.jpg` may already be the id of `a.jpg.png`."""
    while path in taken_ids:
        path += PurePosixPath(path).suffix
    return path


def _stem(file: str) -> str:
    path = custom.video_key(file)
    return path.removesuffix(PurePosixPath(path).suffix)


def is_named_as_one(file: str) -> bool:
    """Whether its extension is that of a recording or a photo."""
    suffix = PurePosixPath(file).suffix.lower()
    return suffix in PHOTO_SUFFIXES or suffix in RECORDING_SUFFIXES
