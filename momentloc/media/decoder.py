"""One streaming pass over a video file: its frames in order, each with the time it is on show."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream

from momentloc.media import colour, sparse
from momentloc.media.container import (
    SEEK_MARGIN_SECONDS,
    Header,
    VideoError,
    check_length,
    check_size,
    is_broadcast,
    open_video,
    seek_before,
)
from momentloc.media.packets import Decoded, FrameReader

MAX_REORDER_FRAMES = 16
SPARSE_THREADS = 2
MAX_BROADCAST_GAP_SECONDS = 10

OnLoss = Callable[[tuple[float, float]], object]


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
    origin_seconds: Fraction = Fraction(0)  # the file's own stamp for time 0; joined recordings have several
    header: Header = field(default_factory=Header)


def decode(
    path: Path,
    threads: int = 0,
    on_loss: OnLoss | None = None,
    from_seconds: float = 0,
    step_seconds: Fraction = Fraction(0),
    steady: bool = False,
) -> Iterator[Shown]:
    """Raises VideoError at the first damage, or at the end if the file is shorter than it declares.

    With `on_loss`, it is told of each damaged span instead, and the nearest good frame stays on show through it.
    Frames before `from_seconds` may be left out. With `step_seconds`, so may those that no step shows.
    """
    with open_video(path) as (container, stream):
        # Frame threads report damage some packets late, when good and bad frames can no longer be told apart.
        stream.codec_context.thread_count, stream.codec_context.thread_type = threads, "SLICE" if on_loss else "AUTO"
        timing = _Timing(stream, is_broadcast(container), on_loss or (lambda _: None))
        if from_seconds > 2 * SEEK_MARGIN_SECONDS:
            origin = next(decode(path, 1, on_loss)).origin_seconds
            if seek_before(path, container, stream, origin + Fraction(from_seconds), steady):
                timing.origin = origin
        reader = FrameReader(path, container, stream, salvage=on_loss is not None)
        if sparse.suits(container, stream, step_seconds):
            stream.codec_context.thread_count, stream.codec_context.thread_type = SPARSE_THREADS, "AUTO"
            reader = sparse.SparseReader(path, container, stream, step_seconds)
        header = Header.of(container)
        held: Shown | None = None
        for decoded in _in_order(reader) if container.format.name == "avi" else reader:
            frame = decoded.frame
            check_size(path, frame.width, frame.height)
            if not colour.can_render(frame):
                raise VideoError(path, f"its colour matrix (number {frame.colorspace} of H.273) is not supported")
            start = timing.start_of(decoded, held)
            check_length(path, start)
            if held:
                yield replace(held, end_seconds=start)
            geometry = held.geometry if held else _geometry(frame, stream)
            held = Shown(frame, geometry, start, start + timing.length_of(frame), timing.origin or Fraction(0), header)
        if held is None:
            raise VideoError(path, "it has no frames")
        if on_loss and (tail_seconds := reader.missed * timing.usual + reader.missing_seconds):
            on_loss((float(held.end_seconds), float(held.end_seconds + tail_seconds)))
        if reader.end_stamp:
            held = replace(
                held, end_seconds=max(held.end_seconds, reader.end_stamp * timing.tick - held.origin_seconds)
            )
        yield held


class _Timing:
    """From a file's stamps to seconds since its first frame."""

    def __init__(self, stream: VideoStream, clock_may_jump: bool, on_loss: OnLoss) -> None:
        self.usual = 1 / Fraction(stream.guessed_rate or stream.average_rate or 25)
        self.tick = Fraction(stream.time_base or self.usual)
        self.first_stamp, self.clock_may_jump, self.on_loss = stream.start_time, clock_may_jump, on_loss
        self.origin: Fraction | None = None

    def length_of(self, frame: av.VideoFrame) -> Fraction:
        return frame.duration * self.tick or self.usual

    def start_of(self, decoded: Decoded, before: Shown | None) -> Fraction:
        last_start, last_end = (before.start_seconds, before.end_seconds) if before else (Fraction(0), Fraction(0))
        expected = last_end + decoded.missed * self.length_of(decoded.frame)
        start = expected if decoded.stamp is None else self._stamped(decoded, expected)
        if (
            before
            and self.clock_may_jump
            and not -1 < start - last_start < MAX_BROADCAST_GAP_SECONDS + expected - last_end
        ):
            self.origin, start = (self.origin or 0) + start - expected, expected  # a join restarts the clock
        if decoded.missed and start > last_end:
            self.on_loss((float(last_end), float(start)))
        return max(start, last_start)

    def _stamped(self, decoded: Decoded, expected: Fraction) -> Fraction:
        stamp_seconds = (decoded.stamp or 0) * self.tick
        if self.origin is None:
            opening_lost = decoded.missed and self.first_stamp is not None
            self.origin = (self.first_stamp or 0) * self.tick if opening_lost else stamp_seconds - expected
        return stamp_seconds - self.origin


def _in_order(frames: Iterable[Decoded]) -> Iterator[Decoded]:
    """AVI stores no presentation times: frames come out in order, with their stamps shuffled."""
    waiting: deque[Decoded] = deque()
    stamps: list[int] = []

    def oldest() -> Decoded:
        decoded = waiting.popleft()
        return decoded if decoded.stamp is None else replace(decoded, stamp=heapq.heappop(stamps))

    for decoded in frames:
        waiting.append(decoded)
        if decoded.stamp is not None:
            heapq.heappush(stamps, decoded.stamp)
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
