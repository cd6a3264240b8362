"""Arithmetic on blocks of sound: folding channels to stereo, righting an inverted side, and comparing two sounds."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import zip_longest

import av
import numpy as np

HALF_POWER = math.sqrt(0.5)
LEFT_CHANNELS = ("BL", "SL", "FLC", "TFL", "TBL", "WL")  # as FFmpeg names them
RIGHT_CHANNELS = ("BR", "SR", "FRC", "TFR", "TBR", "WR")
INVERTED_CORRELATION = -0.9  # Real stereo, however wide, seldom comes near this.
TURN_SAMPLES = 256  # A side is turned over gradually, so that it does not click.
SILENT_AMPLITUDE = 1e-4  # Sound that never exceeds this, about three steps of 16 bits, is silence.


def arranged(frame: av.AudioFrame, channels: int, is_surround: bool) -> np.ndarray:
    """A frame of interleaved floats as `[channels, samples]`. Another number of them is folded to stereo."""
    samples = np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1).T
    if len(samples) == channels:
        return samples
    names = tuple(channel.name for channel in frame.layout.channels)
    return _folding(names, channels, is_surround) @ samples


@cache
def _folding(names: tuple[str, ...], channels: int, is_surround: bool) -> np.ndarray:
    """The `[channels, len(names)]` gains. Only the first two rows get any sound."""
    gains = np.zeros((channels, len(names)), np.float32)
    gains[:2] = np.transpose([_stereo_gains(name, is_surround) for name in names])
    return gains


def _stereo_gains(channel: str, is_surround: bool) -> tuple[float, float]:
    """How much of a channel goes to the left and to the right."""
    if channel == "FL":
        return 1, 0
    if channel == "FR":
        return 0, 1
    if channel in LEFT_CHANNELS:
        return HALF_POWER, 0
    if channel in RIGHT_CHANNELS:
        return 0, HALF_POWER
    if channel == "LFE" and is_surround:
        return 0, 0
    return HALF_POWER, HALF_POWER


def evened(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same `[channels, samples]` sound in blocks of `size` samples. The last may be shorter."""
    held: list[np.ndarray] = []
    samples_held = 0
    for block in blocks:
        held.append(block)
        samples_held += block.shape[1]
        while samples_held >= size:
            joined = np.concatenate(held, axis=1)
            yield joined[:, :size]
            held = [joined[:, size:]]
            samples_held -= size
    if samples_held:
        yield np.concatenate(held, axis=1)


def in_phase(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Turn the right side of stereo over while it is the left upside down, since the two would cancel in mono."""
    sign = 0  # of the right side; 0 until the first block has been heard
    for left, right in blocks:
        likeness = correlation(left, right)
        sign_before = sign
        if likeness < INVERTED_CORRELATION:
            sign = -1
        elif likeness > 0 or not sign:
            sign = 1
        gains = np.interp(np.arange(len(right)), [0, TURN_SAMPLES], [sign_before or sign, sign])
        yield np.stack([left, right * gains.astype(np.float32)])


def side_by_side(tracks: Sequence[Iterable[np.ndarray]], channels: Sequence[int]) -> Iterator[np.ndarray]:
    """Stack the evened blocks of several tracks as `[sum(channels), samples]`. A track that has ended is silent."""
    first_rows = np.cumsum([0, *channels])
    for blocks in zip_longest(*tracks):
        samples = max(block.shape[1] for block in blocks if block is not None)
        stacked = np.zeros((sum(channels), samples), np.float32)
        for first_row, block in zip(first_rows, blocks, strict=False):
            if block is not None:
                stacked[first_row : first_row + len(block), : block.shape[1]] = block
        yield stacked


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """From -1 to 1, and 0 if either is constant or empty."""
    if not len(first):
        return 0
    first = first - first.mean()
    second = second - second.mean()
    scale = math.sqrt(float(first @ first) * float(second @ second))
    return float(first @ second) / scale if scale else 0


def loudness(samples: np.ndarray, step_samples: int) -> np.ndarray:
    """The root mean square of each whole step of mono sound."""
    steps = len(samples) // step_samples
    return samples[: steps * step_samples].reshape(steps, step_samples).std(axis=1)
