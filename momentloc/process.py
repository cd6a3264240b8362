"""Process-wide changes. Only the command line and our own workers make them, except for `stop_telemetry`."""

import ctypes
import os
import platform
import resource
from contextlib import suppress

NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime's function for this leaves its uploader running
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_XET_TELEMETRY_ENABLED": "0",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # transformers asks a service to convert any model that has only a .bin
}


def stop_telemetry() -> None:
    """The libraries read these as they start, so importing momentloc sets them. A value that the user set stays."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def reuse_freed_memory() -> None:
    """Stop glibc returning large blocks to the kernel, which makes every big tensor fault in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 1 << 29)
        libc.mallopt(trim_threshold, 1 << 30)


def allow_many_open_files() -> None:
    """So that every shard can stay open."""
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000) if most > 0 else 10_000, most))


def flush_denormals() -> None:
    """Vanishing gradients otherwise slow a CPU several times over."""
    import torch

    torch.set_flush_denormal(True)
