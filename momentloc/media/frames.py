"""Pick frames by time, and turn them into upright RGB arrays of the wanted size."""

import logging
import math
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from momentloc.errors import require
from momentloc.media import colour, decoder
from momentloc.media.container import ROUNDING_SECONDS
from momentloc.media.decoder import Shown
from momentloc.recipes import Resize

log = logging.getLogger(__name__)


class Sampler:
    """Yields the frame on show at 0, 1/fps, 2/fps, ...; the same array again if it is the same frame."""

    def __init__(
        self,
        shown: Iterable[Shown],
        fps: Fraction,
        resize: Resize | None = None,
        first_seconds: float = 0,
        start_seconds: float = 0,
        longest_side: float = math.inf,
    ) -> None:
        self.shown, self.fps, self.resize, self.longest_side = shown, fps, resize, longest_side
        self.start_seconds = Fraction(start_seconds)
        self.limit_seconds = first_seconds or math.inf
        self.duration_seconds = 0.0  # known once the frames have run out
        self.saw_hdr = False
        self._scaler = VideoReformatter()

    def __iter__(self) -> Iterator[np.ndarray]:
        taken = 0
        for shown in self.shown:
            end = Fraction(self.limit_seconds if shown.end_seconds > self.limit_seconds else shown.end_seconds)
            self.duration_seconds = float(end)
            due = max(math.ceil((end - self.start_seconds - ROUNDING_SECONDS) * self.fps), 1 if end else 0)
            if due > taken:
                yield from [self.render(shown)] * (due - taken)
                taken = due
            if end >= self.limit_seconds:
                return

    def render(self, shown: Shown) -> np.ndarray:
        geometry, resize = shown.geometry, self.resize
        self.saw_hdr |= colour.is_hdr(shown.frame)
        shrink = max(max(geometry.height, geometry.width) / self.longest_side, 1)
        height, width = (max(round(side / shrink), 1) for side in (geometry.height, geometry.width))
        if resize:
            # Past 8:1 the picture is squeezed, so that a sliver cannot blow up to a huge frame.
            scaled = [min(side * resize.height // min(height, width), 8 * resize.height) for side in (height, width)]
            height, width = (resize.height, resize.width) if resize.width else scaled
        stored = (height, width) if geometry.transpose else (width, height)
        interpolation = resize.interpolation.upper() if resize else "BICUBIC"
        image = colour.to_rgb(self._scaler, shown.frame, *stored, interpolation)
        image = image.transpose(1, 0, 2) if geometry.transpose else image
        image = image[:: -1 if geometry.flip_rows else 1, :: -1 if geometry.flip_columns else 1]
        if resize:
            top, left = (height - resize.crop) // 2, (width - resize.crop) // 2
            image = image[top : top + resize.crop, left : left + resize.crop]
        return np.ascontiguousarray(image)


def read_frames(path: str | os.PathLike[str], fps: float | Fraction, *, salvage: bool = False) -> Iterator[np.ndarray]:
    """Yield the upright RGB frame (height x width x 3, uint8) on show at 0, 1/fps, 2/fps, ... seconds.

    Raises MomentlocError if the file is unusable, or on reaching damage in it. With `salvage`, the nearest good
    frame stands in for damaged ones, with a warning.
    """
    require(0 < fps < math.inf, f"fps must be above 0, not {fps}.")
    rate = Fraction(fps).limit_denominator(100_000)

    def warn(span: tuple[float, float]) -> None:
        log.warning("%s is damaged from %.1f to %.1f s", path, *span)

    shown = decoder.decode(Path(path), on_loss=warn if salvage else None)
    return (frame.copy() for frame in Sampler(shown, rate))
