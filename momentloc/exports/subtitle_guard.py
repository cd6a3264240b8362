"""Stops an .srt export from replacing the subtitle file that a video's transcript was read from."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError, require
from momentloc.store.formats import MANIFEST
from momentloc.store.reader import Store

FROM_SUBTITLES = "subtitles "  # A transcript that was read from a file is marked with this and the file's stamp.


def check(path: Path) -> None:
    """Refuse the source of any transcript, unless it is an export of ours that has not been edited since."""
    if not os.path.isfile(path) or _is_unedited_export(path):
        return
    for store in _known_stores():
        for video, source in _transcript_sources(store):
            require(
                not path.samefile(source),
                f"{path} is an input: the transcript of {video} comes from it, and it would be lost. "
                "Name another file to write.",
            )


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


def _known_stores() -> Iterator[Store]:
    """Yield the stores that this process has opened and those under ./work, since a moment does not name its store."""
    under_work = {folder.absolute() for folder in files.folders_with(MANIFEST)}
    for folder in sorted(Store.opened_paths | under_work):
        try:
            store = Store(folder)
        except MomentlocError:  # The store is gone or damaged, and that must not stop the export.
            continue
        yield store


def _transcript_sources(store: Store) -> Iterator[tuple[str, Path]]:
    """Yield each video whose transcript came from a file beside it, with that file.

    The store records only the file's stamp. If no file has that stamp, the source has been edited since it was read,
    and every file that is named after the video is yielded.
    """
    inventory = store.inventory()
    files_in = cache(_files_in)
    for name in inventory.names.values():
        rows = store.speech.get(name.content or "")
        if not name.present or not rows or not rows.mark.startswith(FROM_SUBTITLES):
            continue
        video = inventory.path_of(name)
        prefix = f"{video.stem}.".casefold()
        beside = [file for file in files_in(video.parent) if file.name.casefold().startswith(prefix)]
        unchanged = [file for file in beside if rows.mark == FROM_SUBTITLES + files.stamp(file)]
        for source in unchanged or beside:
            yield name.id, source


def _files_in(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if path.is_file()]
    except OSError:  # Its disk may be unplugged.
        return []
