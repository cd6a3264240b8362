"""Cut a stream of frames into clips."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import TypeVar

Frame = TypeVar("Frame")


def clip_windows(frames: Iterable[Frame], length: int, stride: Fraction) -> Iterator[list[Frame]]:
    """Clip i is `length` frames from floor(i * stride), stride >= 1. A short video repeats its last frame."""
    recent: deque[Frame] = deque(maxlen=length)
    made = 0
    for count, frame in enumerate(frames, 1):
        recent.append(frame)
        if count == math.floor(made * stride) + length:
            made += 1
            yield list(recent)
    if recent and not made:
        yield [*recent, *[recent[-1]] * (length - len(recent))]
