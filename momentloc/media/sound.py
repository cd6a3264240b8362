"""Reads a file's sound, with or without a picture: as one stereo mix to play, or channel by channel to transcribe."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import groupby, islice, takewhile
from pathlib import Path

import av
import numpy as np

from momentloc import files
from momentloc.media import decoder, sound_mix, sound_reader, sound_tracks
from momentloc.media.container import is_broadcast, open_media, picture_track
from momentloc.media.sound_reader import SoundRead
from momentloc.media.sound_tracks import Programme, SoundTrack

RATE = 48_000  # samples a second
BLOCKS_PER_SECOND = 4
# Several tracks are compared over the whole minutes around a clip, so that neighbouring pieces sound alike.
SURVEY_SECONDS = 60
MAX_SURVEY_SECONDS = 600
SURVEY_RATE = 8000
SAME_COURSE = (
    0.6  # Two tracks whose loudness is so correlated are versions of one sound, such as a dub and its original.
)


def origins(path: Path, until_seconds: float, steady: bool = False) -> list[Fraction]:
    """The time on the file's clock that counts as 0, and another for each recording joined on by `until_seconds`.

    `steady` says that the caller knows that the file's clock never jumps.
    """
    with open_media(path) as container:
        if picture_track(container) is None:
            return [Fraction(container.start_time or 0, av.time_base)]
        may_be_joined = is_broadcast(container) and not steady
    frames = decoder.decode(path, on_loss=decoder.ignore_loss)
    if not may_be_joined:
        return [next(frames).origin_seconds]
    horizon_seconds = until_seconds + decoder.MAX_BROADCAST_GAP_SECONDS
    needed = takewhile(lambda frame: frame.start_seconds < horizon_seconds, frames)
    return [origin for origin, _ in groupby(frame.origin_seconds for frame in needed)]


def programmes(path: Path, language: str = "") -> list[Programme]:
    """See `sound_tracks.programmes`."""
    with open_media(path) as container:
        return sound_tracks.programmes(container, language)


def blocks(
    path: Path, start_seconds: float = 0, end_seconds: float = math.inf, rate: int = RATE, steady: bool = False
) -> Iterator[np.ndarray]:
    """Yield `[2, samples]` blocks that follow one another without a gap, from `start_seconds` until the sound ends.

    It does not stop at `end_seconds`: that only says how far the caller will read.
    """
    found = programmes(path)
    tracks = [track for programme in found for track in programme]
    if len(tracks) > 1:
        first_second = SURVEY_SECONDS * math.floor(max(start_seconds, 0) / SURVEY_SECONDS)
        wanted_seconds = min(end_seconds - first_second, MAX_SURVEY_SECONDS)
        survey_seconds = SURVEY_SECONDS * max(math.ceil(wanted_seconds / SURVEY_SECONDS), 1)
        tracks = _tracks_to_play(path, files.stamp(path), first_second, survey_seconds, steady)
    reading = SoundRead(path, tuple(origins(path, end_seconds, steady)), start_seconds, rate, steady)
    for block in _read(reading, tracks, [2] * len(tracks)):
        mixed = block.reshape(len(tracks), 2, -1).sum(axis=0)
        yield mixed.clip(-1, 1)


def channel_counts(programme: Programme) -> list[int]:
    """How many rows each track has in `channels`. Mono has two, since it may turn into stereo midway."""
    return [max(track.channels, 2) for track in programme]


def channels(path: Path, programme: Programme, rate: int) -> Iterator[np.ndarray]:
    """Yield all the sound of a programme, unmixed, in `[sum(channel_counts(programme)), samples]` blocks."""
    reading = SoundRead(path, tuple(origins(path, math.inf)), start_seconds=0, rate=rate, steady=False)
    return _read(reading, programme, channel_counts(programme))


def _read(reading: SoundRead, tracks: Sequence[SoundTrack], counts: Sequence[int]) -> Iterator[np.ndarray]:
    readers = []
    for track, count in zip(tracks, counts, strict=True):
        decoded = sound_reader.blocks(reading, track, count)
        even = sound_mix.evened(decoded, reading.rate // BLOCKS_PER_SECOND)
        finite = (np.nan_to_num(block, posinf=0, neginf=0) for block in even)  # A file of floats can hold anything.
        readers.append(sound_mix.in_phase(finite) if count == 2 else finite)
    return sound_mix.side_by_side(readers, counts)


@lru_cache(16)
def _tracks_to_play(path: Path, stamp: str, first_second: int, seconds: int, steady: bool) -> list[SoundTrack]:
    """The tracks of the first programme that is not silent in a span, less those that are versions of an earlier one.

    `stamp` is only there to keep the cache from answering for a file that has changed.
    """
    origins_seconds = tuple(origins(path, first_second + seconds, steady))
    reading = SoundRead(path, origins_seconds, first_second, SURVEY_RATE, steady)
    found = programmes(path)
    for programme in found:
        courses = _courses(reading, programme, seconds)
        kept: dict[SoundTrack, np.ndarray] = {}
        for track, course in zip(programme, courses, strict=True):
            is_version = any(sound_mix.correlation(course, other) > SAME_COURSE for other in kept.values())
            if not is_version:
                kept[track] = course
        if courses.max(initial=0) > sound_mix.SILENT_AMPLITUDE:
            return list(kept)
    return list(found[0])


def _courses(reading: SoundRead, programme: Programme, seconds: int) -> np.ndarray:
    """How loud each track is in each half second, as `[tracks, steps]`."""
    stacked = _read(reading, programme, [2] * len(programme))
    steps = sound_mix.evened(stacked, reading.rate // 2)
    levels = [step.reshape(len(programme), -1).std(axis=1) for step in islice(steps, 2 * seconds)]
    return np.reshape(levels, (-1, len(programme))).T
