"""Write video: cut clips, and copies that a browser can play."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path

import av
import numpy as np

from momentloc import files
from momentloc.extractors import decoding
from momentloc.extractors.decoding import VideoError
from momentloc.extractors.frames import Sampler

AUDIO_RATE = 48_000
MAX_FPS = Fraction(60)
BROWSER_CODECS = {".mp4": ("h264",), ".m4v": ("h264",), ".webm": ("vp8", "vp9")}


def plays_in_browsers(path: Path) -> bool:
    """Whether every browser decodes it, with its clock starting where ours does."""
    with decoding.open_video(path) as (container, stream):
        return (
            stream.codec_context.name in BROWSER_CODECS.get(path.suffix.lower(), ())
            and stream.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
            and ("webm" in container.format.name) == (path.suffix.lower() == ".webm")
            and container.format.name != "mpegts"
            and len(container.streams.video) == 1
            and bool(container.duration)
            and abs(float((stream.start_time or 0) * (stream.time_base or 0))) < 0.1
        )


def transcode(source: Path, target: Path, start_seconds: float = 0, end_seconds: float = math.inf) -> None:
    """Re-encode a span as upright H.264 with its sound, so that the cut is exact."""
    with decoding.open_video(source) as (container, stream):
        fps = min(Fraction(stream.average_rate or stream.guessed_rate or 25).limit_denominator(1001), MAX_FPS)
        origin = float((stream.start_time or 0) * (stream.time_base or 0))
        has_sound = any(audio.codec_context for audio in container.streams.audio[:1])
    shown = dropwhile(
        lambda frame: frame.end_seconds - decoding.ROUNDING_SECONDS <= start_seconds, decoding.decode(source)
    )
    frames = Sampler(shown, fps, first_seconds=end_seconds, start_seconds=start_seconds)
    sound = _sound(source, origin + start_seconds, origin + end_seconds) if has_sound else None
    write(target, frames, fps, sound)


def write(
    path: Path, frames: Iterable[np.ndarray], fps: Fraction, sound: Iterator[av.AudioFrame] | None = None
) -> None:
    images = iter(frames)
    if (first := next(images, None)) is None:
        raise VideoError(path, "there are no frames in that span")
    with (
        files.atomic(path) as scratch,
        av.open(str(scratch.absolute()), "w", "mp4", {"movflags": "faststart"}) as output,
    ):
        video = output.add_stream("libx264", fps, {"preset": "veryfast", "crf": "20"})
        assert isinstance(video, av.VideoStream)
        video.height, video.width = (side + side % 2 for side in first.shape[:2])  # 4:2:0 needs even sides
        video.pix_fmt, video.gop_size = "yuv420p", round(2 * fps) or 1
        audio = output.add_stream("aac", AUDIO_RATE) if sound else None
        heard_samples = 0
        for index, image in enumerate(chain([first], images)):
            output.mux(video.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            while sound and audio and heard_samples < (index + 1) / fps * AUDIO_RATE and (block := next(sound, None)):
                block.pts, block.time_base = heard_samples, Fraction(1, AUDIO_RATE)
                heard_samples += block.samples
                output.mux(audio.encode(block))
        output.mux(video.encode())
        if audio:
            output.mux(audio.encode())


def _sound(path: Path, start_seconds: float, end_seconds: float) -> Iterator[av.AudioFrame]:
    resampler = av.AudioResampler("fltp", "stereo", AUDIO_RATE)
    with decoding.open_video(path) as (container, _):
        try:
            for frame in container.decode(audio=0):
                if (frame.time or 0) >= end_seconds:
                    return
                if (frame.time or 0) >= start_seconds:
                    yield from resampler.resample(frame)
        except (av.FFmpegError, ValueError):
            return  # the picture is still worth having
