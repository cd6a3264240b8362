"""Decodes a video in one streaming pass: its frames in order, each with the span of time that it is on show."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.media import colour, sparse
from momentloc.media.container import (
    FALLBACK_FPS,
    SEEK_MARGIN_SECONDS,
    Header,
    VideoError,
    check_length,
    check_size,
    is_broadcast,
    open_video,
    seek_before,
)
from momentloc.media.cuts import Cut
from momentloc.media.packets import Decoded, FrameReader

MAX_REORDER_FRAMES = 16  # how far a frame's stamp can be from its place in an AVI file
SPARSE_THREADS = 2  # the decoding threads of a sparse reader
# A broadcast stream's clock that steps further forward or back than this has restarted, where two recordings join.
MAX_BROADCAST_GAP_SECONDS = 10
MAX_BROADCAST_STEP_BACK_SECONDS = 1

# It is called with the start and the end, in seconds, of each span that is lost to damage.
OnLoss = Callable[[tuple[float, float]], object]


@dataclass(frozen=True)
class Geometry:
    """How to get from stored pixels to the picture that a player shows, which is `width` x `height`."""

    width: int
    height: int
    transpose: bool = False
    flip_columns: bool = False
    flip_rows: bool = False


@dataclass(frozen=True)
class Shown:
    """A frame, and when and how a player shows it."""

    frame: av.VideoFrame
    geometry: Geometry
    start_seconds: Fraction  # the first frame starts at 0
    end_seconds: Fraction
    origin_seconds: Fraction = Fraction(0)  # the file's own stamp for time 0; joined recordings have several
    header: Header = field(default_factory=Header)


def ignore_loss(_span_seconds: tuple[float, float]) -> None:
    """An `on_loss` that steps over damage without a word."""


def decode(
    path: Path,
    threads: int = 0,
    on_loss: OnLoss | None = None,
    from_seconds: float = 0,
    step_seconds: Fraction = Fraction(0),
    steady: bool = False,
    jump_to: Cut | None = None,
) -> Iterator[Shown]:
    """Yield a video's frames in order.

    Args:
        path: The video file.
        threads: How many threads decode it; 0 lets FFmpeg choose.
        on_loss: It is told of each damaged span, and the nearest good frame stays on show through that span. Without
            it, VideoError is raised at the first damage, or at the end if the file is shorter than it declares.
        from_seconds: Frames before this time may be left out.
        step_seconds: The caller samples once in this long, so frames that no sample shows may be left out.
        steady: The caller knows that the file's clock never jumps, which allows a seek in any format.
        jump_to: The frames between the first one and this cut are left out.
    """
    with open_video(path) as (container, stream):
        stream.codec_context.thread_count = threads
        # Frame threads report damage some packets late, when good and bad frames can no longer be told apart.
        stream.codec_context.thread_type = "SLICE" if on_loss else "AUTO"
        timing = _Timing(stream, clock_may_jump=is_broadcast(container), on_loss=on_loss or ignore_loss)
        if from_seconds > 2 * SEEK_MARGIN_SECONDS:
            origin_seconds = next(decode(path, threads=1, on_loss=on_loss)).origin_seconds
            if seek_before(path, container, stream, origin_seconds + Fraction(from_seconds), steady):
                timing.origin_seconds = origin_seconds
        reader = _open_reader(path, container, stream, step_seconds, salvage=on_loss is not None)
        frames: Iterable[Decoded] = _with_jump(reader, jump_to) if jump_to else reader
        if container.format.name == "avi":
            frames = _with_sorted_stamps(frames)
        header = Header.of(container)

        # A frame is on show until the next one starts, so each is held back until then.
        held: Shown | None = None
        for decoded in frames:
            frame = decoded.frame
            _check_frame(path, frame)
            start_seconds = timing.start_of(decoded, held)
            check_length(path, start_seconds)
            if held:
                yield replace(held, end_seconds=start_seconds)
            held = Shown(
                frame=frame,
                geometry=held.geometry if held else _geometry(frame, stream),
                start_seconds=start_seconds,
                end_seconds=start_seconds + timing.length_of(frame),
                origin_seconds=timing.origin_seconds or Fraction(0),
                header=header,
            )
        if held is None:
            raise VideoError(path, "it has no frames")

        lost_tail_seconds = reader.missed * timing.usual_frame_seconds + reader.missing_seconds
        if on_loss and lost_tail_seconds:
            on_loss((float(held.end_seconds), float(held.end_seconds + lost_tail_seconds)))
        if reader.end_stamp:  # The reader left frames out, so the last one that it gave stays until the video ends.
            video_end_seconds = reader.end_stamp * timing.tick_seconds - held.origin_seconds
            held = replace(held, end_seconds=max(held.end_seconds, video_end_seconds))
        yield held


def _open_reader(
    path: Path, container: InputContainer, stream: VideoStream, step_seconds: Fraction, salvage: bool
) -> FrameReader:
    if not sparse.suits(container, stream, step_seconds):
        return FrameReader(path, container, stream, salvage)
    stream.codec_context.thread_count = SPARSE_THREADS
    stream.codec_context.thread_type = "AUTO"
    return sparse.SparseReader(path, container, stream, step_seconds)


def _with_jump(reader: FrameReader, cut: Cut) -> Iterator[Decoded]:
    """The first frame sets the origin of time and the geometry, and shows the codec what only the first packet says."""
    yield from islice(reader, 1)
    reader.jump(cut.seek_stamp, cut.key_stamp)
    yield from reader


def _check_frame(path: Path, frame: av.VideoFrame) -> None:
    check_size(path, frame.width, frame.height)
    if not colour.can_render(frame):
        raise VideoError(path, f"its colour matrix (number {frame.colorspace} of H.273) is not supported")


class _Timing:
    """Turns a file's stamps into seconds since its first frame."""

    def __init__(self, stream: VideoStream, clock_may_jump: bool, on_loss: OnLoss) -> None:
        self.usual_frame_seconds = 1 / Fraction(stream.guessed_rate or stream.average_rate or FALLBACK_FPS)
        self.tick_seconds = Fraction(stream.time_base or self.usual_frame_seconds)
        self.first_stamp = stream.start_time
        self.clock_may_jump = clock_may_jump
        self.on_loss = on_loss
        self.origin_seconds: Fraction | None = None  # the time on the file's clock that counts as 0

    def length_of(self, frame: av.VideoFrame) -> Fraction:
        """How many seconds a frame says that it lasts."""
        return frame.duration * self.tick_seconds or self.usual_frame_seconds

    def start_of(self, decoded: Decoded, previous: Shown | None) -> Fraction:
        """The second at which a frame starts, which is never before the previous frame's start."""
        previous_start = previous.start_seconds if previous else Fraction(0)
        previous_end = previous.end_seconds if previous else Fraction(0)
        missed_seconds = decoded.missed * self.length_of(decoded.frame)
        expected_start = previous_end + missed_seconds
        start = expected_start if decoded.stamp is None else self._stamped_start(decoded, expected_start)
        if previous and self.clock_may_jump:
            step_seconds = start - previous_start
            if not -MAX_BROADCAST_STEP_BACK_SECONDS < step_seconds < MAX_BROADCAST_GAP_SECONDS + missed_seconds:
                # The clock has restarted, so move the origin to make this frame follow the previous one.
                self.origin_seconds = (self.origin_seconds or 0) + start - expected_start
                start = expected_start
        if decoded.missed and start > previous_end:
            self.on_loss((float(previous_end), float(start)))
        return max(start, previous_start)

    def _stamped_start(self, decoded: Decoded, expected_start: Fraction) -> Fraction:
        stamp_seconds = (decoded.stamp or 0) * self.tick_seconds
        if self.origin_seconds is None:
            if decoded.missed and self.first_stamp is not None:  # The opening frames are lost.
                self.origin_seconds = self.first_stamp * self.tick_seconds
            else:
                self.origin_seconds = stamp_seconds - expected_start
        return stamp_seconds - self.origin_seconds


def _with_sorted_stamps(frames: Iterable[Decoded]) -> Iterator[Decoded]:
    """AVI stores no presentation times, so its frames come out in order but with their stamps shuffled."""
    waiting: deque[Decoded] = deque()
    stamps: list[int] = []  # a heap

    def take_oldest() -> Decoded:
        decoded = waiting.popleft()
        if decoded.stamp is None:
            return decoded
        return replace(decoded, stamp=heapq.heappop(stamps))

    for decoded in frames:
        waiting.append(decoded)
        if decoded.stamp is not None:
            heapq.heappush(stamps, decoded.stamp)
        if len(waiting) > MAX_REORDER_FRAMES:
            yield take_oldest()
    while waiting:
        yield take_oldest()


def _geometry(frame: av.VideoFrame, stream: VideoStream) -> Geometry:
    pixel_aspect = stream.sample_aspect_ratio or 1
    width = max(round(frame.width * pixel_aspect), 1)
    height = frame.height
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if not matrix:
        return Geometry(width, height)
    # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        return Geometry(width=height, height=width, transpose=True, flip_columns=c < 0, flip_rows=b < 0)
    return Geometry(width, height, flip_columns=a < 0, flip_rows=d < 0)
