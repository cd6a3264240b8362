"""Whisper through CTranslate2, a few minutes of sound at a time."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from filelock import FileLock

from momentloc import downloads, files
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media import sound
from momentloc.media.lines import Line, sentences

log = logging.getLogger(__name__)

DEFAULT = "openai/whisper-small"
COPIED = ["tokenizer.json", "preprocessor_config.json"]
FILES = ["config.json", "generation_config.json", "tokenizer_config.json", *COPIED, "model.safetensors"]
CURE = "Give --set speech_model= the name or the folder of a Whisper model in transformers' layout."
RATE = 16_000
STRETCH_SECONDS, CUT_SEARCH_SECONDS, QUIET_SECONDS = 240, 20, 0.4
BATCH = 8
SURE_OF_LANGUAGE = 0.7
# Whisper's own signs of invented text.
MOST_COMPRESSION, MOST_NO_SPEECH, LEAST_LOG_PROBABILITY = 2.4, 0.6, -1.0


def prepare(model: str, language: str) -> Path:
    """The folder of the converted model. It is downloaded and converted once."""
    require(find_spec("faster_whisper"), "Transcribing needs the speech extra: `pip install '.[speech]'`.")
    require(language in ("", *_languages()), f"Whisper has no language '{language}'. Give a code such as en or de.")
    source = downloads.hub_folder(model, FILES, CURE)
    target = files.cache_folder() / "whisper" / files.remembered_sha256(source / "model.safetensors")[:16]
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            _convert(model, source, target)
    return target


def check_language(language: str) -> None:
    """Subtitles may be in a language that Whisper lacks, so this asks only for the form of a code."""
    require(re.fullmatch(r"([a-z]{2,3})?", language), f"'{language}' is no language code. Give one such as en or de.")


def _languages() -> tuple[str, ...]:
    from faster_whisper.tokenizer import _LANGUAGE_CODES

    return _LANGUAGE_CODES


def _convert(model: str, source: Path, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    from momentloc.encoders.text.contextual import quiet_transformers

    log.info("Converting %s, once", model)
    shutil.rmtree(scratch := target.with_suffix(".partial"), ignore_errors=True)
    try:
        with quiet_transformers():
            TransformersConverter(str(source), copy_files=COPIED).convert(str(scratch), quantization="float16")
    except Exception as error:  # transformers' and safetensors' errors share no base class
        raise MomentlocError(f"Cannot convert {model}: {first_line(error)}\n{CURE}") from error
    scratch.rename(target)


class Transcriber:
    def __init__(self, folder: Path, device: str, threads: int) -> None:
        """`device` is "cpu" or "cuda:N"."""
        from faster_whisper import WhisperModel

        kind, _, number = device.partition(":")
        precision = "auto" if kind == "cuda" else "int8"
        self.model = WhisperModel(str(folder), kind, int(number or 0), precision, cpu_threads=threads)

    def transcribe(self, path: Path, language: str) -> list[Line]:
        return list(sentences(self._words(sound.blocks(path, rate=RATE), language)))

    def _words(self, blocks: Iterable[np.ndarray], language: str) -> Iterator[Line]:
        """A voice detector passes on only the speech."""
        from faster_whisper import BatchedInferencePipeline

        for offset, samples in stretches(blocks):
            segments, found = BatchedInferencePipeline(self.model).transcribe(
                samples, language or None, beam_size=1, temperature=0, word_timestamps=True, batch_size=BATCH
            )
            if found.duration_after_vad and found.language_probability > SURE_OF_LANGUAGE:
                language = found.language
            for segment in segments:
                doubtful = segment.no_speech_prob > MOST_NO_SPEECH and segment.avg_logprob < LEAST_LOG_PROBABILITY
                if not doubtful and segment.compression_ratio <= MOST_COMPRESSION:
                    yield from (Line(offset + float(w.start), offset + float(w.end), w.word) for w in segment.words)


def stretches(blocks: Iterable[np.ndarray]) -> Iterator[tuple[float, np.ndarray]]:
    """Mono sound with its start in seconds. Each ends at a quiet point, so that no word is cut."""
    held: list[np.ndarray] = []
    count = given = 0
    for block in blocks:
        held.append(block.mean(0))
        if (count := count + block.shape[1]) >= STRETCH_SECONDS * RATE:
            samples, width = np.concatenate(held), round(QUIET_SECONDS * RATE)
            energy = np.square(samples[-CUT_SEARCH_SECONDS * RATE :], dtype=float).cumsum()
            cut = count - len(energy) + int((energy[width:] - energy[:-width]).argmin()) + width // 2
            yield given / RATE, samples[:cut]
            held, count, given = [samples[cut:]], count - cut, given + cut
    if count:
        yield given / RATE, np.concatenate(held)
