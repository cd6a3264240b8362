"""Write an ONNX graph, one operation at a time."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

# Without VNNI, a CPU adds two products in 16 bits. Weights of 7 bits cannot overflow that.
LARGEST_WEIGHT = 63
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's fused operations


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()


def quantise(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`[out, ...]` whole numbers, and `[out]` scales."""
    rows = weights.reshape(len(weights), -1)
    scales = np.maximum(np.abs(rows).max(1), 1e-12) / LARGEST_WEIGHT
    return (rows / scales[:, None]).round().astype(np.int8).reshape(weights.shape), scales.astype(np.float32)


def rounding_loss(weights: np.ndarray, mean_input: np.ndarray) -> np.ndarray:
    """`[out]`: what rounding the weights takes from the mean output. A bias can put it back."""
    whole, scales = quantise(weights)
    lost = weights - (whole.T * scales).T
    return lost.reshape(*lost.shape[:2], -1).sum(2) @ mean_input


class Graph:
    """From `pixels`, `[1, 3, side, side]`. An input is an earlier operation's name, or a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operation: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operation, names, [output := f"value{len(self.nodes)}"], **attributes))
        return output

    def linear(self, x: str, weights: np.ndarray, bias: np.ndarray) -> str:
        """The input's range is measured on each call."""
        whole, scales = quantise(weights)
        return self.add("DynamicQuantizeMatMul", x, whole.T, scales, "", bias.astype(np.float32), domain=RUNTIME)

    def to_bytes(self, output: str, side: int) -> bytes:
        pixels = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, side, side])
        row = helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, None])
        graph = helper.make_graph(self.nodes, "backbone", [pixels], [row], self.constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()

    def _constant(self, value: np.ndarray | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := f"constant{len(self.constants)}"))
        return name
