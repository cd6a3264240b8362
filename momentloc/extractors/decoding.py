"""One streaming pass over a video file: its frames in order, each with the time it is on show."""

import heapq
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.errors import MomentlocError, first_line

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 24 * 3600
MAX_REORDER_FRAMES = 16
MAX_BROADCAST_GAP_SECONDS = 10
# Containers that count milliseconds round a frame's time by up to half of one.
ROUNDING_SECONDS = Fraction(1, 2000)


class VideoError(MomentlocError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot use {path}: {reason}. Replace or re-encode it.")
        self.reason = reason


@dataclass(frozen=True)
class Geometry:
    """How to get from stored pixels to the picture that a player shows."""

    width: int  # as shown
    height: int
    transpose: bool = False
    flip_columns: bool = False
    flip_rows: bool = False


@dataclass(frozen=True)
class Shown:
    frame: av.VideoFrame
    geometry: Geometry
    start_seconds: Fraction  # the first frame starts at 0
    end_seconds: Fraction


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        # A playlist saved under a video's name must not reach the network.
        container = av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        empty = path.is_file() and not path.stat().st_size
        raise VideoError(
            path, "the file is empty" if empty else f"not a readable video ({first_line(error)})"
        ) from error
    with container:
        streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams:
            raise VideoError(path, "it has no video stream")
        stream = max(streams, key=lambda s: bool(s.disposition & av.stream.Disposition.default))
        if stream.codec_context is None:
            raise VideoError(path, "there is no decoder for its codec")
        _check_size(path, stream.codec_context.width, stream.codec_context.height)
        if not is_broadcast(container):
            _check_length(path, (container.duration or 0) / av.time_base)
        yield container, stream


def decode(path: Path, threads: int = 0) -> Iterator[Shown]:
    """Raises VideoError at the first damage, or at the end if the file is shorter than it declares."""
    with open_video(path) as (container, stream):
        stream.codec_context.thread_count, stream.codec_context.thread_type = threads, "AUTO"
        usual = 1 / Fraction(stream.guessed_rate or stream.average_rate or 25)
        tick = Fraction(stream.time_base or usual)
        stamped = ((frame, frame.pts) for frame in _frames(path, container, stream))
        held: av.VideoFrame | None = None
        start = origin = Fraction(0)
        for frame, stamp in _in_order(stamped) if container.format.name == "avi" else stamped:
            _check_size(path, frame.width, frame.height)
            if held is None:
                geometry, origin = _geometry(frame, stream), (stamp or 0) * tick
            else:
                expected = start + (held.duration * tick or usual)
                time = expected if stamp is None else stamp * tick - origin
                if is_broadcast(container) and not -1 < time - start < MAX_BROADCAST_GAP_SECONDS:
                    origin, time = origin + time - expected, expected  # joined recordings restart their clock
                _check_length(path, time)
                yield Shown(held, geometry, start, max(time, start))
                start = max(time, start)
            held = frame
        if held is None:
            raise VideoError(path, "it has no frames")
        yield Shown(held, geometry, start, start + (held.duration * tick or usual))


def _frames(path: Path, container: InputContainer, stream: VideoStream) -> Iterator[av.VideoFrame]:
    reached_seconds, started = 0.0, False
    try:
        for packet in container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                reached_seconds = max(reached_seconds, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                if started or not is_broadcast(container):  # a recording may begin between key frames
                    raise
                continue
            for frame in frames:
                if frame.is_corrupt:
                    raise VideoError(path, f"damaged near {reached_seconds:.1f} s")
                started = True
                yield frame
    except av.FFmpegError as error:
        raise VideoError(path, f"damaged near {reached_seconds:.1f} s ({first_line(error)})") from error
    # Truncation raises nothing. All streams count, because audio may rightly outlast the picture.
    declared = (container.duration or 0) / av.time_base
    if container.format.name == "avi" and stream.time_base:  # FFmpeg shortens the duration of a cut AVI
        header = float(stream.frames * stream.time_base)
        declared = header if header < MAX_SECONDS else 0
    last_frame = 2 / float(stream.average_rate or 25)
    if not is_broadcast(container) and reached_seconds < declared - max(0.5, 0.01 * declared, last_frame):
        raise VideoError(path, f"truncated: it ends at {reached_seconds:.1f} s of {declared:.1f} s")


def _in_order(
    frames: Iterator[tuple[av.VideoFrame, int | None]],
) -> Iterator[tuple[av.VideoFrame, int | None]]:
    """AVI stores no presentation times: frames come out in order, with their stamps shuffled."""
    waiting: deque[tuple[av.VideoFrame, bool]] = deque()
    stamps: list[int] = []

    def oldest() -> tuple[av.VideoFrame, int | None]:
        frame, stamped = waiting.popleft()
        return frame, heapq.heappop(stamps) if stamped else None

    for frame, stamp in frames:
        waiting.append((frame, stamp is not None))
        if stamp is not None:
            heapq.heappush(stamps, stamp)
        if len(waiting) > MAX_REORDER_FRAMES:
            yield oldest()
    while waiting:
        yield oldest()


def _geometry(frame: av.VideoFrame, stream: VideoStream) -> Geometry:
    width, height = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1), frame.height
    matrix = frame.side_data.get("DISPLAYMATRIX")
    # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    if abs(b) > abs(a):
        return Geometry(height, width, True, c < 0, b < 0)
    return Geometry(width, height, False, a < 0, d < 0)


def is_broadcast(container: InputContainer) -> bool:
    """MPEG-TS and its kin: no declared length, and clocks that may jump."""
    return bool(av.format.Flags(container.format.flags) & av.format.Flags.ts_discont)


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(path, f"its frames are {width} x {height}; the limit is 8192 x 8192")


def _check_length(path: Path, seconds: float | Fraction) -> None:
    if seconds > MAX_SECONDS:
        raise VideoError(path, f"it lasts {float(seconds) / 3600:.0f} hours; the limit is {MAX_SECONDS // 3600}")
