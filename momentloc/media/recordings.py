"""Tells recordings from videos, measures them, and cuts and draws their sound."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from momentloc import files, outputs
from momentloc.errors import require
from momentloc.kinds import PHOTO, PHOTO_SUFFIXES, RECORDING, RECORDING_SUFFIXES, VIDEO
from momentloc.media import mp4_writer, sound
from momentloc.media.container import Header, VideoError, check_length, open_media, picture_track, sound_track
from momentloc.media.mp4_writer import Style

# What every browser decodes and seeks in exactly, by FFmpeg's name for the container. A browser's seek in an MP3 of
# varying bit rate is only a guess, which can be many seconds off.
BROWSER_CODECS = {"wav": ("pcm_s16le", "pcm_s24le"), "flac": ("flac",), "mov": ("aac",)}

WAVE_RATE = 8000  # samples a second
WAVE_BARS = 64
WAVE_SIZE = (384, 216)  # in pixels
WAVE_COLOURS = {"paper": "#20232e", "ink": "#8fa3ff"}
QUIETEST_WAVE = 0.05  # A quieter stretch is not scaled up to fill the picture.


@dataclass(frozen=True)
class Recording:
    duration_seconds: float
    recorded: float | None  # seconds since 1970, where the file says

    @classmethod
    def of(cls, path: Path) -> "Recording":
        """Its packets are counted, since the length that an MP3 or a broken-off file declares may be far out."""
        if not files.is_file(path):
            raise VideoError(path, "it is not a regular file")
        with open_media(path) as container:
            track = sound_track(container)
            if track is None:
                raise VideoError(path, "it has no sound that can be decoded")
            end_stamp = 0
            with suppress(av.FFmpegError):  # An error only ends the sound.
                for packet in container.demux(track):
                    if packet.size:
                        start_stamp = end_stamp if packet.pts is None else packet.pts - (track.start_time or 0)
                        end_stamp = max(end_stamp, start_stamp + (packet.duration or 0))
            seconds = float(end_stamp * (track.time_base or 0))
            if seconds <= 0:
                raise VideoError(path, "its sound is empty")
            check_length(path, seconds)
            return cls(seconds, Header.of(container).recorded)


def kind_of(path: Path) -> str:
    """A photo is known by its name. Any other file is known by its streams or, if it cannot be opened, by its name."""
    suffix = path.suffix.lower()
    if suffix in PHOTO_SUFFIXES:
        return PHOTO
    if files.is_file(path):  # Opening a pipe would wait for its writer.
        with suppress(VideoError), open_media(path) as container:
            if picture_track(container) is not None:
                return VIDEO
            if container.streams.audio:
                return RECORDING
    return RECORDING if suffix in RECORDING_SUFFIXES else VIDEO


def plays_in_browsers(path: Path) -> bool:
    with open_media(path) as container:
        tracks = container.streams.audio
        codecs = BROWSER_CODECS.get(container.format.name.partition(",")[0], ())
        return (
            path.suffix.lower() in (".wav", ".flac", ".m4a", ".mp4")
            and len(tracks) == 1
            and tracks[0].codec_context is not None
            and tracks[0].codec_context.name in codecs
            and bool(container.duration)
        )


def cut(source: Path, target: Path, start_seconds: float = 0, end_seconds: float = math.inf) -> None:
    """Save a span as AAC in an MP4 file. It ends with the recording at the latest."""
    outputs.check(target, [source])
    last_seconds = min(end_seconds, Recording.of(source).duration_seconds)
    require(start_seconds < last_seconds, f"{source} has no sound from {start_seconds:g} to {end_seconds:g} s.")
    write(source, target, start_seconds, last_seconds, Style())


def write(source: Path, target: Path, start_seconds: float, end_seconds: float, style: Style) -> None:
    """Encode exactly this span, with silence where the recording has no sound."""
    first_seconds = start_seconds - style.lead_samples / style.sound_rate
    blocks = sound.blocks(source, first_seconds, end_seconds, style.sound_rate)
    mp4_writer.write_sound(target, blocks, end_seconds - start_seconds, style)


def waveform(path: Path, start_seconds: float, end_seconds: float) -> Image.Image:
    """A picture of how loud a span is, which stands where a video has a frame."""
    levels = np.zeros(max(round((end_seconds - start_seconds) * WAVE_RATE), WAVE_BARS))
    filled = 0
    for block in sound.blocks(path, start_seconds, end_seconds, WAVE_RATE):
        part = np.abs(block[:, : len(levels) - filled]).max(0)
        levels[filled : filled + len(part)] = part
        filled += len(part)
        if filled == len(levels):
            break
    peaks = np.nan_to_num([part.max() for part in np.array_split(levels, WAVE_BARS)])
    heights = peaks / max(peaks.max(), QUIETEST_WAVE)

    width, height = WAVE_SIZE
    image = Image.new("RGB", WAVE_SIZE, WAVE_COLOURS["paper"])
    pen = ImageDraw.Draw(image)
    for bar, share in enumerate(heights):
        x = (bar + 0.5) * width / WAVE_BARS
        reach = 1 + share * height / 3
        pen.line([x, height / 2 - reach, x, height / 2 + reach], WAVE_COLOURS["ink"], width=3)
    return image
