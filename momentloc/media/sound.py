"""Reads a video's sound in step with its picture, with silence where the sound starts late or has a gap."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import groupby, takewhile
from pathlib import Path

import av
import numpy as np

from momentloc.media import decoder
from momentloc.media.container import SEEK_MARGIN_SECONDS, is_broadcast, open_video, seek_before, sound_track

log = logging.getLogger(__name__)

RATE = 48_000  # samples a second
NOTICEABLE_PACKETS = 5  # So many undecodable packets bring a warning. A join or a late start spoils one or two.
DRIFT_SECONDS = 0.01  # Stamps are rounded, so mending a smaller gap or overlap would only add clicks.


class Clock:
    """Turns times on the file's own clock into seconds of the video.

    A file may consist of several recordings that were joined. The clock restarts in each, so each has its own origin.
    """

    def __init__(self, origins_seconds: Sequence[Fraction]) -> None:
        self.origins_seconds = [float(origin) for origin in origins_seconds]
        self.recording = 0  # the index of the recording that the picture has reached
        self.picture_seconds = 0.0  # how far into the video the picture has got

    def follow_picture(self, stamp_seconds: float) -> None:
        """Take note of the next video packet's stamp."""
        self.recording = self._recording_of(stamp_seconds)
        self.picture_seconds = stamp_seconds - self.origins_seconds[self.recording]

    def seconds(self, stamp_seconds: float) -> float:
        recording = self._recording_of(stamp_seconds)
        return stamp_seconds - self.origins_seconds[recording]

    def _recording_of(self, stamp_seconds: float) -> int:
        """Sound is stored near its picture, so the right recording is the one whose origin puts the stamp there."""

        def distance_seconds(recording: int) -> float:
            return abs(stamp_seconds - self.origins_seconds[recording] - self.picture_seconds)

        first = max(self.recording - 1, 0)
        last = min(self.recording + 1, len(self.origins_seconds) - 1)
        return min(range(first, last + 1), key=distance_seconds)


def origins(path: Path, until_seconds: float, steady: bool = False) -> list[Fraction]:
    """The time on the file's clock that counts as 0, and another for each recording joined on by `until_seconds`.

    `steady` says that the caller knows that the file's clock never jumps.
    """
    with open_video(path) as (container, _):
        may_be_joined = is_broadcast(container) and not steady
    frames = decoder.decode(path, on_loss=decoder.ignore_loss)
    if not may_be_joined:
        return [next(frames).origin_seconds]
    horizon_seconds = until_seconds + decoder.MAX_BROADCAST_GAP_SECONDS
    needed = takewhile(lambda frame: frame.start_seconds < horizon_seconds, frames)
    return [origin for origin, _ in groupby(frame.origin_seconds for frame in needed)]


def blocks(
    path: Path, start_seconds: float = 0, end_seconds: float = math.inf, rate: int = RATE, steady: bool = False
) -> Iterator[np.ndarray]:
    """Yield `[2, samples]` blocks that follow one another without a gap, from `start_seconds` until the sound ends.

    It does not stop at `end_seconds`: that only says how far the caller will read.
    """
    origins_seconds = origins(path, end_seconds, steady)
    samples_given = 0
    for seconds, block in _timed_blocks(path, origins_seconds, start_seconds, rate, steady):
        first_sample = round((seconds - start_seconds) * rate)
        gap_samples = first_sample - samples_given
        if samples_given and abs(gap_samples) < DRIFT_SECONDS * rate:
            gap_samples = 0
        if gap_samples > 0:
            yield from _silence(gap_samples, rate)
            samples_given += gap_samples
        else:
            overlap_samples = -gap_samples
            block = block[:, overlap_samples:]
        samples_given += block.shape[1]
        if block.size:
            yield block


def _silence(samples: int, rate: int) -> Iterator[np.ndarray]:
    """It comes a second at a time, so that a long gap takes little memory."""
    for first in range(0, samples, rate):
        yield np.zeros((2, min(rate, samples - first)), np.float32)


def _timed_blocks(
    path: Path, origins_seconds: Sequence[Fraction], start_seconds: float, rate: int, steady: bool
) -> Iterator[tuple[float, np.ndarray]]:
    """Each decoded `[2, samples]` block, with the second of the video at which it starts."""
    clock = Clock(origins_seconds)
    seconds = 0.0
    resampler_input = None
    undecoded_packets = 0
    # An error only ends the sound, because the picture is still worth having.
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
                undecoded_packets += 1
                if undecoded_packets == NOTICEABLE_PACKETS:
                    log.warning("Some of the sound of %s cannot be decoded, and is left silent", path)
                continue
            for frame in frames:
                if frame.time is not None:
                    seconds = clock.seconds(frame.time)
                # A resampler takes only one kind of input, and a track may change its kind midway.
                frame_kind = (frame.format.name, frame.layout.name, frame.sample_rate)
                if frame_kind != resampler_input:
                    resampler = av.AudioResampler("fltp", "stereo", rate)
                    resampler_input = frame_kind
                for resampled in resampler.resample(frame):
                    yield seconds, resampled.to_ndarray()
                    seconds += resampled.samples / rate
