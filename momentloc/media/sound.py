"""A video's sound on the picture's clock: silence where it starts late or has a gap."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import groupby, islice, takewhile
from pathlib import Path

import av
import numpy as np

from momentloc.media import decoder
from momentloc.media.container import SEEK_MARGIN_SECONDS, is_broadcast, open_video, seek_before, sound_track

log = logging.getLogger(__name__)
RATE = 48_000
NOTICEABLE_PACKETS = 5  # a join or a late start spoils one or two
DRIFT_SECONDS = 0.01  # stamps are rounded; mending less than this would only add clicks


class Clock:
    """Turns stamps into seconds of the video. Joined recordings have an origin each."""

    def __init__(self, origins_seconds: Sequence[Fraction]) -> None:
        self.origins = [float(origin) for origin in origins_seconds]
        self.part, self.picture_seconds = 0, 0.0

    def follow_picture(self, stamp_seconds: float) -> None:
        self.part = self._nearest_part(stamp_seconds)
        self.picture_seconds = stamp_seconds - self.origins[self.part]

    def seconds(self, stamp_seconds: float) -> float:
        return stamp_seconds - self.origins[self._nearest_part(stamp_seconds)]

    def _nearest_part(self, stamp_seconds: float) -> int:
        """Sound is stored near its picture, so the right origin is the one that puts it there."""
        nearby = range(max(self.part - 1, 0), min(self.part + 2, len(self.origins)))
        return min(nearby, key=lambda part: abs(stamp_seconds - self.origins[part] - self.picture_seconds))


def origins(path: Path, until_seconds: float, steady: bool = False) -> list[Fraction]:
    """The file's stamp for time 0, and another for each recording that is joined on."""
    with open_video(path) as (container, _):
        may_be_joined = is_broadcast(container) and not steady
    shown, horizon = decoder.decode(path, on_loss=lambda _: None), until_seconds + decoder.MAX_BROADCAST_GAP_SECONDS
    needed = takewhile(lambda frame: frame.start_seconds < horizon, shown) if may_be_joined else islice(shown, 1)
    return [origin for origin, _ in groupby(frame.origin_seconds for frame in needed)]


def blocks(
    path: Path, start_seconds: float = 0, end_seconds: float = math.inf, rate: int = RATE, steady: bool = False
) -> Iterator[np.ndarray]:
    """`[2, samples]` blocks that follow one another from `start_seconds`, until the sound ends. The caller stops
    reading at `end_seconds`.
    """
    given = 0
    for seconds, block in _timed_blocks(path, origins(path, end_seconds, steady), start_seconds, rate, steady):
        gap = round((seconds - start_seconds) * rate) - given
        if given and abs(gap) < DRIFT_SECONDS * rate:
            gap = 0
        for done in range(0, gap, rate):
            yield np.zeros((2, min(rate, gap - done)), np.float32)
        block = block[:, max(-gap, 0) :]
        given += max(gap, 0) + block.shape[1]
        if block.size:
            yield block


def _timed_blocks(
    path: Path, origins_seconds: Sequence[Fraction], start_seconds: float, rate: int, steady: bool
) -> Iterator[tuple[float, np.ndarray]]:
    clock, seconds, layout, undecoded = Clock(origins_seconds), 0.0, None, 0
    # The picture is worth having whatever is wrong with the sound.
    with open_video(path) as (container, picture), suppress(av.FFmpegError):
        track = sound_track(container)
        assert track
        if start_seconds > 2 * SEEK_MARGIN_SECONDS:
            seek_before(path, container, picture, origins_seconds[0] + Fraction(start_seconds), steady)
        for packet in container.demux(picture, track):
            if packet.stream.index == picture.index:
                if packet.pts is not None and packet.time_base:
                    clock.follow_picture(float(packet.pts * packet.time_base))
                continue
            try:
                frames = track.decode(packet)
            except av.FFmpegError:
                undecoded += 1
                if undecoded == NOTICEABLE_PACKETS:
                    log.warning("Some of the sound of %s cannot be decoded, and is left silent", path)
                continue
            for frame in frames:
                seconds = seconds if frame.time is None else clock.seconds(frame.time)
                if layout != (layout := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    resampler = av.AudioResampler("fltp", "stereo", rate)
                for resampled in resampler.resample(frame):
                    yield seconds, resampled.to_ndarray()
                    seconds += resampled.samples / rate
