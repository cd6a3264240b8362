"""What a player needs of a stored video: the file or converted pieces of it, and stills."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from PIL import Image

from momentloc import files
from momentloc.errors import MomentlocError, explained, require
from momentloc.media import transcoder
from momentloc.media.container import Header, frame_rate, open_video, sound_track
from momentloc.media.frames import Sampler

VERSION = 3  # raise it when converted copies come to differ
PIECE_SECONDS = 4
STILL_SIDE = 384
CACHE_GB = 2


class Media:
    """Get one from `Library.media`. What it converts is kept in the cache, and the least recently used goes first."""

    piece_seconds = PIECE_SECONDS

    def __init__(self, file: Path, duration_seconds: float) -> None:
        self.file, self.duration_seconds = file, duration_seconds
        with open_video(file) as (container, stream):
            self.fps, self.has_sound = float(frame_rate(stream)), sound_track(container) is not None
            # A clock that jumps would give the file another length than the one that was measured.
            self._steady = abs((Header.of(container).declared_seconds or 0) - duration_seconds) < 1

    @property
    def plays_in_browsers(self) -> bool:
        return transcoder.plays_in_browsers(self.file)

    @explained()
    def whole(self) -> Path:
        """A file that browsers play."""
        if self.plays_in_browsers:
            return self.file
        return self._cached("whole", ".mp4", lambda path: transcoder.transcode(self.file, path))

    @explained()
    def piece(self, number: int) -> Path:
        """Fragmented MP4 of the `piece_seconds` that start at `number * piece_seconds`."""
        start = number * PIECE_SECONDS
        require(0 <= start < self.duration_seconds, f"{self.file.name} has no piece {number}.")
        span = start, start + PIECE_SECONDS
        return self._cached(
            number, ".mp4", lambda path: transcoder.transcode(self.file, path, *span, transcoder.PIECE, self._steady)
        )

    @explained()
    def still(self, seconds: float) -> Path:
        """A small JPEG of the frame on show."""
        require(0 <= seconds < self.duration_seconds, f"{self.file.name} has no frame at {seconds:g} s.")

        def write(path: Path) -> None:
            shown = next(transcoder.shown_from(self.file, seconds, self._steady), None)
            require(shown, f"{self.file} ends before {seconds:.1f} s. Run `index` again.")
            assert shown
            with files.atomic(path) as scratch:
                Image.fromarray(Sampler([], Fraction(1), longest_side=STILL_SIDE).render(shown)).save(scratch, "JPEG")

        return self._cached(seconds, ".jpg", write)

    def _cached(self, what: object, suffix: str, write: Callable[[Path], None]) -> Path:
        key = files.fingerprint([VERSION, str(self.file), files.stamp(self.file), what])
        path = cache_folder() / f"{key}{suffix}"
        try:
            os.utime(path)
        except FileNotFoundError:
            write(path)
            make_room(path)
        return path


def cache_folder() -> Path:
    return (files.cache_folder() / "playable").absolute()


def make_room(newest: Path) -> None:
    """Hold the folder of `newest` to the cache's size limit."""
    text = os.environ.get("MOMENTLOC_CACHE_GB", str(CACHE_GB))
    try:
        room = 1e9 * float(text)
    except ValueError:
        room = math.nan
    if not room >= 0:
        raise MomentlocError(f"MOMENTLOC_CACHE_GB must be a number of gigabytes, not '{text}'.")
    found = []
    for entry in os.scandir(newest.parent):
        with suppress(FileNotFoundError):
            found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
    for _, size, name in sorted(found, reverse=True):
        room -= size
        if room < 0 and name != newest.name and not name.startswith(files.PARTIAL_PREFIX):
            newest.with_name(name).unlink(missing_ok=True)
