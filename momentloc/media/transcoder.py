"""Write video: cut clips, and copies that a browser can play."""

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

BROWSER_CODECS = {".mp4": ("h264",), ".m4v": ("h264",), ".webm": ("vp8", "vp9")}
BROWSER_SOUND = ("aac", "mp3", "mp3float", "opus", "libopus", "vorbis")
UNTAGGED = colour.Tags()


def plays_in_browsers(path: Path) -> bool:
    """Whether every browser decodes it, with its clock starting where ours does."""
    with open_video(path) as (container, stream):
        tracks = container.streams.audio
        return (
            stream.codec_context.name in BROWSER_CODECS.get(path.suffix.lower(), ())
            and stream.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
            and not colour.is_hdr(stream.codec_context)
            and ("webm" if path.suffix.lower() == ".webm" else "mp4") in container.format.name
            and len(container.streams.video) == 1
            and len(tracks) <= 1  # browsers differ in which of several they take
            and all(track.codec_context and track.codec_context.name in BROWSER_SOUND for track in tracks)
            and bool(container.duration)
            and abs(float((stream.start_time or 0) * (stream.time_base or 0))) < 0.1
        )


@dataclass(frozen=True)
class Style:
    longest_side: float = math.inf
    most_fps: Fraction = Fraction(60)
    encoder: tuple[tuple[str, str], ...] = (("preset", "veryfast"), ("crf", "20"))
    layout: str = "faststart"


CLIP = Style()
# A piece of a stream that a browser joins to others. It is wanted at once, and only watched.
PIECE = Style(1280, Fraction(30), (("preset", "ultrafast"), ("crf", "24")), "empty_moov+default_base_moof")


def transcode(
    source: Path,
    target: Path,
    start_seconds: float = 0,
    end_seconds: float = math.inf,
    style: Style = CLIP,
    steady: bool = False,
) -> None:
    """Re-encode a span as upright H.264 with its sound, so that the cut is exact. Damage is stepped over."""
    outputs.check(target, [source])
    with open_video(source) as (container, stream):
        fps, has_sound = min(frame_rate(stream), style.most_fps), sound_track(container) is not None
    shown = shown_from(source, start_seconds, steady)
    first = next(shown, None)
    require(
        first and start_seconds < end_seconds, f"{source} has no frames from {start_seconds:g} to {end_seconds:g} s."
    )
    assert first
    frames = Sampler(chain([first], shown), fps, None, end_seconds, start_seconds, style.longest_side)
    blocks = None
    if has_sound:
        # The cut falls inside a frame, which the clip shows from its beginning. The sound must go back as far.
        into_frame = max(start_seconds - float(first.start_seconds - ROUNDING_SECONDS), 0) % float(1 / fps)
        blocks = sound.blocks(source, start_seconds - into_frame, end_seconds, steady=steady)
    write(target, frames, fps, blocks, colour.Tags.after_rendering(first.frame), style)


def shown_from(source: Path, seconds: float, steady: bool) -> Iterator[Shown]:
    """The frame on show at a time, and those after it."""
    frames = decoder.decode(source, on_loss=lambda _: None, from_seconds=seconds, steady=steady)
    return dropwhile(lambda frame: frame.end_seconds - ROUNDING_SECONDS <= seconds, frames)


def write(
    path: Path,
    frames: Iterable[np.ndarray],
    fps: Fraction,
    sound_blocks: Iterator[np.ndarray] | None = None,
    tags: colour.Tags = UNTAGGED,
    style: Style = CLIP,
) -> None:
    images, scaler = iter(frames), VideoReformatter()
    first = next(images)
    with (
        outputs.writing(path) as scratch,
        av.open(str(scratch.absolute()), "w", "mp4", {"movflags": style.layout}) as output,
    ):
        video = _add_picture(output, first, fps, tags, style)
        track = _SoundTrack(output, sound_blocks) if sound_blocks else None
        for count, image in enumerate(chain([first], images), 1):
            frame = colour.from_rgb(scaler, image, video.codec_context.width, video.codec_context.height, tags)
            frame.colorspace, frame.color_primaries, frame.color_trc = tags.matrix, tags.primaries, tags.transfer
            output.mux(video.encode(frame))
            if track:
                track.fill_to(round(count / fps * sound.RATE))
        output.mux(video.encode())
        if track:
            output.mux(track.stream.encode())


def _add_picture(
    output: av.container.OutputContainer, image: np.ndarray, fps: Fraction, tags: colour.Tags, style: Style
) -> av.VideoStream:
    video = output.add_stream("libx264", fps, dict(style.encoder))
    assert isinstance(video, av.VideoStream)
    codec = video.codec_context
    codec.height, codec.width = (side + side % 2 for side in image.shape[:2])  # 4:2:0 needs even sides
    codec.pix_fmt = "yuv420p"
    codec.gop_size = round(2 * fps) or 1
    codec.colorspace, codec.color_primaries, codec.color_trc = tags.matrix, tags.primaries, tags.transfer
    codec.color_range = colour.LIMITED_RANGE
    return video


class _SoundTrack:
    """Encodes exactly as much sound as there is picture."""

    def __init__(self, output: av.container.OutputContainer, blocks: Iterator[np.ndarray]) -> None:
        self.output, self.blocks = output, blocks
        self.stream = output.add_stream("aac", sound.RATE)
        self.samples, self.waiting = 0, np.zeros((2, 0), np.float32)

    def fill_to(self, samples: int) -> None:
        while wanted := samples - self.samples:
            if not self.waiting.size:
                self.waiting = next(self.blocks, np.zeros((2, wanted), np.float32))
            block, self.waiting = self.waiting[:, :wanted], self.waiting[:, wanted:]
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = sound.RATE, self.samples, Fraction(1, sound.RATE)
            self.samples += frame.samples
            self.output.mux(self.stream.encode(frame))
