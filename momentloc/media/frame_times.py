"""When a video's frames start and end. The player trims by these times, and a clip is cut by them.

A frame that is held for several of the video's usual frames counts as that many, so a span can start or end in a hold.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
from av.video.stream import VideoStream

from momentloc.media import decoder, sparse
from momentloc.media.container import ROUNDING_SECONDS, SEEK_MARGIN_SECONDS, frame_rate, open_video, seek_before
from momentloc.media.decoder import Shown

# A time within a millisecond of a frame's edge counts as that edge. It is a little more, so that floating-point
# error cannot decide a time that is exactly a millisecond away. frames.js has the same number.
EDGE_SECONDS = Fraction(105, 100_000)
MAX_GUESSED_FPS = 61  # For uneven stamps, FFmpeg guesses a high rate that fits them all, and that no frame has.
WEB_CODECS = ("vp8", "vp9")  # Like those that a sparse reader trusts, these have a packet and a stamp for each frame.


def usual_rate(stream: VideoStream) -> Fraction:
    """The rate of a video while it moves. Its average rate is lower if it has holds or dropped frames."""
    average = frame_rate(stream)
    guessed = stream.guessed_rate
    if not guessed or guessed >= MAX_GUESSED_FPS:
        return average
    # FFmpeg rounds its guess to a twelfth of a frame a second, so the average is truer where it fits the stamps.
    ticks_per_frame = 1 / average / (stream.time_base or 1)
    if abs(guessed - average) < Fraction(1, 12) and ticks_per_frame == round(ticks_per_frame):
        return average
    return Fraction(guessed).limit_denominator(1001)


def shown_from(source: Path, seconds: float, steady: bool) -> Iterator[Shown]:
    """The frame on show at a time, and those after it. Damage is stepped over."""
    for shown in decoder.decode(source, on_loss=decoder.ignore_loss, from_seconds=seconds, steady=steady):
        if shown.end_seconds - ROUNDING_SECONDS > seconds:
            yield shown


def within(frames: Iterable[Shown], fps: Fraction, start_seconds: float, end_seconds: float) -> Iterator[Shown]:
    """The frames that are on show during a span, each with its whole time. A held frame comes several times."""
    after_seconds = Fraction(start_seconds) + EDGE_SECONDS
    # Even the shortest span has a frame.
    before_seconds = max(end_seconds - float(EDGE_SECONDS), float(after_seconds + ROUNDING_SECONDS))
    for index, shown in enumerate(frames):
        frame_start = shown.start_seconds
        if index == 0 and frame_start > after_seconds:  # The frames before it are damaged, so it stands in for them.
            frame_start = Fraction(start_seconds)
        for start, end in _repeats(frame_start, shown.end_seconds, fps, after_seconds, before_seconds):
            yield replace(shown, start_seconds=start, end_seconds=end)
        if shown.end_seconds >= before_seconds:
            return


def edges(path: Path, start_seconds: float, end_seconds: float, duration_seconds: float, steady: bool) -> list[float]:
    """The start of each frame that is on show during a span, and then the end of the last.

    Only that part of the file is read, and it is decoded only if the stamps of its packets cannot be trusted.
    """
    with open_video(path) as (container, stream):
        fps = usual_rate(stream)
        has_true_stamps = sparse.is_trusted(container, stream) or stream.codec_context.name in WEB_CODECS
    if has_true_stamps:
        spans: list[tuple[Fraction, Fraction]] = []
        for start, end in pairwise(_packet_edges(path, start_seconds, end_seconds, duration_seconds)):
            spans += _repeats(start, end, fps, Fraction(start_seconds), end_seconds)
    else:
        frames = within(shown_from(path, start_seconds, steady), fps, start_seconds, end_seconds)
        spans = [(shown.start_seconds, shown.end_seconds) for shown in frames]
    times = {min(float(seconds), duration_seconds) for span in spans for seconds in span}
    return sorted(times)


def _repeats(
    start_seconds: Fraction, end_seconds: Fraction, fps: Fraction, after_seconds: Fraction, before_seconds: float
) -> Iterator[tuple[Fraction, Fraction]]:
    """Divide one frame's time into equal parts of about `1 / fps`, and yield those that reach between two times."""
    length_seconds = end_seconds - start_seconds
    if length_seconds <= 0:
        return
    count = max(round(length_seconds * fps), 1)
    part_seconds = length_seconds / count
    first = max(math.floor((after_seconds - start_seconds) / part_seconds), 0)
    for index in range(first, count):
        part_start = start_seconds + index * part_seconds
        if part_start >= before_seconds:
            return
        yield part_start, part_start + part_seconds


def _packet_edges(path: Path, start_seconds: float, end_seconds: float, duration_seconds: float) -> list[Fraction]:
    """The edges of the frames in and around a span, in order."""
    origin_seconds = next(decoder.decode(path, threads=1, on_loss=decoder.ignore_loss)).origin_seconds
    starts = []
    packets_past_end = 0
    # An error only ends the list, as it ends the picture.
    with open_video(path) as (container, stream), suppress(av.FFmpegError):
        if start_seconds > 2 * SEEK_MARGIN_SECONDS:
            seek_before(path, container, stream, origin_seconds + Fraction(start_seconds))
        for packet in container.demux(stream):
            if packet.pts is None or not packet.time_base or packet.is_discard:
                continue
            seconds = packet.pts * packet.time_base - origin_seconds
            if seconds >= 0:
                starts.append(seconds)
            if seconds >= end_seconds:
                packets_past_end += 1
            # Packets are stored out of order, so the first one past the end need not be the next frame.
            if packets_past_end > decoder.MAX_REORDER_FRAMES:
                break
    return sorted([*starts, Fraction(duration_seconds)] if packets_past_end == 0 else starts)
