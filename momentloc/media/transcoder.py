"""Writes H.264 video: cut clips, and copies that a browser can play."""

import logging
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np

from momentloc import outputs
from momentloc.errors import require
from momentloc.media import colour, frame_times, interlacing, mp4_writer, sound
from momentloc.media.container import ROUNDING_SECONDS, open_video, sound_track
from momentloc.media.decoder import Shown
from momentloc.media.frame_times import EDGE_SECONDS
from momentloc.media.frames import Sampler
from momentloc.media.mp4_writer import Style, TimedImage
from momentloc.media.projection import Projection, has_mesh

log = logging.getLogger(__name__)

# What every browser decodes. The video codecs are listed by the file's suffix.
BROWSER_CODECS = {".mp4": ("h264",), ".m4v": ("h264",), ".webm": ("vp8", "vp9")}
BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
BROWSER_SOUND = ("aac", "mp3", "mp3float", "opus", "libopus", "vorbis")

CLIP = Style()
# Someone is waiting for each piece and will only watch it, so speed beats quality. At this rate of sound, four seconds
# are a whole number of AAC's packets, so that pieces join without a gap or an overlap.
PIECE = Style(longest_side=1280, preset="ultrafast", crf=24, sound_rate=32_000, is_piece=True)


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
            and not interlacing.is_declared(codec)  # Browsers show both fields at once.
            and expected_format in container.format.name
            and len(container.streams.video) == 1
            and len(sound_tracks) <= 1  # Browsers differ in which of several tracks they play.
            and all(track.codec_context and track.codec_context.name in BROWSER_SOUND for track in sound_tracks)
            and bool(container.duration)
            and abs(start_seconds) < ROUNDING_SECONDS  # We count from the first frame, and a browser may not.
        )


def transcode(
    source: Path,
    target: Path,
    start_seconds: float = 0,
    end_seconds: float = math.inf,
    style: Style = CLIP,
    steady: bool = False,
) -> None:
    """Re-encode every frame that is on show during a span as upright H.264, with its sound. Damage is stepped over.

    `steady` says that the caller knows that the source's clock never jumps.
    """
    outputs.check(target, [source])
    with open_video(source) as (container, stream):
        fps = frame_times.usual_rate(stream)
        has_sound = sound_track(container) is not None
    decoded = interlacing.removed(frame_times.shown_from(source, start_seconds, steady))
    remaining = frame_times.within(decoded, fps, start_seconds, end_seconds)
    first = next(remaining, None)
    require(
        first and start_seconds < end_seconds, f"{source} has no frames from {start_seconds:g} to {end_seconds:g} s."
    )
    assert first
    renderer = Sampler([], Fraction(1), longest_side=style.longest_side)
    pictures = _rendered(chain([first], remaining), renderer)
    if style.is_piece:
        zero_seconds = Fraction(start_seconds)
        pictures = _timed_as_piece(pictures, zero_seconds, Fraction(end_seconds))
    else:
        # The span may start inside a frame, which the clip shows from its beginning. The sound goes back as far.
        zero_seconds = first.start_seconds
        pictures = _timed_as_clip(pictures, zero_seconds, fps)
    sound_blocks = None
    if has_sound:
        sound_start_seconds = float(zero_seconds) - style.lead_samples / style.sound_rate
        sound_blocks = sound.blocks(source, sound_start_seconds, end_seconds, style.sound_rate, steady)
    tags = colour.Tags.after_rendering(first.frame)
    projection = None if style.is_piece else _projection_to_carry(source, first)
    mp4_writer.write(target, pictures, fps, sound_blocks, tags, style, projection)
    if renderer.saw_transparency and not style.is_piece:
        log.warning("H.264 cannot hold the alpha channel of %s, so its transparent parts are grey in the clip", source)


def write(path: Path, frames: Iterable[np.ndarray], fps: Fraction) -> None:
    """Write a silent MP4 file from `[height, width, 3]` RGB frames."""
    pictures = (TimedImage(image, number / fps, (number + 1) / fps) for number, image in enumerate(frames))
    mp4_writer.write(path, pictures, fps, None, colour.Tags(), CLIP)


def _projection_to_carry(source: Path, first: Shown) -> Projection | None:
    projection = Projection.of(first.frame)
    is_lost = not projection.is_writable if projection else has_mesh(source)
    if is_lost:
        log.warning("The fisheye or other lens projection of %s cannot be written, so the clip plays flat", source)
        return None
    return projection


def _rendered(frames: Iterable[Shown], renderer: Sampler) -> Iterator[TimedImage]:
    rendered_frame = None
    for shown in frames:
        if shown.frame is not rendered_frame:
            image = renderer.render(shown)
            rendered_frame = shown.frame
        yield TimedImage(image, shown.start_seconds, shown.end_seconds)


def _timed_as_clip(pictures: Iterable[TimedImage], zero_seconds: Fraction, fps: Fraction) -> Iterator[TimedImage]:
    """Count time from `zero_seconds`. Stamps that a container rounded are mended, so that a steady rate stays so."""

    def in_clip(seconds: Fraction) -> Fraction:
        elapsed_seconds = seconds - zero_seconds
        steady_seconds = round(elapsed_seconds * fps) / fps
        return steady_seconds if abs(steady_seconds - elapsed_seconds) < EDGE_SECONDS else elapsed_seconds

    for picture in pictures:
        yield TimedImage(picture.image, in_clip(picture.start_seconds), in_clip(picture.end_seconds))


def _timed_as_piece(
    pictures: Iterable[TimedImage], start_seconds: Fraction, end_seconds: Fraction
) -> Iterator[TimedImage]:
    """Count time from `start_seconds`, and fill the piece exactly. A frame across a border is in both pieces."""

    def in_piece(seconds: Fraction) -> Fraction:
        if seconds <= start_seconds + EDGE_SECONDS:
            return Fraction(0)
        if seconds >= end_seconds - EDGE_SECONDS:
            return end_seconds - start_seconds
        return seconds - start_seconds

    for picture in pictures:
        yield TimedImage(picture.image, in_piece(picture.start_seconds), in_piece(picture.end_seconds))
