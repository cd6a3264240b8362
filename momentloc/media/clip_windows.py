"""Cuts a stream of frames into clips."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import TypeVar

Frame = TypeVar("Frame")


def clip_windows(frames: Iterable[Frame], length: int, stride: Fraction) -> Iterator[list[Frame]]:
    """Yield clips of `length` frames. Clip i starts at frame floor(i * stride), and `stride` is at least 1.

    A video that is shorter than one clip still gives one, which is filled up with its last frame.
    """
    recent: deque[Frame] = deque(maxlen=length)
    clips_made = 0
    for frames_seen, frame in enumerate(frames, 1):
        recent.append(frame)
        clip_start = clips_made * stride.numerator // stride.denominator  # Multiplying fractions is slow.
        if frames_seen == clip_start + length:
            clips_made += 1
            yield list(recent)
    if recent and not clips_made:
        padding = [recent[-1]] * (length - len(recent))
        yield [*recent, *padding]
