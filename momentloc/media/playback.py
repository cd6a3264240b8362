"""What a browser's player needs of a stored file: the file itself or converted pieces of it, and stills."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from momentloc import files
from momentloc.errors import MomentlocError, explained, require
from momentloc.kinds import PHOTO, RECORDING, VIDEO
from momentloc.media import frame_times, photos, recordings, transcoder
from momentloc.media.container import Header, frame_rate, open_video, sound_track
from momentloc.media.frames import Sampler
from momentloc.moments import resized

VERSION = 5  # It is part of each cache key, so raise it when a change makes converted copies differ.
PIECE_SECONDS = 4  # the length of one piece
EDGES_MARGIN_SECONDS = 0.01  # A piece's list of frames reaches this far into its neighbours.
STILL_SIDE = 384  # a still's longest side, in pixels
PHOTO_SIDE = 2048  # the longest side of a photo in the player
RECORDING_FPS = 25  # A recording has no frames, and is trimmed in this many steps a second.
WAVE_SECONDS = 4  # how much of a recording its still shows
CACHE_GB = 2  # the cache's size limit, unless MOMENTLOC_CACHE_GB gives another


class Media:
    """A video, a recording or a photo in forms that a browser can show. Get one from `Library.media`.

    What it converts is kept in the cache. When that is full, the least recently used files are deleted first.

    Args:
        file: The video file.
        duration_seconds: The video's length, as it was measured when the video was indexed.

    Attributes:
        kind: "video", "recording" or "photo".
    """

    piece_seconds = PIECE_SECONDS

    def __init__(self, file: Path, duration_seconds: float) -> None:
        self.file = file
        self.duration_seconds = duration_seconds
        self.kind = recordings.kind_of(file)
        if self.kind != VIDEO:
            self.fps = RECORDING_FPS if self.kind == RECORDING else 1 / duration_seconds
            self.has_sound = self.kind == RECORDING
            return
        with open_video(file) as (container, stream):
            self.fps = float(frame_rate(stream))
            self.has_sound = sound_track(container) is not None
            declared_seconds = Header.of(container).declared_seconds or 0
        # If the file's clock jumped, it would declare another length than the one that was measured.
        self._steady = abs(declared_seconds - duration_seconds) < 1

    @property
    def plays_in_browsers(self) -> bool:
        """Whether browsers can play the file as it is."""
        if self.kind == RECORDING:
            return recordings.plays_in_browsers(self.file)
        return self.kind == VIDEO and transcoder.plays_in_browsers(self.file)

    @explained()
    def whole(self) -> Path:
        """The whole video as a file that browsers play: the original, or else a converted copy.

        A photo gives an upright JPEG that fits a screen.
        """
        if self.plays_in_browsers:
            return self.file
        if self.kind == PHOTO:
            return self._cached("whole", ".jpg", partial(photos.save, self.file, longest_side=PHOTO_SIDE))
        if self.kind == RECORDING:
            return self._cached("whole", ".m4a", partial(recordings.cut, self.file))
        return self._cached("whole", ".mp4", partial(transcoder.transcode, self.file))

    @explained()
    def piece(self, number: int) -> Path:
        """A fragmented MP4 file that holds `piece_seconds` of the video.

        Args:
            number: Which piece, counted from 0. It starts at `number * piece_seconds`.
        """
        start_seconds = number * PIECE_SECONDS
        end_seconds = start_seconds + PIECE_SECONDS
        has_piece = self.kind != PHOTO and 0 <= start_seconds < self.duration_seconds
        require(has_piece, f"{self.file.name} has no piece {number}.")

        def write(path: Path) -> None:
            if self.kind == RECORDING:
                recordings.write(
                    self.file, path, start_seconds, min(end_seconds, self.duration_seconds), transcoder.PIECE
                )
                return
            transcoder.transcode(
                self.file, path, start_seconds, end_seconds, style=transcoder.PIECE, steady=self._steady
            )

        return self._cached(number, ".mp4", write)

    @explained()
    def frame_edges(self, number: int) -> list[float]:
        """The second at which each frame of a piece starts, and then the second at which the last one ends.

        A frame that is held for several of the video's usual frames counts as that many. Nothing is converted.

        Args:
            number: Which piece, counted from 0.
        """
        require(0 <= number * PIECE_SECONDS < self.duration_seconds, f"{self.file.name} has no piece {number}.")
        start_seconds = max(number * PIECE_SECONDS - EDGES_MARGIN_SECONDS, 0)
        end_seconds = (number + 1) * PIECE_SECONDS + EDGES_MARGIN_SECONDS
        if self.kind != VIDEO:
            steps = range(math.floor(start_seconds * self.fps), math.ceil(end_seconds * self.fps) + 1)
            return sorted({min(step / self.fps, self.duration_seconds) for step in steps})
        edges = frame_times.edges(self.file, start_seconds, end_seconds, self.duration_seconds, self._steady)
        require(len(edges) > 1, f"{self.file} ends before {start_seconds:.1f} s. Run `index` again.")
        return edges

    @explained()
    def still(self, seconds: float) -> Path:
        """A small JPEG file of one frame. For a recording, it shows the loudness around that time.

        Args:
            seconds: The time at which that frame is on show.
        """
        require(0 <= seconds < self.duration_seconds, f"{self.file.name} has no frame at {seconds:g} s.")
        if self.kind == PHOTO:
            return self._cached("still", ".jpg", partial(photos.save, self.file, longest_side=STILL_SIDE))

        def write(path: Path) -> None:
            image = self._waveform_at(seconds) if self.kind == RECORDING else self._frame_at(seconds)
            with files.atomic(path) as scratch:
                image.save(scratch, "JPEG")

        return self._cached(seconds, ".jpg", write)

    def _frame_at(self, seconds: float) -> Image.Image:
        shown = next(frame_times.shown_from(self.file, seconds, self._steady), None)
        require(shown, f"{self.file} ends before {seconds:.1f} s. Run `index` again.")
        assert shown
        renderer = Sampler([], Fraction(1), longest_side=STILL_SIDE)
        return Image.fromarray(renderer.render(shown))

    def _waveform_at(self, seconds: float) -> Image.Image:
        return recordings.waveform(self.file, *resized(seconds, seconds, WAVE_SECONDS, self.duration_seconds))

    def _cached(self, part: str | float, suffix: str, write: Callable[[Path], None]) -> Path:
        """The cached file for a part of this video. `write` makes it if it is not there."""
        key = files.fingerprint([VERSION, str(self.file), files.stamp(self.file), part])
        path = cache_folder() / f"{key}{suffix}"
        try:
            os.utime(path)  # This marks it as recently used.
        except FileNotFoundError:
            write(path)
            make_room(path)
        return path


class _CachedFile(NamedTuple):
    last_used_ns: int
    size_bytes: int
    name: str


def cache_folder() -> Path:
    return (files.cache_folder() / "playable").absolute()


def make_room(newest: Path) -> None:
    """Delete the least recently used files beside `newest`, until their folder is within the cache's size limit."""
    room_bytes = _cache_limit_bytes()
    cached_files = []
    for entry in os.scandir(newest.parent):
        with suppress(FileNotFoundError):  # Another process may have just deleted it.
            status = entry.stat()
            cached_files.append(_CachedFile(status.st_mtime_ns, status.st_size, entry.name))
    for cached in sorted(cached_files, reverse=True):
        room_bytes -= cached.size_bytes
        is_in_use = cached.name == newest.name or cached.name.startswith(files.PARTIAL_PREFIX)
        if room_bytes < 0 and not is_in_use:
            newest.with_name(cached.name).unlink(missing_ok=True)


def _cache_limit_bytes() -> float:
    text = os.environ.get("MOMENTLOC_CACHE_GB", str(CACHE_GB))
    try:
        limit_bytes = 1e9 * float(text)
    except ValueError:
        limit_bytes = math.nan
    if math.isnan(limit_bytes) or limit_bytes < 0:
        raise MomentlocError(f"MOMENTLOC_CACHE_GB must be a number of gigabytes, not '{text}'.")
    return limit_bytes
