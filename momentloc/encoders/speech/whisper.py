"""Transcribes speech with Whisper through CTranslate2, a few minutes of sound at a time."""

import ctypes
import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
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
CUBLAS_PACKAGE = "nvidia-cublas-cu12"
CUBLAS_FILES = (
    "nvidia/cublas/lib/libcublasLt.so.12",
    "nvidia/cublas/lib/libcublas.so.12",
)  # The second needs the first.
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


def load_cublas() -> None:
    """CTranslate2 opens cuBLAS by its bare name, which finds a package's copy only if that is loaded already.

    The symbols stay private, so that they cannot stand in for those of torch's own cuBLAS.
    """
    with suppress(metadata.PackageNotFoundError):  # The system may have a copy.
        package = metadata.distribution(CUBLAS_PACKAGE)
        for name in CUBLAS_FILES:
            ctypes.CDLL(str(package.locate_file(name)), ctypes.RTLD_LOCAL)


def load_model(folder: Path, device: str, threads: int) -> Any:
    """faster-whisper's model. `folder` is what `prepare` returned, and `device` is as torch names it."""
    from faster_whisper import WhisperModel

    kind, _, number = device.partition(":")
    if kind == "cuda":
        load_cublas()
    precision = "int8" if kind == "cpu" else "auto"
    return WhisperModel(
        str(folder), device=kind, device_index=int(number or 0), compute_type=precision, cpu_threads=threads
    )


class Transcriber:
    """Whisper on a device. If that is a GPU and it fails, the CPU takes over for good."""

    def __init__(self, folder: Path, device: str, threads: int) -> None:
        """The arguments are those of `load_model`."""
        self.folder = folder
        self.device = device
        self.threads = threads
        self.gpu_failure = ""  # why the CPU took over, if it did
        self._model: Any = None

    def transcribe(self, path: Path, language: str) -> list[Line]:
        """What is said in a video, as sentences. If `language` is empty, it is detected."""
        blocks = sound.blocks(path, rate=RATE)
        timed_words = self._words(blocks, language)
        return list(sentences(timed_words))

    def _words(self, blocks: Iterable[np.ndarray], language: str) -> Iterator[Line]:
        """Each word that is said."""
        for offset_seconds, samples in stretches(blocks):
            segments, detected = self._hear_on_any_device(samples, language)
            has_speech = detected.duration_after_vad > 0
            if has_speech and detected.language_probability > SURE_OF_LANGUAGE:
                language = detected.language
            for segment in segments:
                if _is_invented(segment):
                    continue
                for word in segment.words:
                    yield Line(offset_seconds + float(word.start), offset_seconds + float(word.end), word.word)

    def _hear_on_any_device(self, samples: np.ndarray, language: str) -> tuple[list[Any], Any]:
        """A model that loads may still fail: cuBLAS is opened at the first product, and memory may run out later."""
        if self.device != "cpu":
            try:
                return self._hear(samples, language)
            except (RuntimeError, ValueError, OSError) as error:
                self.gpu_failure = first_line(error)
                self.device = "cpu"
                self._model = None
        return self._hear(samples, language)

    def _hear(self, samples: np.ndarray, language: str) -> tuple[list[Any], Any]:
        """A stretch's segments, and what was detected in it. A voice detector gives Whisper only the speech."""
        from faster_whisper import BatchedInferencePipeline

        if self._model is None:
            self._model = load_model(self.folder, self.device, self.threads)
        segments, detected = BatchedInferencePipeline(self._model).transcribe(
            samples, language or None, beam_size=1, temperature=0, word_timestamps=True, batch_size=BATCH_SEGMENTS
        )
        return list(segments), detected  # The model runs only as the segments are read.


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
