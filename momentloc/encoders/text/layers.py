"""A transformer's layers in numpy, over weights that are mapped from safetensors files."""

import json
import mmap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from momentloc.errors import MomentlocError, first_line

TYPES = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}  # numpy has no bf16, so we map its bits.
HEADER_SIZE_BYTES = 8  # A safetensors file holds the size of its JSON header, then the header, then the tensors.


def _tanh_gelu(x: np.ndarray) -> np.ndarray:
    return (
        0.5 * x * (1 + np.tanh(0.7978845608028654 * x * (1 + 0.044715 * x * x)))
    )  # The first constant is sqrt(2 / pi).


def _quick_gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.851 * x))  # x * sigmoid(1.702 x), without overflow


def _gelu(x: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr  # SciPy is slow to import, and few models need it.

    return x * ndtr(x)


ACTIVATIONS = {"gelu_pytorch_tanh": _tanh_gelu, "quick_gelu": _quick_gelu, "gelu": _gelu}


def _map_tensors(path: Path, cure: str) -> dict[str, np.ndarray]:
    """A safetensors file's fp32, fp16 and bf16 tensors, mapped into memory.

    The library only checks the file. It would copy each tensor, and a search reads few of the token table's rows.
    """
    try:
        with safe_open(path, "np"), path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except SafetensorError as error:
        raise MomentlocError(f"Cannot read the weights {path}: {first_line(error)}\n{cure}") from error
    header_end = HEADER_SIZE_BYTES + int.from_bytes(data[:HEADER_SIZE_BYTES], "little")
    header = json.loads(data[HEADER_SIZE_BYTES:header_end])
    tensors: dict[str, np.ndarray] = {}
    for name, entry in header.items():
        if entry.get("dtype") in TYPES:
            offset = header_end + entry["data_offsets"][0]
            tensors[name] = np.ndarray(entry["shape"], TYPES[entry["dtype"]], buffer=data, offset=offset)
    return tensors


class Layers:
    """A model's weights, and the operations that use them. Each operation takes the name of a layer in the file."""

    def __init__(self, path: Path | Sequence[Path], epsilon: float, cure: str) -> None:
        """`path` is one file, or the shards. `epsilon` is for the layer norms. `cure` ends an error message."""
        self.paths = [path] if isinstance(path, Path) else path
        self.epsilon = epsilon
        self.cure = cure
        self.stored: dict[str, np.ndarray] = {}
        for shard in self.paths:
            self.stored |= _map_tensors(shard, cure)
        self._in_fp32: dict[str, np.ndarray] = {}

    def rows(self, name: str, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Some rows of a tensor, in fp32. The other rows are not read."""
        if name not in self.stored:
            raise MomentlocError(
                f"The model in {self.paths[0].parent} has no {name} in fp32, fp16 or bf16.\n{self.cure}"
            )
        rows = self.stored[name][index]
        if rows.dtype == TYPES["BF16"]:  # A bf16 number is the upper half of an fp32 one.
            rows = (rows.astype(np.uint32) << 16).view(np.float32)
        return np.require(rows, np.float32, ["ALIGNED"])

    def __getitem__(self, name: str) -> np.ndarray:
        """A whole tensor, in fp32. It is converted at most once."""
        if name not in self._in_fp32:
            self._in_fp32[name] = self.rows(name)
        return self._in_fp32[name]

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        flat = x.reshape(-1, x.shape[-1])  # One large product is faster than one for each sentence.
        product = flat @ self[f"{name}.weight"].T
        product = product.reshape(*x.shape[:-1], -1)
        if f"{name}.bias" not in self.stored:
            return product
        return product + self[f"{name}.bias"]

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        centred = x - x.mean(-1, keepdims=True)
        standardised = centred / np.sqrt(x.var(-1, keepdims=True) + self.epsilon)
        return standardised * self[f"{name}.weight"] + self[f"{name}.bias"]

    def attend(
        self,
        names: list[str],
        x: np.ndarray,
        heads: int,
        visible: np.ndarray | bool = True,
        bias: np.ndarray | float = 0,
    ) -> np.ndarray:
        """Self-attention from `[B, T, H]` to `[B, T, H]`, without the output layer.

        `names` are those of the query's, the key's and the value's layers. `visible` says which tokens each token may
        attend to, and `bias` is added to the logits. Both must broadcast to `[B, heads, T, T]`.
        """

        def project(name: str) -> np.ndarray:
            by_head = self.linear(name, x).reshape(*x.shape[:2], heads, -1)
            return by_head.swapaxes(1, 2)  # [B, heads, T, H / heads]

        query, key, value = (project(name) for name in names)
        scale = query.shape[3] ** -0.5
        logits = query @ key.swapaxes(2, 3) * scale + bias  # [B, heads, T, T]
        logits = np.where(visible, logits, -np.inf)
        weights = np.exp(logits - logits.max(3, keepdims=True))
        mixed = weights @ value / weights.sum(3, keepdims=True)  # [B, heads, T, H / heads]
        return mixed.swapaxes(1, 2).reshape(x.shape)
