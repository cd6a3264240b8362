"""Decode with decord, to match features that were made with it."""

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
    """Frame i is on show from i / the average rate, as scripts that use decord assume. It salvages nothing."""
    import decord

    times, geometry = _survey(path, threads)
    try:
        reader = decord.VideoReader(str(path), num_threads=max(threads, 1))
        period = 1 / Fraction(reader.get_avg_fps()).limit_denominator(100_000)
        if len(reader) != len(times) or np.abs(times - np.arange(len(times)) * float(period)).max() > period:
            raise VideoError(path, "decord would misplace its frames (variable rate or hidden frames); use pyav")
        for index in range(len(reader)):
            image = reader.next().asnumpy()
            if image.shape[:2] != (geometry.height, geometry.width):
                raise VideoError(path, "decord would show it in the wrong shape; use pyav")
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            yield Shown(frame, Geometry(geometry.width, geometry.height), index * period, (index + 1) * period)
    except (RuntimeError, decord.DECORDError, StopIteration, ZeroDivisionError) as error:
        raise VideoError(path, f"decord cannot read it ({first_line(error)}); use pyav") from error


def _survey(path: Path, threads: int) -> tuple[np.ndarray, Geometry]:
    """decord reports neither damage nor its own mistakes, so PyAV reads the file first."""
    with open_video(path) as (container, _):
        if is_broadcast(container):
            raise VideoError(path, "decord seeks to the wrong frames in MPEG transport and program streams; use pyav")
    times, sizes = [], set()
    for shown in decoder.decode(path, threads):
        if colour.is_hdr(shown.frame):
            raise VideoError(path, "decord would not convert its HDR colours; use pyav")
        times.append(float(shown.start_seconds))
        sizes.add((shown.frame.width, shown.frame.height))
    if len(sizes) > 1:
        raise VideoError(path, "decord would garble its change of resolution; use pyav")
    return np.array(times), shown.geometry
