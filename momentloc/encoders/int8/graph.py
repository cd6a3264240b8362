"""Writes an ONNX graph one operation at a time, and rounds weights to whole numbers for it."""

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
    """Round `[out, ...]` weights to whole numbers. Returns those, and the `[out]` scales that restore them."""
    rows = weights.reshape(len(weights), -1)
    largest = np.maximum(np.abs(rows).max(1), 1e-12)
    scales = largest / LARGEST_WEIGHT
    integers = (rows / scales[:, None]).round().astype(np.int8)
    return integers.reshape(weights.shape), scales.astype(np.float32)


def rounding_loss(weights: np.ndarray, mean_input: np.ndarray) -> np.ndarray:
    """`[out]`: how much rounding the weights takes from a layer's mean output. A bias can put it back."""
    integers, scales = quantise(weights)
    rounded = (integers.T * scales).T
    lost = weights - rounded  # [out, in, ...]
    lost_by_channel = lost.reshape(*lost.shape[:2], -1).sum(2)  # [out, in]
    return lost_by_channel @ mean_input


class Graph:
    """A graph under construction. Its one input is named "pixels", and is `[1, 3, side, side]`."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operation: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """Add an operation, and return its output's name. Each input is an earlier output's name, or a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def linear(self, x: str, weights: np.ndarray, bias: np.ndarray) -> str:
        """Add a linear layer in int8. It measures its input's range on each call."""
        integers, scales = quantise(weights)
        no_zero_point = ""
        bias = bias.astype(np.float32)
        return self.add("DynamicQuantizeMatMul", x, integers.T, scales, no_zero_point, bias, domain=RUNTIME)

    def to_bytes(self, output: str, side: int) -> bytes:
        pixels = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, side, side])
        row = helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, None])
        graph = helper.make_graph(self.nodes, "backbone", [pixels], [row], self.constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=8)
        return model.SerializeToString()

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
