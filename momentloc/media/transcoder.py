"""Writes H.264 video: cut clips, and copies that a browser can play."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from momentloc import outputs
from momentloc.errors import require
from momentloc.media import colour, decoder, sound
from momentloc.media.container import ROUNDING_SECONDS, frame_rate, open_video, sound_track
from momentloc.media.decoder import Shown
from momentloc.media.frames import Sampler

# What every browser decodes. The video codecs are listed by the file's suffix.
BROWSER_CODECS = {".mp4": ("h264",), ".m4v": ("h264",), ".webm": ("vp8", "vp9")}
BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
BROWSER_SOUND = ("aac", "mp3", "mp3float", "opus", "libopus", "vorbis")
MAX_START_SECONDS = 0.1  # If the first frame is stamped further from 0, a browser's clock would differ from ours.
KEY_FRAME_SECONDS = 2  # the longest time between the key frames that we write
UNTAGGED = colour.Tags()


def plays_in_browsers(path: Path) -> bool:
    """Whether every browser decodes this file, with its clock starting where ours does."""
    suffix = path.suffix.lower()
    expected_format = "webm" if suffix == ".webm" else "mp4"
    with open_video(path) as (container, stream):
        codec = stream.codec_context
        sound_tracks = container.streams.audio
        start_seconds = float((stream.start_time or 0) * (stream.time_base or 0))
        return (
            codec.name in BROWSER_CODECS.get(suffix, ())
            and codec.pix_fmt in BROWSER_PIXEL_FORMATS
            and not colour.is_hdr(codec)
            and expected_format in container.format.name
            and len(container.streams.video) == 1
            and len(sound_tracks) <= 1  # Browsers differ in which of several tracks they play.
            and all(track.codec_context and track.codec_context.name in BROWSER_SOUND for track in sound_tracks)
            and bool(container.duration)
            and abs(start_seconds) < MAX_START_SECONDS
        )


@dataclass(frozen=True)
class Style:
    """The size, quality and layout of a video that is written."""

    longest_side: float = math.inf  # in pixels
    max_fps: Fraction = Fraction(60)
    preset: str = "veryfast"  # x264's trade of speed against size
    crf: int = 20  # x264's quality; lower is better
    movflags: str = "faststart"  # FFmpeg's options for the layout of an MP4 file


CLIP = Style()
# A browser joins pieces into a stream. Someone is waiting for each and will only watch it, so speed beats quality.
PIECE = Style(
    longest_side=1280, max_fps=Fraction(30), preset="ultrafast", crf=24, movflags="empty_moov+default_base_moof"
)


def transcode(
    source: Path,
    target: Path,
    start_seconds: float = 0,
    end_seconds: float = math.inf,
    style: Style = CLIP,
    steady: bool = False,
) -> None:
    """Re-encode a span as upright H.264 with its sound, so that the cut is exact. Damage is stepped over.

    `steady` says that the caller knows that the source's clock never jumps.
    """
    outputs.check(target, [source])
    with open_video(source) as (container, stream):
        fps = min(frame_rate(stream), style.max_fps)
        has_sound = sound_track(container) is not None
    shown = shown_from(source, start_seconds, steady)
    first = next(shown, None)
    require(
        first and start_seconds < end_seconds, f"{source} has no frames from {start_seconds:g} to {end_seconds:g} s."
    )
    assert first
    frames = Sampler(
        chain([first], shown),
        fps,
        first_seconds=end_seconds,
        start_seconds=start_seconds,
        longest_side=style.longest_side,
    )
    sound_blocks = None
    if has_sound:
        # The cut falls inside a frame, which the clip shows from its beginning. The sound must go back as far.
        frame_start_seconds = float(first.start_seconds - ROUNDING_SECONDS)
        into_frame_seconds = max(start_seconds - frame_start_seconds, 0) % float(1 / fps)
        sound_blocks = sound.blocks(source, start_seconds - into_frame_seconds, end_seconds, steady=steady)
    tags = colour.Tags.after_rendering(first.frame)
    write(target, frames, fps, sound_blocks, tags, style)


def shown_from(source: Path, seconds: float, steady: bool) -> Iterator[Shown]:
    """The frame on show at a time, and those after it. Damage is stepped over."""
    frames = decoder.decode(source, on_loss=decoder.ignore_loss, from_seconds=seconds, steady=steady)
    return dropwhile(lambda frame: frame.end_seconds - ROUNDING_SECONDS <= seconds, frames)


def write(
    path: Path,
    frames: Iterable[np.ndarray],
    fps: Fraction,
    sound_blocks: Iterator[np.ndarray] | None = None,
    tags: colour.Tags = UNTAGGED,
    style: Style = CLIP,
) -> None:
    """Write an MP4 file from `[height, width, 3]` RGB frames and `[2, samples]` blocks of sound."""
    images = iter(frames)
    first_image = next(images)
    scaler = VideoReformatter()
    with (
        outputs.writing(path) as scratch,
        av.open(str(scratch.absolute()), "w", "mp4", {"movflags": style.movflags}) as output,
    ):
        video = _add_video_stream(output, first_image, fps, tags, style)
        sound_writer = _SoundWriter(output, sound_blocks) if sound_blocks else None
        for frame_count, image in enumerate(chain([first_image], images), 1):
            frame = colour.from_rgb(scaler, image, video.codec_context.width, video.codec_context.height, tags)
            _apply_tags(frame, tags)
            output.mux(video.encode(frame))
            if sound_writer:
                sound_writer.fill_to(round(frame_count / fps * sound.RATE))
        # Encoding nothing makes an encoder give up what it still holds.
        output.mux(video.encode())
        if sound_writer:
            output.mux(sound_writer.stream.encode())


def _add_video_stream(
    output: av.container.OutputContainer, image: np.ndarray, fps: Fraction, tags: colour.Tags, style: Style
) -> av.VideoStream:
    video = output.add_stream("libx264", fps, {"preset": style.preset, "crf": str(style.crf)})
    assert isinstance(video, av.VideoStream)
    codec = video.codec_context
    height, width = image.shape[:2]
    # The pixel format 4:2:0 needs even sides.
    codec.height = height + height % 2
    codec.width = width + width % 2
    codec.pix_fmt = "yuv420p"
    codec.gop_size = round(KEY_FRAME_SECONDS * fps) or 1
    _apply_tags(codec, tags)
    codec.color_range = colour.LIMITED_RANGE
    return video


def _apply_tags(target: av.VideoFrame | av.VideoCodecContext, tags: colour.Tags) -> None:
    target.colorspace = tags.matrix
    target.color_primaries = tags.primaries
    target.color_trc = tags.transfer


class _SoundWriter:
    """Encodes exactly as much sound as there is picture, and adds silence if the sound runs out."""

    def __init__(self, output: av.container.OutputContainer, blocks: Iterator[np.ndarray]) -> None:
        self.output = output
        self.blocks = blocks
        self.stream = output.add_stream("aac", sound.RATE)
        self.samples_written = 0
        self.waiting = np.zeros((2, 0), np.float32)  # [2, samples]: the unwritten rest of the last block

    def fill_to(self, total_samples: int) -> None:
        while self.samples_written != total_samples:
            samples_wanted = total_samples - self.samples_written
            if not self.waiting.size:
                silence = np.zeros((2, samples_wanted), np.float32)
                self.waiting = next(self.blocks, silence)
            block = self.waiting[:, :samples_wanted]
            self.waiting = self.waiting[:, samples_wanted:]
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", "stereo")
            frame.sample_rate = sound.RATE
            frame.pts = self.samples_written
            frame.time_base = Fraction(1, sound.RATE)
            self.samples_written += frame.samples
            self.output.mux(self.stream.encode(frame))
