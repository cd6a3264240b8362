"""A transformer's layers in numpy, over weights that are mapped from a safetensors file."""

import json
import mmap
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from momentloc.errors import MomentlocError, first_line

TYPES = {"F32": np.float32, "F16": np.float16}


def _tanh_gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * x * (1 + 0.044715 * x * x)))


def _quick_gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.851 * x))  # x * sigmoid(1.702 x), without overflow


def _gelu(x: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return x * ndtr(x)


ACTIVATIONS = {"gelu_pytorch_tanh": _tanh_gelu, "quick_gelu": _quick_gelu, "gelu": _gelu}


class Layers:
    def __init__(self, path: Path, epsilon: float, cure: str) -> None:
        """safetensors checks the file, but would copy each tensor, and a search reads few of the token table's rows."""
        try:
            with safe_open(path, "np"), path.open("rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except SafetensorError as error:
            raise MomentlocError(f"Cannot read the weights {path}: {first_line(error)}\n{cure}") from error
        start = 8 + int.from_bytes(data[:8], "little")
        self.stored = {
            name: np.ndarray(entry["shape"], TYPES[entry["dtype"]], data, start + entry["data_offsets"][0])
            for name, entry in json.loads(data[8:start]).items()
            if entry.get("dtype") in TYPES
        }
        self.path, self.epsilon, self.cure = path, epsilon, cure
        self._ready: dict[str, np.ndarray] = {}

    def rows(self, name: str, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        if name not in self.stored:
            raise MomentlocError(f"{self.path} has no {name} in fp32 or fp16.\n{self.cure}")
        return np.require(self.stored[name][index], np.float32, ["ALIGNED"])

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._ready:
            self._ready[name] = self.rows(name)
        return self._ready[name]

    def count(self, prefix: str, suffix: str) -> int:
        return sum(name.startswith(prefix) and name.endswith(suffix) for name in self.stored)

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        product = (x.reshape(-1, x.shape[-1]) @ self[f"{name}.weight"].T).reshape(*x.shape[:-1], -1)
        return product + self[f"{name}.bias"] if f"{name}.bias" in self.stored else product

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.epsilon)
        return unit * self[f"{name}.weight"] + self[f"{name}.bias"]

    def attend(
        self,
        names: list[str],
        x: np.ndarray,
        heads: int,
        visible: np.ndarray | bool = True,
        bias: np.ndarray | float = 0,
    ) -> np.ndarray:
        """`[B, T, H]`. `names` are the query's, the key's and the value's layers."""
        query, key, value = (self.linear(name, x).reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for name in names)
        logits = np.where(visible, query @ key.swapaxes(2, 3) * query.shape[3] ** -0.5 + bias, -np.inf)  # [B, h, T, T]
        weights = np.exp(logits - logits.max(3, keepdims=True))
        return (weights @ value / weights.sum(3, keepdims=True)).swapaxes(1, 2).reshape(x.shape)
