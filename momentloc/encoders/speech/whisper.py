"""Transcribes speech with Whisper through CTranslate2, a few minutes of sound at a time."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from momentloc import downloads, files
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media import sound
from momentloc.media.lines import Line, sentences

log = logging.getLogger(__name__)

COPIED = ["tokenizer.json", "preprocessor_config.json"]  # The converted model needs these unchanged.
FILES = ["config.json", "generation_config.json", "tokenizer_config.json", *COPIED, "model.safetensors"]
CURE = "Give --set speech_model= the name or the folder of a Whisper model in transformers' layout."
RATE = 16_000  # samples a second
# Sound is transcribed in stretches of about STRETCH_SECONDS. Each is cut in the middle of the quietest QUIET_SECONDS
# of its last CUT_SEARCH_SECONDS.
STRETCH_SECONDS = 240
CUT_SEARCH_SECONDS = 20
QUIET_SECONDS = 0.4
BATCH_SEGMENTS = 8
SURE_OF_LANGUAGE = 0.7  # A language that is detected with more than this probability is kept for the rest of the video.
# These are Whisper's own thresholds for text that it has invented. See `_is_invented`.
MAX_COMPRESSION_RATIO = 2.4
MAX_NO_SPEECH_PROBABILITY = 0.6
MIN_LOG_PROBABILITY = -1.0


def prepare(model: str, language: str) -> Path:
    """Check the language, and return the folder of the converted model. It is downloaded and converted once."""
    require(find_spec("faster_whisper"), "Transcribing needs the speech extra: `pip install '.[speech]'`.")
    require(language in ("", *_languages()), f"Whisper has no language '{language}'. Give a code such as en or de.")
    source = downloads.hub_folder(model, FILES, CURE)
    weights_sha256 = files.remembered_sha256(source / "model.safetensors")
    target = files.cache_folder() / "whisper" / weights_sha256[:16]
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            _convert(model, source, target)
    return target


def check_language(language: str) -> None:
    """Subtitles may be in a language that Whisper lacks, so this checks only that it looks like a code."""
    require(re.fullmatch(r"([a-z]{2,3})?", language), f"'{language}' is no language code. Give one such as en or de.")


def _languages() -> tuple[str, ...]:
    from faster_whisper.tokenizer import _LANGUAGE_CODES

    return _LANGUAGE_CODES


def _convert(model: str, source: Path, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    from momentloc.encoders.text.contextual import quiet_transformers

    log.info("Converting %s, once", model)
    scratch = target.with_suffix(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        with quiet_transformers():
            converter = TransformersConverter(str(source), copy_files=COPIED)
            converter.convert(str(scratch), quantization="float16")
    except Exception as error:  # transformers' and safetensors' errors share no base class.
        raise MomentlocError(f"Cannot convert {model}: {first_line(error)}\n{CURE}") from error
    scratch.rename(target)


class Transcriber:
    def __init__(self, folder: Path, device: str, threads: int) -> None:
        """`folder` is what `prepare` returned, and `device` is "cpu" or "cuda:N"."""
        from faster_whisper import WhisperModel

        kind, _, number = device.partition(":")
        precision = "auto" if kind == "cuda" else "int8"
        self.model = WhisperModel(
            str(folder), device=kind, device_index=int(number or 0), compute_type=precision, cpu_threads=threads
        )

    def transcribe(self, path: Path, language: str) -> list[Line]:
        """What is said in a video, as sentences. If `language` is empty, it is detected."""
        blocks = sound.blocks(path, rate=RATE)
        timed_words = self._words(blocks, language)
        return list(sentences(timed_words))

    def _words(self, blocks: Iterable[np.ndarray], language: str) -> Iterator[Line]:
        """Each word that is said. The pipeline's voice detector gives Whisper only the sound that holds speech."""
        from faster_whisper import BatchedInferencePipeline

        for offset_seconds, samples in stretches(blocks):
            pipeline = BatchedInferencePipeline(self.model)
            segments, detected = pipeline.transcribe(
                samples, language or None, beam_size=1, temperature=0, word_timestamps=True, batch_size=BATCH_SEGMENTS
            )
            has_speech = detected.duration_after_vad > 0
            if has_speech and detected.language_probability > SURE_OF_LANGUAGE:
                language = detected.language
            for segment in segments:
                if _is_invented(segment):
                    continue
                for word in segment.words:
                    yield Line(offset_seconds + float(word.start), offset_seconds + float(word.end), word.word)


def _is_invented(segment: Any) -> bool:
    """Whether a segment's text repeats itself, or is an unlikely text for sound that is probably not speech."""
    is_repetitive = segment.compression_ratio > MAX_COMPRESSION_RATIO
    is_doubtful = segment.no_speech_prob > MAX_NO_SPEECH_PROBABILITY and segment.avg_logprob < MIN_LOG_PROBABILITY
    return is_repetitive or is_doubtful


def stretches(blocks: Iterable[np.ndarray]) -> Iterator[tuple[float, np.ndarray]]:
    """Join `[2, samples]` blocks into stretches of mono sound, and yield each with its start in seconds.

    A stretch ends at a quiet point, so that no word is cut.
    """
    held: list[np.ndarray] = []
    samples_held = 0
    samples_given = 0
    for block in blocks:
        held.append(block.mean(0))
        samples_held += block.shape[1]
        if samples_held >= STRETCH_SECONDS * RATE:
            samples = np.concatenate(held)
            cut = _quiet_point(samples)
            yield samples_given / RATE, samples[:cut]
            held = [samples[cut:]]
            samples_held -= cut
            samples_given += cut
    if samples_held:
        yield samples_given / RATE, np.concatenate(held)


def _quiet_point(samples: np.ndarray) -> int:
    """The index of the middle of the quietest QUIET_SECONDS in the last CUT_SEARCH_SECONDS."""
    tail = samples[-CUT_SEARCH_SECONDS * RATE :]
    tail_start = len(samples) - len(tail)
    window_samples = round(QUIET_SECONDS * RATE)
    total_energy = np.square(tail, dtype=float).cumsum()
    window_energy = total_energy[window_samples:] - total_energy[:-window_samples]
    return tail_start + int(window_energy.argmin()) + window_samples // 2
