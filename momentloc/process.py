"""Process-wide changes. Importing momentloc sets a few variables. Only the command line and workers make the rest."""

import atexit
import ctypes
import gc
import os
import platform
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache

# The numbers of glibc's options, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
OPEN_FILES = 10_000

NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime's function for this leaves its uploader running
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_XET_TELEMETRY_ENABLED": "0",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # transformers asks a service to convert any model that has only a .bin
}
_wants_flush = ContextVar("wants_flush", default=False)


def stop_telemetry() -> None:
    """The libraries read these as they start, so importing momentloc sets them. A value that the user set stays."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def allow_mps_fallback() -> None:
    """Have torch run on the CPU any operation that Apple's GPU lacks. It reads this as it starts."""
    if platform.system() == "Darwin":
        os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")


def reuse_freed_memory() -> None:
    """Stop glibc returning large blocks to the kernel, which makes every big tensor fault in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 29)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)


@cache
def exit_quickly() -> None:
    """As it exits, Python looks for garbage among all that torch and transformers have made, which takes seconds."""
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """From 3.9, the Triton that torch loads prints a page of warnings if its objects are left uncollected."""
    triton_version = getattr(sys.modules.get("triton"), "__version__", "0")
    release = [int(number) for number in triton_version.split(".")[:2]]
    if release < [3, 9]:
        gc.freeze()


def allow_many_open_files() -> None:
    """So that every shard can stay open."""
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, OPEN_FILES) if most > 0 else OPEN_FILES, most))


@contextmanager
def flushing_denormals_in_torch() -> Iterator[None]:
    """Within the block, `on_torch_start` flushes denormals. A command that never needs torch is spared its import."""
    token = _wants_flush.set(True)
    try:
        yield
    finally:
        _wants_flush.reset(token)


def on_torch_start() -> None:
    if _wants_flush.get():
        flush_denormals()


def flush_denormals() -> None:
    """Vanishing gradients otherwise slow a CPU several times over."""
    import torch

    torch.set_flush_denormal(True)
