"""Converts VGG-16 to an int8 graph.

The convolutions need no ReLUs, because clipping their outputs to unsigned bytes does the same.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from torch import nn

from momentloc.encoders.int8 import calibration
from momentloc.encoders.int8.graph import Graph, array, quantise, rounding_loss
from momentloc.recipes import Preprocessing

# A layer's bytes reach this many times its largest calibrated input: real footage excites it more than drawings do.
HEADROOM = 2
ZERO = np.uint8(0)


def convert(network: Any, preprocessing: Preprocessing) -> bytes:
    convolutions = [layer for layer in network.features if isinstance(layer, nn.Conv2d)]
    linears = [layer for layer in network.classifier if isinstance(layer, nn.Linear)]
    ranges = calibration.observe(network, [*convolutions, *linears], preprocessing)
    next_layer = dict(pairwise([*convolutions, linears[0]]))

    # A byte b of `x` stands for the value (b - zero_point) * step.
    graph = Graph()
    step = np.float32(1 / min(preprocessing.std))
    zero_point = np.uint8(round(np.mean(preprocessing.mean)))
    x = graph.add("QuantizeLinear", "pixels", step, zero_point)
    for layer in network.features:
        if isinstance(layer, nn.MaxPool2d):
            x = graph.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        elif isinstance(layer, nn.Conv2d):
            largest_output = ranges[next_layer[layer]].high.max()
            output_step = np.float32(HEADROOM * largest_output / 255)
            weights, weight_steps = quantise(array(layer.weight))
            weight_zero_points = np.zeros(len(weights), np.int8)
            bias = _corrected_bias(layer, ranges[layer]) / (step * weight_steps)
            x = graph.add(
                "QLinearConv",
                x,
                step,
                zero_point,
                weights,
                weight_steps,
                weight_zero_points,
                output_step,
                ZERO,
                bias.round().astype(np.int32),
                pads=[1, 1, 1, 1],
            )
            step = output_step
            zero_point = ZERO
    x = graph.add("DequantizeLinear", x, step, zero_point)
    x = graph.add("Flatten", x)
    for layer in linears:
        x = graph.linear(x, array(layer.weight), _corrected_bias(layer, ranges[layer]))
        x = graph.add("Relu", x)
    return graph.to_bytes(x, preprocessing.crop)


def _corrected_bias(layer: Any, inputs: calibration.InputRange) -> np.ndarray:
    """The layer's bias, plus what rounding its weights takes from its mean output."""
    return array(layer.bias) + rounding_loss(array(layer.weight), inputs.mean)
