"""What is installed and what the machine has. Nothing here uses the network."""

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import av
import huggingface_hub
import torch

from momentloc.encoders import image_text, model_layout
from momentloc.encoders.backbones import vgg
from momentloc.encoders.speech import meaning, whisper
from momentloc.results import FoundDevice
from momentloc.tracks.speech_settings import SpeechSettings

PACKAGES = (
    "momentloc", "torch", "numpy", "av", "transformers", "timm", "onnxruntime", "faiss-cpu", "dask",
    "faster-whisper", "ctranslate2", whisper.CUBLAS_PACKAGE, "decord", "pytorchvideo",
)  # fmt: skip
CODECS = ("h264", "hevc", "vp9", "av1", "prores", "mpeg4", "aac")
WHISPER_MODELS = (SpeechSettings().speech_model, "openai/whisper-base", "openai/whisper-tiny")
NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")


def versions() -> dict[str, str | None]:
    """None stands for what is not installed."""
    found: dict[str, str | None] = {"system": platform.platform(), "python": platform.python_version()}
    found |= {name: _version(name) for name in PACKAGES}
    return found | {"ffmpeg": av.ffmpeg_version_info, "cuda": torch.version.cuda, "nvidia-driver": _nvidia_driver()}


def devices() -> list[FoundDevice]:
    """The CPU, and each GPU that torch sees."""
    memory_gb = _in_gb(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    processor = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
    found = [FoundDevice(device="cpu", name=processor, memory_gb=memory_gb)]
    with suppress(RuntimeError):  # CUDA cannot start. A stage that needs it says why.
        for index in range(torch.cuda.device_count()):
            gpu = torch.cuda.get_device_properties(index)
            found.append(FoundDevice(device=f"cuda:{index}", name=gpu.name, memory_gb=_in_gb(gpu.total_memory)))
    if torch.backends.mps.is_available():
        found.append(FoundDevice(device="mps", name="Apple's GPU, which shares the memory", memory_gb=memory_gb))
    return found


def cores() -> int:
    """Those that this process may use."""
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def decoders() -> dict[str, str | None]:
    """The name of FFmpeg's decoder for each common codec, or None."""
    return {codec: av.Codec(codec, "r").name if codec in av.codecs_available else None for codec in CODECS}


def cached_models() -> dict[str, bool]:
    """Whether each model that is used by default has been downloaded. Smaller Whispers are listed if they have."""
    pictures = image_text.DEFAULT.removeprefix("hf:")
    cached = {
        pictures: is_cached(pictures, [model_layout.WEIGHTS]),
        vgg.REPOSITORY: is_cached(vgg.REPOSITORY, [model_layout.WEIGHTS], vgg.REVISION),
        meaning.MODEL: is_cached(meaning.MODEL, meaning.FILES),
        WHISPER_MODELS[0]: False,
    }
    return cached | {name: True for name in WHISPER_MODELS if is_cached(name, whisper.FILES)}


def is_cached(repository: str, names: Sequence[str], revision: str | None = None) -> bool:
    """Whether the hub's cache holds all the named files of a model."""
    paths = [huggingface_hub.try_to_load_from_cache(repository, name, revision=revision) for name in names]
    return all(isinstance(path, str) for path in paths)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _nvidia_driver() -> str | None:
    number = re.search(r"\d+\.\d+(\.\d+)?", NVIDIA_DRIVER.read_text()) if NVIDIA_DRIVER.exists() else None
    return number[0] if number else None


def _in_gb(size_bytes: int) -> float:
    return round(size_bytes / 2**30, 1)
