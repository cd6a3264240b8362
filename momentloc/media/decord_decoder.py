"""A decoder that uses decord, to match features that were made with it."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from momentloc.errors import first_line
from momentloc.media import colour, decoder
from momentloc.media.container import VideoError, is_broadcast, open_video
from momentloc.media.decoder import Geometry, OnLoss, Shown


def decode(path: Path, threads: int = 0, on_loss: OnLoss | None = None) -> Iterator[Shown]:
    """Yield each frame. Frame i is on show from i / the average rate, as scripts that use decord assume.

    It never calls `on_loss`, because it salvages nothing of a damaged file.
    """
    import decord

    starts_seconds, geometry = _survey(path, threads)
    upright = Geometry(geometry.width, geometry.height)  # decord has already turned the frames.
    try:
        reader = decord.VideoReader(str(path), num_threads=max(threads, 1))
        fps = Fraction(reader.get_avg_fps()).limit_denominator(100_000)
        period_seconds = 1 / fps
        if len(reader) != len(starts_seconds) or not _evenly_spaced(starts_seconds, period_seconds):
            raise VideoError(path, "decord would misplace its frames (variable rate or hidden frames); use pyav")
        for index in range(len(reader)):
            image = reader.next().asnumpy()  # [height, width, 3]
            if image.shape[:2] != (geometry.height, geometry.width):
                raise VideoError(path, "decord would show it in the wrong shape; use pyav")
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            yield Shown(frame, upright, start_seconds=index * period_seconds, end_seconds=(index + 1) * period_seconds)
    except (RuntimeError, decord.DECORDError, StopIteration, ZeroDivisionError) as error:
        raise VideoError(path, f"decord cannot read it ({first_line(error)}); use pyav") from error


def _evenly_spaced(starts_seconds: np.ndarray, period_seconds: Fraction) -> bool:
    """Whether each frame starts within one period of where a constant rate would put it."""
    even_seconds = np.arange(len(starts_seconds)) * float(period_seconds)
    return bool(np.abs(starts_seconds - even_seconds).max() <= period_seconds)


def _survey(path: Path, threads: int) -> tuple[np.ndarray, Geometry]:
    """Each frame's start in seconds, and the video's geometry, according to PyAV.

    decord reports neither damage nor its own mistakes, so this refuses the files that it would get wrong.
    """
    with open_video(path) as (container, _):
        if is_broadcast(container):
            raise VideoError(path, "decord seeks to the wrong frames in MPEG transport and program streams; use pyav")
    starts_seconds = []
    sizes = set()
    for shown in decoder.decode(path, threads):
        if colour.is_hdr(shown.frame):
            raise VideoError(path, "decord would not convert its HDR colours; use pyav")
        starts_seconds.append(float(shown.start_seconds))
        sizes.add((shown.frame.width, shown.frame.height))
    if len(sizes) > 1:
        raise VideoError(path, "decord would garble its change of resolution; use pyav")
    return np.array(starts_seconds), shown.geometry
