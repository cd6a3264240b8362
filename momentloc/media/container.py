"""Open a video file, choose its streams, and refuse what is past our limits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from os.path import getsize, isfile
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from momentloc.errors import MomentlocError, first_line

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 24 * 3600
# Containers that count milliseconds round a frame's time by up to half of one.
ROUNDING_SECONDS = Fraction(1, 2000)
SEEK_MARGIN_SECONDS = 3  # sound may be stored ahead of its picture, and an open group drops its first frames
BROADCAST_SEEKS_SECONDS = 2, 12, 60  # further back, until a key frame is found
# Metadata is often not UTF-8. PyAV 18 raises on that unless told otherwise; 19 never does, and has no such option.
PYAV_MAJOR = int(av.__version__.partition(".")[0])
LENIENT_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if PYAV_MAJOR < 19 else {}


class VideoError(MomentlocError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot use {path}: {reason}. Replace or re-encode it.")
        self.reason = reason


@dataclass(frozen=True)
class Header:
    """What a file says of itself."""

    declared_seconds: float | None = None
    recorded: float | None = None  # seconds since 1970

    @classmethod
    def of(cls, container: InputContainer) -> "Header":
        recorded = None
        with suppress(KeyError, ValueError, OverflowError):
            recorded = datetime.fromisoformat(container.metadata["creation_time"]).timestamp()
        declared = (container.duration or 0) / av.time_base
        # A camera whose clock was never set writes the first day of its calendar.
        return cls(declared if declared > 0 else None, recorded if recorded and recorded > 0 else None)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        # A playlist saved under a video's name must not reach the network.
        container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, **LENIENT_METADATA)
    except (av.FFmpegError, OSError) as error:
        empty = isfile(path) and not getsize(path)
        reason = "the file is empty" if empty else f"not a readable video ({first_line(error)})"
        raise VideoError(path, reason) from error
    with container:
        streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not streams:
            raise VideoError(path, "it has no video stream")
        stream = max(streams, key=_is_default)
        if stream.codec_context is None:
            raise VideoError(path, "there is no decoder for its codec")
        check_size(path, stream.codec_context.width, stream.codec_context.height)
        if not is_broadcast(container):
            check_length(path, (container.duration or 0) / av.time_base)
        yield container, stream


def frame_rate(stream: VideoStream) -> Fraction:
    unstamped = stream.start_time is None  # a raw stream's average rate is only FFmpeg's default
    rate = (stream.guessed_rate if unstamped else stream.average_rate) or stream.guessed_rate or 25
    return Fraction(rate).limit_denominator(1001)


def sound_track(container: InputContainer) -> av.AudioStream | None:
    """The track that a player would choose."""
    return max((s for s in container.streams.audio if s.codec_context), key=_is_default, default=None)


def _is_default(stream: av.stream.Stream) -> bool:
    return bool(stream.disposition & Disposition.default)


def is_broadcast(container: InputContainer) -> bool:
    """MPEG-TS and its kin: no declared length, and clocks that may jump."""
    return bool(av.format.Flags(container.format.flags) & av.format.Flags.ts_discont)


def holds_moving_pictures(path: Path) -> bool:
    """For a file whose name does not tell. FFmpeg also opens stills and text as video."""
    with suppress(VideoError), open_video(path) as (container, stream):
        name = container.format.name
        is_still_or_text = name in ("tty", "image2", "bin", "gif") or name.endswith("_pipe")
        return not is_still_or_text and stream.codec_context.width > 0
    return False


def seek_before(
    path: Path, container: InputContainer, stream: VideoStream, stamp_seconds: Fraction, steady: bool = False
) -> bool:
    """Move to shortly before a stamp, with a key frame between. False, and no move, if the file cannot be trusted to.

    `steady` vouches that the file's clock never jumps.
    """
    if (not steady and (is_broadcast(container) or container.format.name == "avi")) or not stream.time_base:
        return False
    target = int((stamp_seconds - SEEK_MARGIN_SECONDS) / stream.time_base)
    for earlier_seconds in BROADCAST_SEEKS_SECONDS if is_broadcast(container) else [0]:
        if _lands_before(path, position := target - int(earlier_seconds / stream.time_base), target):
            container.seek(position, stream=stream)
            return True
    return False


def _lands_before(path: Path, position: int, target: int) -> bool:
    """On a second handle, since a failed seek cannot always be undone."""
    with open_video(path) as (trial, stream), suppress(av.FFmpegError):
        trial.seek(position, stream=stream)
        for packet in trial.demux(stream):
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and stamp <= target and packet.is_keyframe:
                return True
            if not is_broadcast(trial) or (stamp or 0) > target:  # which has no index, and lands anywhere
                break
    return False


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(path, f"its frames are {width} x {height}; the limit is 8192 x 8192")


def check_length(path: Path, seconds: float | Fraction) -> None:
    if seconds > MAX_SECONDS:
        raise VideoError(path, f"it lasts {float(seconds) / 3600:.0f} hours; the limit is {MAX_SECONDS // 3600}")
