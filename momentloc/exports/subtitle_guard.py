"""Stops an .srt export from replacing a video's own subtitle file, which its transcript may come from."""

import os
from contextlib import suppress
from pathlib import Path

from momentloc import files, kinds
from momentloc.datasets.base import VIDEO_SUFFIXES, without_video_suffix
from momentloc.errors import MomentlocError, require
from momentloc.media import subtitle_names


def check(path: Path) -> None:
    """Refuse the subtitles of a video, unless they are an export of ours that has not been edited since."""
    if os.path.isfile(path) and not _is_unedited_export(path):
        real_path = Path(os.path.realpath(path))
        suffixes = {*VIDEO_SUFFIXES, *kinds.RECORDING_SUFFIXES}
        video = _video_beside(real_path) or subtitle_names.video_of(real_path, suffixes)
        require(
            not video,
            f"{path} is an input: it holds the subtitles of {video}, and would be lost. Name another file to write.",
        )


def _video_beside(subtitles: Path) -> str | None:
    """The name of the video or recording that a file such as `talk.en.srt` belongs to."""
    for name in os.listdir(subtitles.parent):
        is_recording = Path(name).suffix.lower() in kinds.RECORDING_SUFFIXES
        stem = Path(name).stem if is_recording else without_video_suffix(name)
        if stem != name and subtitles.name.casefold().startswith(f"{stem}.".casefold()):
            return name
    return None


def remember_export(path: Path) -> None:
    """Note the checksum of a file that we have just written, because SRT has no place for a mark of our own."""
    if os.path.isfile(path):
        with suppress(MomentlocError, OSError):  # A cache that cannot be written costs only a refusal.
            files.write_json(_note(path), files.sha256(path))


def _is_unedited_export(path: Path) -> bool:
    try:
        return files.read_json(_note(path)) == files.sha256(path)
    except MomentlocError:
        return False


def _note(path: Path) -> Path:
    return files.cache_folder() / "exported-subtitles" / files.fingerprint(os.path.realpath(path))
