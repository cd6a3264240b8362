"""Choose a device and a number format."""

import ctypes
import logging
import platform
from dataclasses import dataclass

import torch

from momentloc import settings
from momentloc.errors import MomentlocError, first_line

log = logging.getLogger(__name__)
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            chosen = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise MomentlocError(f"Cannot use device '{device}': {first_line(error)}\nTry --device cpu.") from error
        table = {"auto": _fastest_precision(chosen)} | {name: name for name in DTYPES}
        precision = settings.choose("precision", precision, table)
        if chosen.type == "cpu" and precision not in ("fp32", table["auto"]):
            log.warning("This CPU may only emulate %s, which can be 100 times slower than --precision auto", precision)
        return cls(chosen, precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.precision != "fp32")

    def __str__(self) -> str:
        return f"{self.device} in {self.precision}"


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bf16" if device.type == "cpu" and native else "fp32"


def reuse_freed_memory() -> None:
    """Stop glibc returning large blocks to the kernel, which makes every big tensor fault in again.

    This is process-wide, so only the command line and our own workers call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 1 << 29)
        libc.mallopt(trim_threshold, 1 << 30)
