"""From a frame's own colour encoding to ordinary 8-bit RGB. The numbers are those of ITU-T H.273."""

from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import VideoReformatter

BT709, UNSPECIFIED, RESERVED = 1, 2, 3
BT601, BT601_NTSC, BT2020, BT2020_CONSTANT_LUMINANCE = 5, 6, 9, 10
PQ, HLG = 16, 18
LIMITED_RANGE, FULL_RANGE = 1, 2
PLAIN_MATRICES = (BT709, 4, BT601, BT601_NTSC, 7, BT2020)  # those that FFmpeg's scaler converts


@dataclass(frozen=True)
class Tags:
    """What tells a player how to show a video's numbers."""

    matrix: int = UNSPECIFIED
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED

    @classmethod
    def after_rendering(cls, frame: av.VideoFrame) -> "Tags":
        if is_hdr(frame):
            return cls(BT709, BT709, BT709)
        plain = frame.colorspace in (*PLAIN_MATRICES, UNSPECIFIED)
        return cls(frame.colorspace if plain else BT709, frame.color_primaries, frame.color_trc)


def is_hdr(frame: av.VideoFrame | av.VideoCodecContext) -> bool:
    return frame.color_trc in (PQ, HLG)


def can_render(frame: av.VideoFrame) -> bool:
    if frame.colorspace == BT2020_CONSTANT_LUMINANCE:
        return not is_hdr(frame)
    return frame.colorspace in (0, UNSPECIFIED, RESERVED, *PLAIN_MATRICES) or frame.format.is_rgb


def to_rgb(scaler: VideoReformatter, frame: av.VideoFrame, width: int, height: int, interpolation: str) -> np.ndarray:
    """`[height, width, 3]`. Keep the scaler: for HDR, it takes seconds to build its table."""
    if frame.colorspace == RESERVED:
        frame.colorspace = UNSPECIFIED
    if frame.colorspace == BT2020_CONSTANT_LUMINANCE:
        planes = scaler.reformat(
            frame, width, height, "yuv444p16le", BT2020, BT2020, interpolation, frame.color_range, LIMITED_RANGE
        )
        return _from_constant_luminance(planes.to_ndarray())
    standard = BT709 if is_hdr(frame) else None
    return scaler.reformat(
        frame,
        width,
        height,
        "rgb24",
        interpolation=interpolation,
        dst_color_trc=standard,
        dst_color_primaries=standard,
        threads=1,
    ).to_ndarray()


def from_rgb(scaler: VideoReformatter, image: np.ndarray, width: int, height: int, tags: Tags) -> av.VideoFrame:
    matrix = BT601 if tags.matrix in (UNSPECIFIED, BT601_NTSC) else tags.matrix  # as `to_rgb` assumes
    frame = av.VideoFrame.from_ndarray(image, "rgb24")
    return scaler.reformat(frame, width, height, "yuv420p", dst_colorspace=matrix, dst_color_range=LIMITED_RANGE)


def _from_constant_luminance(pixels: np.ndarray) -> np.ndarray:
    """Table 4 of BT.2020, inverted: green is found in linear light. FFmpeg's scaler has no such path."""
    luma = (pixels[..., 0] / 256 - 16) / 219
    blue_difference, red_difference = ((pixels[..., plane] / 256 - 128) / 224 for plane in (1, 2))
    blue = luma + blue_difference * np.where(blue_difference <= 0, 1.9404, 1.5816)
    red = luma + red_difference * np.where(red_difference <= 0, 1.7184, 0.9936)
    light = ((_to_light(luma) - 0.2627 * _to_light(red) - 0.0593 * _to_light(blue)) / 0.678).clip(0, 1)
    green = np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)
    return (255 * np.stack([red, green, blue], -1).clip(0, 1)).round().astype(np.uint8)


def _to_light(signal: np.ndarray) -> np.ndarray:
    signal = signal.clip(0, 1)
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))
