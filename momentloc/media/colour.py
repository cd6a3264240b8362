"""Converts between a frame's own colour encoding and ordinary 8-bit RGB."""

from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import VideoReformatter

# The numbers that ITU-T H.273 gives to colour matrices. BT709 and UNSPECIFIED also number primaries and transfers.
IDENTITY = 0
BT709 = 1
UNSPECIFIED = 2
RESERVED = 3
FCC = 4
BT601 = 5
BT601_NTSC = 6
SMPTE_240M = 7
BT2020 = 9
BT2020_CONSTANT_LUMINANCE = 10
PLAIN_MATRICES = (BT709, FCC, BT601, BT601_NTSC, SMPTE_240M, BT2020)  # those that FFmpeg's scaler converts

# The numbers of the two HDR transfer functions.
PQ = 16
HLG = 18

# FFmpeg's numbers for the range of a frame's values.
LIMITED_RANGE = 1
FULL_RANGE = 2


@dataclass(frozen=True)
class Tags:
    """The colour tags that tell a player how to show a video's pixel values."""

    matrix: int = UNSPECIFIED
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED

    @classmethod
    def after_rendering(cls, frame: av.VideoFrame) -> "Tags":
        """The tags for a copy of this frame that has been through `to_rgb`."""
        if is_hdr(frame):
            return cls(BT709, BT709, BT709)
        keeps_matrix = frame.colorspace in (*PLAIN_MATRICES, UNSPECIFIED)
        matrix = frame.colorspace if keeps_matrix else BT709
        return cls(matrix, frame.color_primaries, frame.color_trc)


def is_hdr(frame: av.VideoFrame | av.VideoCodecContext) -> bool:
    return frame.color_trc in (PQ, HLG)


def can_render(frame: av.VideoFrame) -> bool:
    """Whether `to_rgb` can convert this frame."""
    if frame.colorspace == BT2020_CONSTANT_LUMINANCE:
        return not is_hdr(frame)
    return frame.colorspace in (IDENTITY, UNSPECIFIED, RESERVED, *PLAIN_MATRICES) or frame.format.is_rgb


def to_rgb(scaler: VideoReformatter, frame: av.VideoFrame, width: int, height: int, interpolation: str) -> np.ndarray:
    """The frame as `[height, width, 3]` RGB bytes. Reuse the scaler: for HDR, it takes seconds to build its table."""
    if frame.colorspace == RESERVED:
        frame.colorspace = UNSPECIFIED
    if frame.colorspace == BT2020_CONSTANT_LUMINANCE:
        planes = scaler.reformat(
            frame,
            width,
            height,
            "yuv444p16le",
            src_colorspace=BT2020,
            dst_colorspace=BT2020,
            interpolation=interpolation,
            src_color_range=frame.color_range,
            dst_color_range=LIMITED_RANGE,
        )
        return _from_constant_luminance(planes.to_ndarray())
    target_standard = BT709 if is_hdr(frame) else None
    rgb = scaler.reformat(
        frame,
        width,
        height,
        "rgb24",
        interpolation=interpolation,
        dst_color_trc=target_standard,
        dst_color_primaries=target_standard,
        threads=1,
    )
    return rgb.to_ndarray()


def from_rgb(scaler: VideoReformatter, image: np.ndarray, width: int, height: int, tags: Tags) -> av.VideoFrame:
    """`[height, width, 3]` RGB bytes as a frame that an H.264 encoder takes."""
    matrix = BT601 if tags.matrix in (UNSPECIFIED, BT601_NTSC) else tags.matrix  # as `to_rgb` assumes
    frame = av.VideoFrame.from_ndarray(image, "rgb24")
    return scaler.reformat(frame, width, height, "yuv420p", dst_colorspace=matrix, dst_color_range=LIMITED_RANGE)


def _from_constant_luminance(pixels: np.ndarray) -> np.ndarray:
    """`[height, width, 3]` 16-bit YUV to RGB bytes, which FFmpeg's scaler cannot do for this matrix.

    This inverts table 4 of BT.2020, which has the numbers. Green is found in linear light.
    """
    luma = (pixels[..., 0] / 256 - 16) / 219
    blue_difference = (pixels[..., 1] / 256 - 128) / 224
    red_difference = (pixels[..., 2] / 256 - 128) / 224
    blue = luma + blue_difference * np.where(blue_difference <= 0, 1.9404, 1.5816)
    red = luma + red_difference * np.where(red_difference <= 0, 1.7184, 0.9936)
    green_light = (_to_light(luma) - 0.2627 * _to_light(red) - 0.0593 * _to_light(blue)) / 0.678
    green = _to_signal(green_light)
    rgb = np.stack([red, green, blue], -1).clip(0, 1)
    return (255 * rgb).round().astype(np.uint8)


def _to_light(signal: np.ndarray) -> np.ndarray:
    signal = signal.clip(0, 1)
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))


def _to_signal(light: np.ndarray) -> np.ndarray:
    light = light.clip(0, 1)
    return np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)
