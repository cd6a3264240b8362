"""Decodes one sound track in step with the picture, with silence where the sound starts late or has a gap."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from momentloc.errors import first_line
from momentloc.media import decoder, sound_mix
from momentloc.media.container import SEEK_MARGIN_SECONDS, is_broadcast, open_media, picture_track, seek_before
from momentloc.media.sound_tracks import SoundTrack

log = logging.getLogger(__name__)

NOTICEABLE_PACKETS = 5  # So many undecodable packets bring a warning. A join or a late start spoils one or two.
DRIFT_SECONDS = 0.01  # Stamps are rounded, so mending a smaller gap or overlap would only add clicks.
UNSTAMPED_FORMATS = ("aac", "ac3", "eac3", "loas", "mp3")  # bare packets, one after another
GUESS_TICKS = 2  # A stamp that FFmpeg has guessed is within this of the end of the packet before.


@dataclass(frozen=True)
class SoundRead:
    """What to read of a file's sound."""

    path: Path
    origins_seconds: tuple[Fraction, ...]  # see `sound.origins`
    start_seconds: float
    rate: int  # samples a second
    steady: bool  # whether the file's clock is known never to jump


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


def blocks(reading: SoundRead, track: SoundTrack, channels: int) -> Iterator[np.ndarray]:
    """Yield `[channels, samples]` blocks that follow one another without a gap, until the track ends."""
    rate = reading.rate
    samples_given = 0
    for seconds, frame in _resampled(reading, track):
        block = sound_mix.arranged(frame, channels, track.is_surround)
        first_sample = round((seconds - reading.start_seconds) * rate)
        gap_samples = first_sample - samples_given
        if samples_given and abs(gap_samples) < DRIFT_SECONDS * rate:
            gap_samples = 0
        if gap_samples > 0:
            yield from _silence(channels, gap_samples, rate)
            samples_given += gap_samples
        else:
            overlap_samples = -gap_samples
            block = block[:, overlap_samples:]
        samples_given += block.shape[1]
        if block.size:
            yield block


def _silence(channels: int, samples: int, rate: int) -> Iterator[np.ndarray]:
    """It comes a second at a time, so that a long gap takes little memory."""
    for first in range(0, samples, rate):
        yield np.zeros((channels, min(rate, samples - first)), np.float32)


def _resampled(reading: SoundRead, track: SoundTrack) -> Iterator[tuple[float, av.AudioFrame]]:
    """Each frame as interleaved floats at the wanted rate, with the second at which it starts."""
    resampler_input = None
    with open_media(reading.path) as container:
        try:
            for seconds, frame in _decoded(reading, container, track):
                # A resampler takes only one kind of input, and a track may change its kind midway.
                frame_kind = (frame.format.name, frame.layout.name, frame.sample_rate)
                if frame_kind != resampler_input:
                    resampler = av.AudioResampler("flt", frame.layout, reading.rate)
                    resampler_input = frame_kind
                for resampled in resampler.resample(frame):
                    yield seconds, resampled
                    seconds += resampled.samples / reading.rate
        except av.FFmpegError as error:  # What came before, and the picture, are still worth having.
            log.warning("The rest of the sound of %s cannot be read: %s", reading.path, first_line(error))


def _decoded(reading: SoundRead, container: InputContainer, track: SoundTrack) -> Iterator[tuple[float, av.AudioFrame]]:
    """Each frame, with the second at which it starts."""
    picture = picture_track(container)
    stream = container.streams.audio[track.number]
    clock = Clock(reading.origins_seconds)
    has_guessed_stamps = is_broadcast(container) or container.format.name in UNSTAMPED_FORMATS
    may_be_joined = picture is None and is_broadcast(container) and not reading.steady
    seconds = 0.0
    guessed_stamp = None
    undecoded_packets = 0
    _seek(reading, container, stream)
    for packet in container.demux([picture, stream] if picture else [stream]):
        if packet.stream.index != stream.index:
            if packet.pts is not None and packet.time_base:
                clock.follow_picture(float(packet.pts * packet.time_base))
            continue
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            undecoded_packets += 1
            if undecoded_packets == NOTICEABLE_PACKETS:
                log.warning("Some of the sound of %s cannot be decoded, and is left silent", reading.path)
            guessed_stamp = None
            continue
        # FFmpeg guesses the stamps that a file lacks from the first sample rate, which is wrong once that changes.
        follows_on = has_guessed_stamps and _is_near(packet.pts, guessed_stamp)
        if frames and packet.pts is not None:
            guessed_stamp = packet.pts + (packet.duration or 0)
        for frame in frames:
            if frame.time is not None and not follows_on:
                jump_seconds = clock.seconds(frame.time) - seconds
                if may_be_joined and _is_a_join(jump_seconds):
                    clock.origins_seconds[0] += jump_seconds
                seconds = clock.seconds(frame.time)
            yield seconds, frame
            seconds += frame.samples / frame.sample_rate


def _is_near(stamp: int | None, other: int | None) -> bool:
    return stamp is not None and other is not None and abs(stamp - other) <= GUESS_TICKS


def _is_a_join(jump_seconds: float) -> bool:
    """Whether the clock of a file that has no picture to follow has started again, or has leapt ahead."""
    return jump_seconds < -1 or jump_seconds > decoder.MAX_BROADCAST_GAP_SECONDS


def _seek(reading: SoundRead, container: InputContainer, stream: av.AudioStream) -> None:
    """Move to shortly before the start, if that is far in and a seek can be trusted."""
    if reading.start_seconds <= 2 * SEEK_MARGIN_SECONDS:
        return
    stamp_seconds = reading.origins_seconds[0] + Fraction(reading.start_seconds)
    if picture := picture_track(container):
        seek_before(reading.path, container, picture, stamp_seconds, reading.steady)
    elif stream.time_base and (reading.steady or not is_broadcast(container)):
        container.seek(int((stamp_seconds - SEEK_MARGIN_SECONDS) / stream.time_base), stream=stream)
