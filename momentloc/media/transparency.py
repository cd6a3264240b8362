"""Lays a picture that has transparent parts on a plain background. What is stored under those parts is arbitrary."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

BACKGROUND = 128  # Mid grey, on which both white and black titles show.
NEARLY_OPAQUE = 250  # of 255; scaling and lossy codecs leave an opaque picture a little under the top
# FFmpeg's own decoders of these codecs drop the alpha, which WebM stores beside each frame.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


def decoder_of(stream: VideoStream) -> av.VideoCodecContext:
    """The stream's own decoder, unless that would drop its alpha."""
    codec = stream.codec_context
    tags = {name.lower(): text for name, text in stream.metadata.items()}
    if tags.get("alpha_mode") != "1" or codec.name not in ALPHA_DECODERS:
        return codec
    decoder = av.CodecContext.create(ALPHA_DECODERS[codec.name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = codec.thread_count
    return decoder


def opacity(scaler: VideoReformatter, frame: av.VideoFrame, width: int, height: int) -> np.ndarray | None:
    """`[height, width, 1]` from 0 to 1, or None if nothing in the frame is transparent."""
    if not any(component.is_alpha for component in frame.format.components):
        return None
    alpha = scaler.reformat(frame, width, height, "rgba", threads=1).to_ndarray()[..., 3:]
    # Programs on Windows write 32-bit pictures whose fourth byte is an unused zero.
    is_unused = frame.format.name == "bgra" and not alpha.any()
    if is_unused or alpha.min() >= NEARLY_OPAQUE:
        return None
    return alpha / np.float32(255)


def on_background(image: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Both the image and the result are `[height, width, 3]` RGB bytes."""
    blended = opacity * image + (1 - opacity) * BACKGROUND
    return blended.round().astype(np.uint8)
