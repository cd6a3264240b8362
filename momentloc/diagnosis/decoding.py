"""Check that a decoder process gives the frames that were written, and time it."""

import tempfile
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from momentloc.diagnosis.measurement import Measurement, calls_per_second, relative_difference
from momentloc.media import transcoder
from momentloc.media.decoder_process import DecoderProcess, Request
from momentloc.recipes import Resize

HEIGHT = 1080
WIDTH = 1920
FPS = 30
SECONDS = 3
SAMPLE_SIDE = 224
BLOCK_ROWS = 9
BLOCK_COLUMNS = 16
FRAMES_PER_BLOCK = 3  # The picture pans by one block in this many frames, so a frame that is off by one shows.
TOLERANCE = 0.1  # for the codec's loss, and the scaling


def check() -> Measurement:
    picture = _coloured_blocks()
    request = Request(Fraction(1), Resize(SAMPLE_SIDE, SAMPLE_SIDE, SAMPLE_SIDE), sparse=True)  # as `index` samples
    with tempfile.TemporaryDirectory() as folder, closing(DecoderProcess()) as decoder:
        path = Path(folder) / "blocks.mp4"
        transcoder.write(path, (_panned(picture, number) for number in range(SECONDS * FPS)), Fraction(FPS))

        def decode() -> list[np.ndarray]:
            return [frame.copy() for frame in decoder.frames(path, request)]

        found = decode()
        passes_per_second = calls_per_second(decode)

    expected = [_scaled(_panned(picture, second * FPS)) for second in range(SECONDS)]
    return Measurement(
        work=f"one decoder, taking a frame a second from {HEIGHT}p H.264",
        device="cpu",
        precision=None,
        speed=SECONDS * passes_per_second,
        unit="times real time",
        difference=relative_difference(found, expected),
        tolerance=TOLERANCE,
        reference="the frames that were written",
    )


def _coloured_blocks() -> np.ndarray:
    colours = np.random.default_rng(0).integers(256, size=(BLOCK_ROWS, BLOCK_COLUMNS, 3), dtype=np.uint8)
    return colours.repeat(HEIGHT // BLOCK_ROWS, 0).repeat(WIDTH // BLOCK_COLUMNS, 1)  # [HEIGHT, WIDTH, 3]


def _panned(picture: np.ndarray, frame_number: int) -> np.ndarray:
    return np.roll(picture, frame_number * WIDTH // (BLOCK_COLUMNS * FRAMES_PER_BLOCK), axis=1)


def _scaled(frame: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(frame).resize((SAMPLE_SIDE, SAMPLE_SIDE), Image.Resampling.BILINEAR))
