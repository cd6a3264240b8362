"""VGG-16 in int8. What follows a ReLU is never negative, so clipping to unsigned bytes is the ReLU."""

from typing import Any

import numpy as np
from torch import nn

from momentloc.encoders.int8 import calibration
from momentloc.encoders.int8.graph import Graph, array, quantise, rounding_loss
from momentloc.recipes import Preprocessing

HEADROOM = 2  # real footage excites the deeper layers more than drawn shapes do
ZERO = np.uint8(0)


def convert(network: Any, preprocessing: Preprocessing) -> bytes:
    convolutions = [layer for layer in network.features if isinstance(layer, nn.Conv2d)]
    linears = [layer for layer in network.classifier if isinstance(layer, nn.Linear)]
    seen = calibration.observe(network, [*convolutions, *linears], preprocessing)
    steps = iter(np.float32(HEADROOM * seen[layer].high.max() / 255) for layer in [*convolutions[1:], linears[0]])

    graph, step, zero = Graph(), np.float32(1 / min(preprocessing.std)), np.uint8(round(np.mean(preprocessing.mean)))
    x = graph.add("QuantizeLinear", "pixels", step, zero)
    for layer in network.features:
        if isinstance(layer, nn.MaxPool2d):
            x = graph.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        elif isinstance(layer, nn.Conv2d):
            (whole, scales), next_step = quantise(array(layer.weight)), next(steps)
            bias = (_bias(layer, seen[layer]) / (step * scales)).round().astype(np.int32)
            quantised = whole, scales, np.zeros(len(whole), np.int8)
            x = graph.add("QLinearConv", x, step, zero, *quantised, next_step, ZERO, bias, pads=[1] * 4)
            step, zero = next_step, ZERO
    x = graph.add("Flatten", graph.add("DequantizeLinear", x, step, zero))
    for layer in linears:
        x = graph.add("Relu", graph.linear(x, array(layer.weight), _bias(layer, seen[layer])))
    return graph.to_bytes(x, preprocessing.crop)


def _bias(layer: Any, usual: calibration.Seen) -> np.ndarray:
    return array(layer.bias) + rounding_loss(array(layer.weight), usual.mean)
