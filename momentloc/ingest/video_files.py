"""Find the videos, recordings and photos in a folder."""

import logging
import mimetypes
import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from momentloc.addresses import is_remote
from momentloc.datasets.base import VIDEO_SUFFIXES
from momentloc.errors import require
from momentloc.ingest import file_walks, other_kinds
from momentloc.ingest.exclusions import Exclusions
from momentloc.kinds import PHOTO, PHOTO_SECONDS, PHOTO_SUFFIXES, RECORDING, RECORDING_SUFFIXES
from momentloc.media import clip_names, photos
from momentloc.media.container import Header, VideoError, holds_moving_pictures, open_media
from momentloc.progress import abridged, counted
from momentloc.store.records import Failure, Folder

log = logging.getLogger(__name__)
CLIP_SLACK_SECONDS = 2  # a clip holds whole frames, however slow they are
# Cameras' small copies of their videos, stills that FFmpeg opens as video, and data that Python's table lacks.
NOT_VIDEOS = frozenset(".lrv .lrf .thm .avif .m3u8 .jsonl .npy .npz .h5 .hdf5 .srt .ass .xmp".split())


@dataclass
class FoundFiles:
    """Paths are relative to the folder."""

    videos: list[str] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)  # recordings and photos, each with its kind
    unreadable: dict[str, str] = field(default_factory=dict)  # subfolders, with the reason
    stamps: dict[str, str] = field(default_factory=dict)  # of remote files, whose listing has them

    def failures(self, folder: Folder) -> list[Failure]:
        return [
            Failure(f"{PurePosixPath(folder.prefix, subfolder)}/", folder.id, f"cannot read the folder: {reason}")
            for subfolder, reason in self.unreadable.items()
        ]


def require_folder(folder: Path, may_be_empty: bool = False) -> None:
    if is_remote(folder):  # In a bucket, an empty folder and an absent one are the same.
        require(
            may_be_empty or folder.is_dir(), f"There is nothing in {folder}. Check the address; no store was changed."
        )
        return
    require(folder.is_dir(), f"No such folder: {folder}. Name the folder that holds the videos; no store was changed.")
    os.scandir(folder).close()  # raises if it cannot be read


def require_videos(folder: Path, videos: Collection[object], exclusions: Exclusions, left_out: Collection[str]) -> None:
    """`left_out` has the kind of each recording and photo that was not taken."""
    if left_out:
        require(videos, f"{folder} holds no videos, but {other_kinds.advice(left_out)}. No store was changed.")
    if exclusions.used:
        require(
            videos,
            f"Every video in {folder} is excluded. Check --exclude, or give --clear-excludes; no store was changed.",
        )
    require(
        videos,
        f"{folder} holds no video files (.mp4, .mkv, .avi, ...). Is its disk plugged in? No store was changed.\n"
        "To begin a library before its first video has come, use `index --watch`.",
    )


def find(folder: Path, exclusions: Exclusions, other_folders: Collection[Path] = ()) -> FoundFiles:
    """The videos under `folder`, through links. What lies in `other_folders` is left to them."""
    walk = file_walks.walk(folder, exclusions, other_folders)
    found = FoundFiles(unreadable=walk.unreadable, stamps=walk.stamps)
    others: Counter[str] = Counter()
    for file in sorted(walk.files):
        suffix = os.path.splitext(file)[1].lower()
        if _is_video(folder / file, suffix):
            found.videos.append(file)
        elif suffix in PHOTO_SUFFIXES:
            found.others[file] = PHOTO
        elif suffix in RECORDING_SUFFIXES:
            found.others[file] = RECORDING
        else:
            others[suffix or "without extension"] += 1
    if others:
        kinds = abridged([f"{count:,} {suffix}" for suffix, count in others.most_common()])
        log.info("Not taken for videos: %s (%s)", counted(others.total(), "file"), kinds)
    if walk.left_out:
        log.info("Left out as litter or by --exclude: %s", abridged(walk.left_out))
    return found


def without_own_clips(folder: Path, videos: list[str], known_files: Collection[str]) -> list[str]:
    """Leave out what `--cut` saved from any of these videos or of `known_files`: each would repeat a hit."""
    sources = {clip_names.shortened(PurePosixPath(file).stem) for file in [*videos, *known_files]}
    clips = {file for file in videos if _is_clip_of(folder / file, sources)}
    if clips:
        log.info("Left out as cut from other videos here: %s", abridged(sorted(clips), 2))
    return [file for file in videos if file not in clips]


def _is_clip_of(path: Path, sources: Collection[str]) -> bool:
    """A recording may be called `meeting_10.30-11.00.mp4` too, but it then lasts far longer than those seconds."""
    name = clip_names.parse(path.name)
    if name and not name.sources.isdisjoint(sources):
        if photos.is_photo(path):
            return name.seconds == PHOTO_SECONDS
        with suppress(VideoError), open_media(path) as container:
            return (Header.of(container).declared_seconds or 0) < name.seconds + CLIP_SLACK_SECONDS
    return False


def _is_video(path: Path, suffix: str) -> bool:
    """By its name where that tells, since opening every picture of a large folder would take minutes."""
    if suffix in VIDEO_SUFFIXES or suffix == ".":  # some of DiDeMo's names end in a bare dot
        return True
    if suffix in PHOTO_SUFFIXES:
        return False
    kind = mimetypes.types_map.get(suffix, "")
    if suffix in NOT_VIDEOS or (kind.startswith(("image/", "text/", "audio/")) and suffix != ".ogg"):
        return False
    # A remote file is judged by its name alone, or every listing would read it again.
    return not is_remote(path) and os.path.isfile(path) and holds_moving_pictures(path)
