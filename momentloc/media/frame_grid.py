"""The steady rate at which a video editor counts a video's frames, even if some are held or missing."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.media import frame_times
from momentloc.media.container import frame_rate, open_video, packet_stamp

USUAL_RATES = tuple(map(Fraction, "24000/1001 24 25 30000/1001 30 48000/1001 48 50 60000/1001 60".split()))
# A rate within this share of another counts as that one. A phone's rate wanders about its target.
RATE_TOLERANCE = 0.005
SPELLING_TOLERANCE = 1e-5  # Rates this close are one rate, which a file has rounded.
EDGE_SECONDS = frame_times.EDGE_SECONDS  # A timeline and a clip must agree on the frames of a moment.
MEASURED_FRAMES = 300  # The rate of an unsteady video is measured on this many frames from its start.
# A frame that lasts this many times longer or shorter than the quick ones is a hold or a glitch.
ORDINARY_LENGTH_FACTOR = Fraction(7, 5)


@dataclass(frozen=True)
class FrameGrid:
    """Evenly spaced times, of which the first is the video's first frame."""

    rate: Fraction
    # The same rate as the file's clock has it, such as 2997/100 for 30000/1001. None if its frames fall between.
    clock_rate: Fraction | None

    @classmethod
    def of(cls, path: Path) -> "FrameGrid":
        """The rate while the picture moves. The average would be lowered by every hold and every dropped frame."""
        with open_video(path) as (container, stream):
            average_rate = frame_rate(stream)
            guessed_rate = Fraction(stream.guessed_rate or average_rate).limit_denominator(1001)
            is_steady = guessed_rate == average_rate
            starts_seconds = [] if is_steady else _frame_starts(container, stream)
        file_rate = average_rate
        if len(starts_seconds) > 1:
            measured_rate = _rate_in_motion(starts_seconds)
            # Stamps are rounded, so a stated rate that agrees with them is more precise than they are.
            stated_rate = min(guessed_rate, average_rate, key=lambda stated: abs(stated - measured_rate))
            file_rate = stated_rate if _is_near(stated_rate, measured_rate) else measured_rate
        rate = _usual_if_near(file_rate)
        is_same_rate = _is_near(file_rate, rate, SPELLING_TOLERANCE)
        misses_seconds = [abs(start - round(start * file_rate) / file_rate) for start in starts_seconds]
        is_on_grid = is_same_rate and max(misses_seconds, default=0) <= EDGE_SECONDS
        return cls(rate, clock_rate=file_rate if is_on_grid else None)


def _frame_starts(container: InputContainer, stream: VideoStream) -> list[Fraction]:
    """When the opening frames begin, in order and in seconds from the first. Nothing is decoded."""
    stamps = set()
    with suppress(av.FFmpegError):  # The frames before any damage are enough.
        for packet in islice(container.demux(stream), MEASURED_FRAMES):
            stamp = packet_stamp(packet)
            if stamp is not None and not packet.is_discard:
                stamps.add(stamp)
    if not stamps or not stream.time_base:
        return []
    first_stamp = min(stamps)
    return [(stamp - first_stamp) * stream.time_base for stamp in sorted(stamps)]


def _rate_in_motion(starts_seconds: Sequence[Fraction]) -> Fraction:
    lengths_seconds = sorted(later - earlier for earlier, later in pairwise(starts_seconds))
    quick_seconds = lengths_seconds[len(lengths_seconds) // 10]  # The very shortest may be a glitch.
    shortest_seconds = quick_seconds / ORDINARY_LENGTH_FACTOR
    longest_seconds = quick_seconds * ORDINARY_LENGTH_FACTOR
    ordinary_seconds = [length for length in lengths_seconds if shortest_seconds < length < longest_seconds]
    return 1 / statistics.mean(ordinary_seconds)


def _usual_if_near(rate: Fraction) -> Fraction:
    nearest_rate = min(USUAL_RATES, key=lambda usual: abs(usual - rate))
    return nearest_rate if _is_near(nearest_rate, rate) else rate


def _is_near(rate: Fraction, other_rate: Fraction, tolerance: float = RATE_TOLERANCE) -> bool:
    return abs(rate / other_rate - 1) < tolerance
