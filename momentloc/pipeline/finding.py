"""Find the videos in a folder."""

import logging
import mimetypes
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from momentloc.datasets.base import VIDEO_SUFFIXES
from momentloc.errors import require
from momentloc.extractors.video.container import holds_moving_pictures
from momentloc.progress import abridged, counted

log = logging.getLogger(__name__)
# Cameras' small copies of their videos, stills that FFmpeg opens as video, and data that Python's table lacks.
NOT_VIDEOS = frozenset(".lrv .lrf .thm .avif .heic .heif .m3u8 .jsonl .npy .npz .h5 .hdf5 .srt .ass .xmp".split())


def find_videos(folder: Path) -> list[str]:
    """Relative paths of the videos under `folder`, through links, without hidden files."""
    require(folder.is_dir(), f"No such folder: {folder}. Name the folder that holds the videos; no store was changed.")
    videos: list[str] = []
    others: Counter[str] = Counter()
    for name in _walk(folder):
        suffix = os.path.splitext(name)[1].lower()
        if _is_video(folder / name, suffix):
            videos.append(name)
        else:
            others[suffix or "without extension"] += 1
    if others:
        kinds = abridged([f"{count:,} {suffix}" for suffix, count in others.most_common()])
        log.info("Not taken for videos: %s (%s)", counted(others.total(), "file"), kinds)
    require(
        videos, f"{folder} holds no video files (.mp4, .mkv, .avi, ...). Is its disk plugged in? No store was changed."
    )
    return sorted(videos)


def _walk(folder: Path) -> Iterator[str]:
    visited = set()
    for parent, folders, entries in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(f for f in folders if f[0] != "." and os.path.realpath(Path(parent, f)) not in visited)
        relative = PurePosixPath(Path(parent).relative_to(folder))
        yield from (str(relative / name) for name in entries if name[0] != ".")


def _is_video(path: Path, suffix: str) -> bool:
    """By its name where that tells, since opening every picture of a large folder would take minutes."""
    if suffix in VIDEO_SUFFIXES or suffix == ".":  # some of DiDeMo's names end in a bare dot
        return True
    kind = mimetypes.types_map.get(suffix, "")
    if suffix in NOT_VIDEOS or (kind.startswith(("image/", "text/", "audio/")) and suffix != ".ogg"):
        return False
    return path.is_file() and holds_moving_pictures(path)
