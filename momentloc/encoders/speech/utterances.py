"""Finds where someone speaks in a file's channels, so that Whisper hears each voice once and nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.media import sound_mix

RATE = 16_000  # samples a second
# Sound is transcribed in stretches of about STRETCH_SECONDS. Each is cut in the middle of the quietest QUIET_SECONDS
# of its last CUT_SEARCH_SECONDS.
STRETCH_SECONDS = 240
CUT_SEARCH_SECONDS = 20
QUIET_SECONDS = 0.2
PAUSE_MILLISECONDS = 160  # A pause this long ends an utterance.
MIN_SPEECH_MILLISECONDS = 100  # The detector takes the onset of a noise for speech, but only for an instant.
MAX_UTTERANCE_SECONDS = 15  # A longer one is halved, since the language may change inside it.
PEAK_AMPLITUDE = 0.5  # Quieter sound is raised to this.
FAINT_AMPLITUDE = 0.05  # For the detector, seconds that are fainter are raised to this, by at most MAX_FAINT_GAIN.
MAX_FAINT_GAIN = 30
STEREO_CORRELATION = 0.2  # Two sides that are less alike are separate microphones, or speech beside a timecode signal.
ECHO_CORRELATION = 0.6  # Two channels whose loudness is so alike carry the same voice.
ECHO_STEP_SECONDS = 0.04
MIN_REMAINDER_SECONDS = 1  # Less than this beside an echo is only the detector's margin.


@dataclass(frozen=True, eq=False)
class Utterance:
    """Mono speech with no pause in it."""

    start: int  # in samples, from the start of the file
    samples: np.ndarray

    @property
    def end(self) -> int:
        return self.start + len(self.samples)

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE

    def part(self, start: int, end: int) -> "Utterance":
        """`start` and `end` count from the start of the file."""
        return Utterance(start, self.samples[start - self.start : end - self.start])

    def halves(self) -> list["Utterance"]:
        """It is cut at the quietest point of its middle half."""
        quarter = len(self.samples) // 4
        cut = self.start + quarter + _quiet_point(self.samples[None, quarter:-quarter])
        return [self.part(self.start, cut), self.part(cut, self.end)]


def stretches(blocks: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Join `[channels, samples]` blocks into stretches, and yield each with its start in samples.

    A stretch ends at a quiet point, so that no word is cut.
    """
    held: list[np.ndarray] = []
    samples_held = 0
    samples_given = 0
    for block in blocks:
        held.append(block)
        samples_held += block.shape[1]
        if samples_held >= STRETCH_SECONDS * RATE:
            samples = np.concatenate(held, axis=1)
            tail_start = samples_held - CUT_SEARCH_SECONDS * RATE
            cut = tail_start + _quiet_point(samples[:, tail_start:])
            held = [samples[:, cut:]]
            yield samples_given, samples[:, :cut]
            samples_held -= cut
            samples_given += cut
    if samples_held:
        yield samples_given, np.concatenate(held, axis=1)


def _quiet_point(samples: np.ndarray) -> int:
    """The index of the middle of the quietest QUIET_SECONDS of `[channels, samples]`."""
    window_samples = round(QUIET_SECONDS * RATE)
    total_energy = np.square(samples).sum(axis=0).cumsum(dtype=float)
    window_energy = total_energy[window_samples:] - total_energy[:-window_samples]
    return int(window_energy.argmin()) + window_samples // 2


def find(start: int, stretch: np.ndarray, channel_counts: Sequence[int]) -> dict[int, list[Utterance]]:
    """The utterances of a stretch by their channel, loudest channel first. `channel_counts` has one for each track.

    A voice that reaches several microphones is taken only from the first.
    """
    detected = {channel: _detect(start, samples) for channel, samples in _sources(stretch, channel_counts)}
    loudest_first = sorted(detected, key=lambda channel: -_energy(detected[channel]))
    taken: list[Utterance] = []
    found = {}
    for channel in loudest_first:
        fresh = [part for utterance in detected[channel] for part in _without_echoes(utterance, taken)]
        taken += fresh
        if fresh:
            found[channel] = [part for utterance in fresh for part in shortened(utterance, MAX_UTTERANCE_SECONDS)]
    return found


def shortened(utterance: Utterance, max_seconds: float) -> list[Utterance]:
    if utterance.seconds <= max_seconds:
        return [utterance]
    return [part for half in utterance.halves() for part in shortened(half, max_seconds)]


def raised(samples: np.ndarray) -> np.ndarray:
    """Both the voice detector and Whisper pass over speech that is very quiet."""
    peak = float(np.abs(samples).max(initial=0))
    if not sound_mix.SILENT_AMPLITUDE < peak < PEAK_AMPLITUDE:
        return samples
    return samples * np.float32(PEAK_AMPLITUDE / peak)


def _sources(stretch: np.ndarray, channel_counts: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Each channel with its number. The two sides of ordinary stereo count as one."""
    first = 0
    for count in channel_counts:
        track = stretch[first : first + count]
        if count == 2 and sound_mix.correlation(track[0], track[1]) > STEREO_CORRELATION:
            yield first, track.mean(axis=0)
        else:
            yield from enumerate(track, first)
        first += count


def _detect(start: int, samples: np.ndarray) -> list[Utterance]:
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    if np.abs(samples).max() <= sound_mix.SILENT_AMPLITUDE:
        return []
    options = VadOptions(min_speech_duration_ms=MIN_SPEECH_MILLISECONDS, min_silence_duration_ms=PAUSE_MILLISECONDS)
    spans = get_speech_timestamps(_levelled(raised(samples)), options)
    return [Utterance(start + span["start"], samples[span["start"] : span["end"]]) for span in spans]


def _levelled(samples: np.ndarray) -> np.ndarray:
    """Raise the faint seconds. After a loud voice, the detector misses one that is far from the microphone."""
    starts = np.arange(0, len(samples), RATE)
    peaks = np.maximum.reduceat(np.abs(samples), starts)
    gains = FAINT_AMPLITUDE / peaks.clip(FAINT_AMPLITUDE / MAX_FAINT_GAIN, FAINT_AMPLITUDE)
    # The gain at a border is the lower of its two seconds', so that the start of a loud word is not raised.
    border_gains = np.minimum(gains, np.append(gains[:1], gains[:-1]))
    return samples * np.interp(np.arange(len(samples)), starts, border_gains).astype(np.float32)


def _energy(utterances: Sequence[Utterance]) -> float:
    return sum(float(utterance.samples @ utterance.samples) for utterance in utterances)


def _without_echoes(utterance: Utterance, taken: Sequence[Utterance]) -> list[Utterance]:
    """The parts of an utterance that no other channel has given already."""
    echoed = sorted((other for other in taken if _is_echo(utterance, other)), key=lambda other: other.start)
    if not echoed:
        return [utterance]
    parts = []
    start = utterance.start
    for other in echoed:
        parts.append(utterance.part(start, max(start, other.start)))
        start = max(start, other.end)
    parts.append(utterance.part(start, max(start, utterance.end)))
    return [part for part in parts if part.seconds >= MIN_REMAINDER_SECONDS]


def _is_echo(utterance: Utterance, other: Utterance) -> bool:
    """Whether the two rise and fall together while they overlap."""
    start = max(utterance.start, other.start)
    end = min(utterance.end, other.end)
    # A brief overlap, as when one speaker follows another, can be alike by chance.
    if end - start < min(len(utterance.samples), len(other.samples)) / 2:
        return False
    step_samples = round(ECHO_STEP_SECONDS * RATE)
    ours = sound_mix.loudness(utterance.part(start, end).samples, step_samples)
    theirs = sound_mix.loudness(other.part(start, end).samples, step_samples)
    return sound_mix.correlation(ours, theirs) > ECHO_CORRELATION
