"""Opens a video file, chooses its streams, seeks in it, and refuses one that is too large or too long."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from momentloc import addresses, files
from momentloc.errors import MomentlocError, first_line
from momentloc.media import dates

MAX_PIXELS = 8192 * 8192  # in one frame
MAX_SECONDS = 24 * 3600  # of one video
FALLBACK_FPS = 25  # for a stream that states no frame rate
# Containers that count milliseconds round a frame's time by up to half of one.
ROUNDING_SECONDS = Fraction(1, 2000)
# A seek aims this much early: sound may be stored ahead of its picture, and an open group drops its first frames.
SEEK_MARGIN_SECONDS = 3
# A broadcast stream has no index, so a seek tries each of these distances further back until it finds a key frame.
BROADCAST_SEEKS_SECONDS = (2, 12, 60)
# Metadata is often not UTF-8. PyAV 18 raises on that unless told otherwise; 19 never does, and has no such option.
PYAV_MAJOR = int(av.__version__.partition(".")[0])
LENIENT_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if PYAV_MAJOR < 19 else {}


class VideoError(MomentlocError):
    """A video file cannot be used, and trying again will not help."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot use {path}: {reason}. Replace or re-encode it.")
        self.reason = reason


@dataclass(frozen=True)
class Header:
    """The length and the time of recording that a file declares."""

    declared_seconds: float | None = None
    recorded: float | None = None  # seconds since 1970, negative before it

    @classmethod
    def of(cls, container: InputContainer) -> "Header":
        declared_seconds = duration_seconds(container)
        return cls(declared_seconds if declared_seconds > 0 else None, dates.recorded(container))

    @classmethod
    def read(cls, path: Path) -> "Header":
        """That of a file, with or without a picture. Nothing is decoded. Raises VideoError if it is unusable."""
        with open_media(path) as container:
            return cls.of(container)


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """The open file, with or without a picture. Raises VideoError if it is unreadable or too long."""
    try:
        # A playlist saved under a video's name must not reach the network.
        source = path.open("rb") if addresses.is_remote(path) else str(path.absolute())
        container = av.open(source, "r", options={"protocol_whitelist": "file"}, **LENIENT_METADATA)
    except (av.FFmpegError, OSError) as error:
        is_empty = files.is_file(path) and not path.stat().st_size
        reason = "the file is empty" if is_empty else f"not a readable video ({first_line(error)})"
        raise VideoError(path, reason) from error
    with container:
        stream = picture_track(container)
        if stream is not None and stream.codec_context is not None:
            check_size(path, stream.codec_context.width, stream.codec_context.height)
        if not is_broadcast(container):
            check_length(path, duration_seconds(container))
        yield container


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The open file, and the video stream that a player would choose. Raises VideoError if it is unusable."""
    with open_media(path) as container:
        stream = picture_track(container)
        if stream is None:
            raise VideoError(path, "it has no video stream")
        if stream.codec_context is None:
            raise VideoError(path, "there is no decoder for its codec")
        yield container, stream


def picture_track(container: InputContainer) -> VideoStream | None:
    """The video stream that a player would choose. Cover art is not one."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    return max(streams, key=is_default, default=None)


def duration_seconds(container: InputContainer) -> float:
    """The length that FFmpeg reports for the file, or 0 if it reports none."""
    return (container.duration or 0) / av.time_base


def packet_stamp(packet: av.Packet) -> int | None:
    """The time at which a packet is shown or, failing that, decoded, in ticks of its time base."""
    return packet.dts if packet.pts is None else packet.pts


def frame_rate(stream: VideoStream) -> Fraction:
    # A raw stream has no start time, and its average rate is only FFmpeg's default.
    is_raw = stream.start_time is None
    preferred = stream.guessed_rate if is_raw else stream.average_rate
    rate = preferred or stream.guessed_rate or FALLBACK_FPS
    return Fraction(rate).limit_denominator(1001)


def sound_track(container: InputContainer) -> av.AudioStream | None:
    """The sound track that a player would choose."""
    decodable = [track for track in container.streams.audio if track.codec_context]
    return max(decodable, key=is_default, default=None)


def is_default(stream: av.stream.Stream) -> bool:
    """Whether the file marks this stream as the one to play."""
    return bool(stream.disposition & Disposition.default)


def is_broadcast(container: InputContainer) -> bool:
    """Whether this is MPEG-TS or a similar format, which declares no length and whose clock may jump."""
    flags = av.format.Flags(container.format.flags)
    return bool(flags & av.format.Flags.ts_discont)


def holds_moving_pictures(path: Path) -> bool:
    """Whether a file's content is a video. That it opens is not enough: FFmpeg also opens stills and text."""
    with suppress(VideoError), open_video(path) as (container, stream):
        name = container.format.name
        is_still_or_text = name in ("tty", "image2", "bin", "gif") or name.endswith("_pipe")
        return not is_still_or_text and stream.codec_context.width > 0
    return False


def seek_before(
    path: Path, container: InputContainer, stream: VideoStream, stamp_seconds: Fraction, steady: bool = False
) -> bool:
    """Seek to shortly before a time on the file's own clock, so that a key frame comes before that time.

    Returns False, without moving, if a seek in this file cannot be trusted. `steady` says that the caller knows that
    the file's clock never jumps.
    """
    has_unreliable_stamps = is_broadcast(container) or container.format.name == "avi"
    if has_unreliable_stamps and not steady:
        return False
    if not stream.time_base:
        return False
    target_stamp = int((stamp_seconds - SEEK_MARGIN_SECONDS) / stream.time_base)
    distances_seconds = BROADCAST_SEEKS_SECONDS if is_broadcast(container) else (0,)
    for earlier_seconds in distances_seconds:
        seek_stamp = target_stamp - int(earlier_seconds / stream.time_base)
        if _finds_key_frame(path, seek_stamp, target_stamp):
            container.seek(seek_stamp, stream=stream)
            return True
    return False


def _finds_key_frame(path: Path, seek_stamp: int, target_stamp: int) -> bool:
    """Whether a seek to `seek_stamp` gives a key frame no later than `target_stamp`.

    It opens the file a second time, because a failed seek cannot always be undone.
    """
    with open_video(path) as (trial, stream), suppress(av.FFmpegError):
        trial.seek(seek_stamp, stream=stream)
        for packet in trial.demux(stream):
            stamp = packet_stamp(packet)
            if stamp is not None and stamp <= target_stamp and packet.is_keyframe:
                return True
            # Only a broadcast stream is worth reading on, since a seek in it can land between key frames.
            if not is_broadcast(trial) or (stamp or 0) > target_stamp:
                break
    return False


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(path, f"its frames are {width} x {height}; the limit is 8192 x 8192")


def check_length(path: Path, seconds: float | Fraction) -> None:
    if seconds > MAX_SECONDS:
        raise VideoError(path, f"it lasts {float(seconds) / 3600:.0f} hours; the limit is {MAX_SECONDS // 3600}")
