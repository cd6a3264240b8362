"""Picks frames by time, and turns them into upright RGB arrays of the wanted size."""

import logging
import math
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from momentloc.errors import require
from momentloc.media import colour, decoder, transparency
from momentloc.media.container import ROUNDING_SECONDS
from momentloc.media.decoder import Geometry, Shown
from momentloc.recipes import Resize

log = logging.getLogger(__name__)

MAX_ASPECT = 8  # A longer picture is squeezed to this ratio, so that a sliver cannot be scaled up to a huge frame.


class Sampler:
    """Yields the frame on show at 0, 1/fps, 2/fps, ... seconds. A frame that repeats comes as the same array.

    Args:
        shown: The decoded frames, in order.
        fps: The rate at which to sample them.
        resize: How to scale and crop each frame for a backbone, if at all.
        first_seconds: The time in the video at which to stop; 0 for its end.
        start_seconds: The time of the first sample.
        longest_side: A larger frame is shrunk to this many pixels.
        resumes: The frames begin within the video, and the samples before the first of them are not wanted.
        scaler: One to use again, in place of a new one.
    """

    def __init__(
        self,
        shown: Iterable[Shown],
        fps: Fraction,
        resize: Resize | None = None,
        first_seconds: float = 0,
        start_seconds: float = 0,
        longest_side: float = math.inf,
        resumes: bool = False,
        scaler: VideoReformatter | None = None,
    ) -> None:
        self.shown = shown
        self.fps = fps
        self.resize = resize
        self.longest_side = longest_side
        self.start_seconds = Fraction(start_seconds)
        self.limit_seconds = first_seconds or math.inf
        self.duration_seconds = 0.0  # known once the frames have run out
        self.saw_hdr = False
        self.saw_transparency = False
        self.resumes = resumes
        self._scaler = scaler or VideoReformatter()
        self._alpha_scaler = VideoReformatter()  # A scaler that is given two jobs in turn starts afresh for each.

    def __iter__(self) -> Iterator[np.ndarray]:
        samples_taken = 0
        for index, shown in enumerate(self.shown):
            if self.resumes and index == 0:
                samples_taken = self._samples_before(shown.start_seconds)
            end_seconds = shown.end_seconds
            if end_seconds > self.limit_seconds:
                end_seconds = Fraction(self.limit_seconds)
            self.duration_seconds = float(end_seconds)
            samples_due = self._samples_before(end_seconds)
            if samples_due > samples_taken:
                image = self.render(shown)
                yield from [image] * (samples_due - samples_taken)
                samples_taken = samples_due
            if end_seconds >= self.limit_seconds:
                return

    def render(self, shown: Shown) -> np.ndarray:
        """One frame as `[height, width, 3]` RGB bytes: upright, scaled and cropped."""
        geometry = shown.geometry
        resize = self.resize
        self.saw_hdr |= colour.is_hdr(shown.frame)
        height, width = self._scaled_size(geometry)
        interpolation = resize.interpolation.upper() if resize else "BICUBIC"
        if geometry.transpose:
            sideways = self._to_rgb(shown.frame, width=height, height=width, interpolation=interpolation)
            image = sideways.transpose(1, 0, 2)
        else:
            image = self._to_rgb(shown.frame, width, height, interpolation)
        if geometry.flip_rows:
            image = image[::-1]
        if geometry.flip_columns:
            image = image[:, ::-1]
        if resize:
            top = (height - resize.crop) // 2
            left = (width - resize.crop) // 2
            image = image[top : top + resize.crop, left : left + resize.crop]
        return np.ascontiguousarray(image)

    def _to_rgb(self, frame: av.VideoFrame, width: int, height: int, interpolation: str) -> np.ndarray:
        image = colour.to_rgb(self._scaler, frame, width, height, interpolation)
        opacity = transparency.opacity(self._alpha_scaler, frame, width, height)
        if opacity is None:
            return image
        self.saw_transparency = True
        return transparency.on_background(image, opacity)

    def _samples_before(self, seconds: Fraction) -> int:
        elapsed_seconds = seconds - self.start_seconds - ROUNDING_SECONDS
        fewest_samples = 1 if seconds else 0  # Even the shortest video gives one sample.
        return max(math.ceil(elapsed_seconds * self.fps), fewest_samples)

    def _scaled_size(self, geometry: Geometry) -> tuple[int, int]:
        """The height and the width of the upright picture, before it is cropped."""
        resize = self.resize
        if resize and resize.width:
            return resize.height, resize.width
        shrink = max(max(geometry.height, geometry.width) / self.longest_side, 1)
        height = max(round(geometry.height / shrink), 1)
        width = max(round(geometry.width / shrink), 1)
        if not resize:
            return height, width
        short_side = min(height, width)
        longest_allowed = MAX_ASPECT * resize.height
        scaled_height = min(height * resize.height // short_side, longest_allowed)
        scaled_width = min(width * resize.height // short_side, longest_allowed)
        return scaled_height, scaled_width


def read_frames(path: str | os.PathLike[str], fps: float | Fraction, *, salvage: bool = False) -> Iterator[np.ndarray]:
    """Yield the upright RGB frame (height x width x 3, uint8) on show at 0, 1/fps, 2/fps, ... seconds.

    Args:
        path: The video file.
        fps: How many frames to yield for each second of video. It may be above or below the video's own rate.
        salvage: Whether to go on past damage. The nearest good frame then stands in for damaged ones, with a warning.

    Raises:
        MomentlocError: The file is unusable, or damage in it is reached without `salvage`.
    """
    require(0 < fps < math.inf, f"fps must be above 0, not {fps}.")
    rate = Fraction(fps).limit_denominator(100_000)

    def warn(span_seconds: tuple[float, float]) -> None:
        log.warning("%s is damaged from %.1f to %.1f s", path, *span_seconds)

    shown = decoder.decode(Path(path), on_loss=warn if salvage else None)
    return (frame.copy() for frame in Sampler(shown, rate))
