"""Choose a device and a number format."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch

from momentloc import process, settings
from momentloc.errors import MomentlocError, first_line, require

log = logging.getLogger(__name__)
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
TF32 = "tf32"  # fp32, but a GPU rounds the inputs of its products to ten bits; only `in_32_bits` chooses it


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        process.on_torch_start()
        chosen = _usable_device(device)
        require(precision != "int8", "int8 is for the backbone, in `index`, `extract` and `locate`. Leave it out here.")
        fastest = _fastest_precision(chosen)
        precision = settings.choose("precision", precision, {"auto": fastest} | {name: name for name in DTYPES})
        if chosen.type == "cpu" and precision not in ("fp32", fastest):
            log.warning("This CPU may only emulate %s, which can be 100 times slower than --precision auto", precision)
        return cls(chosen, precision)

    @classmethod
    def for_backbone(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        """As `choose`, but "auto" also takes Apple's GPU. docs/commands.md says why only a backbone does."""
        if device == "auto" and torch.backends.mps.is_available():
            with suppress(MomentlocError):  # A virtual Mac may list a GPU that it cannot use.
                device = str(_usable_device("mps"))
        return cls.choose(device, precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES["fp32" if self.precision == TF32 else self.precision]

    @property
    def gpu_memory_bytes(self) -> int:
        """All the memory of a CUDA device, used or not, and 0 for any other device."""
        if self.device.type != "cuda":
            return 0
        return torch.cuda.get_device_properties(self.device).total_memory

    def in_32_bits(self) -> "Hardware":
        """Return the same device in its fastest format that keeps all numbers in fp32."""
        has_tf32 = self.device.type == "cuda" and torch.cuda.get_device_capability(self.device)[0] >= 8
        return Hardware(self.device, TF32 if has_tf32 else "fp32")

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with self.rounding(), torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            yield

    def rounding(self) -> AbstractContextManager[None]:
        """Decide whether a GPU rounds fp32 to TF32. `autocast` does this too, but a backward pass needs it alone."""
        if self.precision == "fp32":
            return _convolutions_in_true_fp32()
        if self.precision == TF32:
            return _products_in_tf32()
        return nullcontext()

    @contextmanager
    def answering(self) -> Iterator[None]:
        with torch.inference_mode(), self.autocast():
            yield

    def __str__(self) -> str:
        return f"{self.device} in {self.precision}"


@contextmanager
def _convolutions_in_true_fp32() -> Iterator[None]:
    """By default cuDNN rounds to TF32."""
    cudnn: Any = torch.backends.cudnn
    conv_before = cudnn.conv.fp32_precision
    rnn_before = cudnn.rnn.fp32_precision
    cudnn.allow_tf32 = False  # sets torch's older and newer switches alike; it refuses a mixture
    try:
        yield
    finally:
        cudnn.allow_tf32 = "tf32" in (conv_before, rnn_before)
        cudnn.conv.fp32_precision = conv_before
        cudnn.rnn.fp32_precision = rnn_before


@contextmanager
def _products_in_tf32() -> Iterator[None]:
    """By default matrix products are not rounded."""
    matmul: Any = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.allow_tf32 = True
    try:
        yield
    finally:
        matmul.allow_tf32 = before == "tf32"
        matmul.fp32_precision = before


def _usable_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        probe = torch.ones(1, device=name)
        probe.item()  # "meta" holds no numbers
    except (RuntimeError, AssertionError, ImportError) as error:
        raise MomentlocError(f"Cannot use device '{name}': {first_line(error)}\nTry --device cpu.") from error
    return probe.device


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bf16" if device.type == "cpu" and native else "fp32"
