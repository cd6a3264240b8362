"""Encodes timed pictures and their sound as an MP4 file of H.264 and AAC."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from momentloc import outputs
from momentloc.media import colour, sound
from momentloc.media.projection import Projection

KEY_FRAME_SECONDS = 2  # the longest time between the key frames that we write
MIN_TICKS_PER_SECOND = 60_000  # of the clock that stamps the pictures
OVERLAP_SAMPLES = 3 * 1024  # three of AAC's packets


@dataclass(frozen=True)
class Style:
    """The size, quality and layout of a video that is written."""

    longest_side: float = math.inf  # in pixels
    preset: str = "veryfast"  # x264's trade of speed against size
    crf: int = 20  # x264's quality; lower is better
    sound_rate: int = sound.RATE  # samples a second
    is_piece: bool = False  # whether it is a fragment, which a browser joins to others

    @property
    def lead_samples(self) -> int:
        """How much sound from before the first picture the writer needs."""
        return OVERLAP_SAMPLES if self.is_piece else 0


@dataclass(frozen=True)
class TimedImage:
    """A picture, and when the written file shows it."""

    image: np.ndarray  # [height, width, 3] RGB
    start_seconds: Fraction
    end_seconds: Fraction


def write(
    path: Path,
    pictures: Iterable[TimedImage],
    fps: Fraction,
    sound_blocks: Iterator[np.ndarray] | None,
    tags: colour.Tags,
    style: Style,
    projection: Projection | None = None,
) -> None:
    """Write pictures that follow one another from 0. `fps` is the rate that the file states.

    The `[2, samples]` blocks of sound start `style.lead_samples` before the pictures.
    """
    remaining = iter(pictures)
    first = next(remaining)
    options = {"movflags": "empty_moov+default_base_moof" if style.is_piece else "faststart"}
    if projection:
        options = {}  # The index stays at the end, where it can grow without moving any sample.
    with outputs.writing(path) as scratch:
        with av.open(str(scratch.absolute()), "w", "mp4", options) as output:
            picture_writer = _PictureWriter(output, first.image, fps, tags, style)
            sound_writer = _SoundWriter(output, sound_blocks, style) if sound_blocks else None
            for picture in chain([first], remaining):
                picture_writer.add(picture)
                if sound_writer:
                    sound_writer.fill_to(round(picture.end_seconds * style.sound_rate))
            picture_writer.finish()
            if sound_writer:
                sound_writer.finish()
        if projection:
            projection.add_to(scratch)


def write_sound(path: Path, sound_blocks: Iterator[np.ndarray], seconds: float, style: Style) -> None:
    """As `write`, with no picture."""
    movflags = "empty_moov+default_base_moof" if style.is_piece else "faststart"
    with (
        outputs.writing(path) as scratch,
        av.open(str(scratch.absolute()), "w", "mp4", {"movflags": movflags}) as output,
    ):
        sound_writer = _SoundWriter(output, sound_blocks, style)
        sound_writer.fill_to(max(round(seconds * style.sound_rate), 1))
        sound_writer.finish()


class _PictureWriter:
    """Encodes each picture with its own start and length."""

    def __init__(
        self, output: av.container.OutputContainer, image: np.ndarray, fps: Fraction, tags: colour.Tags, style: Style
    ) -> None:
        self.output = output
        self.tags = tags
        self.scaler = VideoReformatter()
        # A frame of the stated rate lasts a whole number of ticks.
        self.tick_seconds = Fraction(1, fps.numerator * math.ceil(MIN_TICKS_PER_SECOND / fps.numerator))
        self.ticks_by_stamp: dict[int | None, int] = {}  # the lengths of the frames that the encoder still holds
        # Without force-cfr, x264 would state the rate of the ticks as the frame rate. It keeps our stamps either way.
        options = {"preset": style.preset, "crf": str(style.crf), "x264-params": "force-cfr=1"}
        stream = output.add_stream("libx264", fps, options)
        assert isinstance(stream, av.VideoStream)
        self.stream = stream
        stream.time_base = self.tick_seconds
        codec = stream.codec_context
        codec.time_base = self.tick_seconds
        height, width = image.shape[:2]
        # The pixel format 4:2:0 needs even sides.
        codec.height = height + height % 2
        codec.width = width + width % 2
        codec.pix_fmt = "yuv420p"
        codec.gop_size = round(KEY_FRAME_SECONDS * fps) or 1
        _apply_tags(codec, tags)
        codec.color_range = colour.LIMITED_RANGE

    def add(self, picture: TimedImage) -> None:
        start_stamp = round(picture.start_seconds / self.tick_seconds)
        end_stamp = round(picture.end_seconds / self.tick_seconds)
        if end_stamp <= start_stamp:
            return
        codec = self.stream.codec_context
        frame = colour.from_rgb(self.scaler, picture.image, codec.width, codec.height, self.tags)
        _apply_tags(frame, self.tags)
        frame.pts = start_stamp
        frame.time_base = self.tick_seconds
        self.ticks_by_stamp[start_stamp] = end_stamp - start_stamp
        self._mux(self.stream.encode(frame))

    def finish(self) -> None:
        # Encoding nothing makes an encoder give up what it still holds.
        self._mux(self.stream.encode())

    def _mux(self, packets: Iterable[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self.ticks_by_stamp.pop(packet.pts)
            self.output.mux(packet)


def _apply_tags(target: av.VideoFrame | av.VideoCodecContext, tags: colour.Tags) -> None:
    target.colorspace = tags.matrix
    target.color_primaries = tags.primaries
    target.color_trc = tags.transfer


class _SoundWriter:
    """Encodes exactly as much sound as there is picture, and adds silence if the sound runs out.

    AAC's packets overlap, so the encoder adds one before the start. A whole file hides it by an edit list. A piece has
    none, and that packet would delay its pictures. So a piece's sound is encoded with some of its neighbours', which
    makes the packets at a join fit each other, and only its own packets are kept.
    """

    def __init__(self, output: av.container.OutputContainer, blocks: Iterator[np.ndarray], style: Style) -> None:
        self.output = output
        self.blocks = blocks
        self.style = style
        self.stream = output.add_stream("aac", style.sound_rate)
        self.samples_written = -style.lead_samples
        self.waiting = np.zeros((2, 0), np.float32)  # [2, samples]: the unwritten rest of the last block
        self.first_stamp = 0 if style.is_piece else -math.inf  # Packets outside these two stamps are left out.
        self.end_stamp = math.inf

    def fill_to(self, total_samples: int) -> None:
        while self.samples_written < total_samples:
            samples_wanted = total_samples - self.samples_written
            if not self.waiting.size:
                silence = np.zeros((2, samples_wanted), np.float32)
                self.waiting = next(self.blocks, silence)
            block = self.waiting[:, :samples_wanted]
            self.waiting = self.waiting[:, samples_wanted:]
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", "stereo")
            frame.sample_rate = self.style.sound_rate
            frame.pts = self.samples_written
            frame.time_base = Fraction(1, self.style.sound_rate)
            self.samples_written += frame.samples
            self._mux(self.stream.encode(frame))

    def finish(self) -> None:
        if self.style.is_piece:
            self.end_stamp = self.samples_written
            self.fill_to(self.samples_written + OVERLAP_SAMPLES)
        self._mux(self.stream.encode())

    def _mux(self, packets: Iterable[av.Packet]) -> None:
        for packet in packets:
            if self.first_stamp <= (packet.pts or 0) < self.end_stamp:
                self.output.mux(packet)
