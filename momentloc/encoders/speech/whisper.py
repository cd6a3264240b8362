"""Transcribes speech with Whisper through CTranslate2, a few minutes of sound at a time."""

import ctypes
import logging
import re
import shutil
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from momentloc import downloads, files
from momentloc.encoders.speech import utterances
from momentloc.encoders.speech.listener import Listener
from momentloc.errors import MomentlocError, first_line, require
from momentloc.media import sound
from momentloc.media.lines import Line

log = logging.getLogger(__name__)

COPIED = ["tokenizer.json", "preprocessor_config.json"]  # The converted model needs these unchanged.
FILES = ["config.json", "generation_config.json", "tokenizer_config.json", *COPIED, "model.safetensors"]
CURE = "Give --set speech_model= the name or the folder of a Whisper model in transformers' layout."
CUBLAS_PACKAGE = "nvidia-cublas-cu12"
CUBLAS_FILES = (
    "nvidia/cublas/lib/libcublasLt.so.12",
    "nvidia/cublas/lib/libcublas.so.12",
)  # The second needs the first.
RATE = utterances.RATE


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
        """What is said in a file, as sentences. If `language` is empty, it is detected.

        A dub or a commentary is heard only if nothing is said on the tracks that come before it.
        """
        for programme in sound.programmes(path, language):
            listener = Listener(sound.channel_counts(programme), language)
            for start, stretch in utterances.stretches(sound.channels(path, programme, RATE)):
                self._hear_on_any_device(listener, start, stretch)
            if said := listener.lines():
                return said
        return []

    def _hear_on_any_device(self, listener: Listener, start: int, stretch: np.ndarray) -> None:
        """A model that loads may still fail: cuBLAS is opened at the first product, and memory may run out later."""
        if self.device != "cpu":
            try:
                listener.hear(self._loaded(), start, stretch)
                return
            except (RuntimeError, ValueError, OSError) as error:
                self.gpu_failure = first_line(error)
                self.device = "cpu"
                self._model = None
        listener.hear(self._loaded(), start, stretch)

    def _loaded(self) -> Any:
        if self._model is None:
            self._model = load_model(self.folder, self.device, self.threads)
        return self._model
