"""Converts SigLIP's picture side to an int8 graph.

A few channels are far larger than the rest, so each layer's input is smoothed: each channel is shifted and scaled, and
the layer's weights take up the difference (SmoothQuant, Xiao et al., 2023). Inside an MLP a few tokens are also a
hundred times larger than the rest, so there each token has its own scale.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from momentloc.encoders.int8 import calibration
from momentloc.encoders.int8.calibration import InputRange
from momentloc.encoders.int8.graph import RUNTIME, Graph, array, rounding_loss
from momentloc.errors import require
from momentloc.recipes import Preprocessing

ACTIVATION = "gelu_pytorch_tanh"
SMOOTHING = 0.55  # the share of a channel's size that moves into the weights
MIN_TOKEN_SCALE = 0.2  # It keeps a token with no large positive channel from being blown up.

Ranges = dict[nn.Module, InputRange]


def convert(tower: Any, preprocessing: Preprocessing) -> bytes:
    model = getattr(tower.network, "vision_model", tower.network)
    require(model.config.hidden_act == ACTIVATION, f"int8 needs the activation {ACTIVATION}. Use another --precision.")
    linears = [layer for layer in model.encoder.modules() if isinstance(layer, nn.Linear)]
    ranges = calibration.observe(tower, linears, preprocessing)
    heads = model.config.num_attention_heads

    graph = Graph()
    x = _patches(graph, model.embeddings)  # [1, tokens, H]
    for block in model.encoder.layers:
        x = graph.add("Add", x, _attention(graph, x, block, ranges, heads))
        x = graph.add("Add", x, _mlp(graph, x, block, ranges))
    x = _norm(graph, x, model.post_layernorm)
    pooled = _pool(graph, x, model.head, heads)  # [1, H]
    return graph.to_bytes(pooled, preprocessing.crop)


def _patches(graph: Graph, embeddings: Any) -> str:
    layer = embeddings.patch_embedding
    maps = graph.add("Conv", "pixels", array(layer.weight), array(layer.bias), strides=layer.stride)
    flat = graph.add("Reshape", maps, np.array([1, layer.out_channels, -1]))  # [1, H, tokens]
    tokens = graph.add("Transpose", flat, perm=[0, 2, 1])  # [1, tokens, H]
    return graph.add("Add", tokens, array(embeddings.position_embedding.weight))


def _attention(graph: Graph, x: str, block: Any, ranges: Ranges, heads: int) -> str:
    attention = block.self_attn
    projections = [attention.q_proj, attention.k_proj, attention.v_proj]
    weights = np.concatenate([array(layer.weight) for layer in projections])  # [3 H, H]
    bias = np.concatenate([array(layer.bias) for layer in projections])  # [3 H]

    # A token's attention sums to 1, so smoothing the values also smooths the output layer's input.
    output_weights = array(attention.out_proj.weight)
    shift, scale = _smoothing(ranges[attention.out_proj], output_weights)
    value_rows = slice(-len(shift), None)
    weights[value_rows] = weights[value_rows] / scale[:, None]
    bias[value_rows] = (bias[value_rows] - shift) / scale
    output_bias = array(attention.out_proj.bias) + output_weights @ shift

    normed = _smoothed_norm(graph, x, block.layer_norm1, ranges[attention.q_proj], weights, bias)
    query, key, value = (
        graph.linear(normed.name, part_weights, part_bias)
        for part_weights, part_bias in zip(np.split(normed.next_weights, 3), np.split(normed.next_bias, 3), strict=True)
    )
    mixed = graph.add("MultiHeadAttention", query, key, value, num_heads=heads, domain=RUNTIME)
    return graph.linear(mixed, output_weights * scale, output_bias)


def _mlp(graph: Graph, x: str, block: Any, ranges: Ranges) -> str:
    first = block.mlp.fc1
    second = block.mlp.fc2
    normed = _smoothed_norm(graph, x, block.layer_norm2, ranges[first], array(first.weight), array(first.bias))
    hidden = graph.linear(normed.name, normed.next_weights, normed.next_bias)
    hidden = graph.add("FastGelu", hidden, domain=RUNTIME)

    # The second layer's input is scaled by channel and then by token, but it is not shifted.
    mean, channel_scale = _smoothing(ranges[second], array(second.weight))
    hidden = graph.add("Mul", hidden, 1 / channel_scale)
    token_largest = graph.add("ReduceMax", hidden, axes=[2])  # [1, tokens, 1]
    token_scale = graph.add("Max", token_largest, np.float32(MIN_TOKEN_SCALE))
    hidden = graph.add("Div", hidden, token_scale)
    weights = array(second.weight) * channel_scale
    product = graph.linear(hidden, weights, bias=np.zeros(len(weights)))
    product = graph.add("Mul", product, token_scale)
    bias = array(second.bias) + rounding_loss(weights, mean / channel_scale)
    return graph.add("Add", product, bias)


def _smoothing(inputs: InputRange, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A shift and a scale for each of a layer's input channels."""
    input_size = np.maximum(inputs.high - inputs.mean, inputs.mean - inputs.low)
    # A channel that is quiet in the drawn pictures may not be so in real footage.
    input_size = np.maximum(input_size, np.median(input_size) / 2)
    weight_size = np.sqrt((weights**2).mean(0) + 1e-12)
    scale = input_size**SMOOTHING / weight_size ** (1 - SMOOTHING)
    return inputs.mean, scale / np.median(scale)


@dataclass(frozen=True)
class _Smoothed:
    """A smoothed value in the graph, and the weights and bias that the next layer needs to undo the smoothing."""

    name: str
    next_weights: np.ndarray
    next_bias: np.ndarray


def _smoothed_norm(
    graph: Graph, x: str, norm: Any, next_inputs: InputRange, next_weights: np.ndarray, next_bias: np.ndarray
) -> _Smoothed:
    """Add a layer norm whose own gain and offset also smooth its output for the next layer."""
    shift, scale = _smoothing(next_inputs, next_weights)
    gain = array(norm.weight) / scale
    offset = (array(norm.bias) - shift) / scale
    normed = graph.add("LayerNormalization", x, gain, offset, epsilon=norm.eps)
    return _Smoothed(normed, next_weights * scale, next_bias + next_weights @ shift)


def _norm(graph: Graph, x: str, norm: Any) -> str:
    return graph.add("LayerNormalization", x, array(norm.weight), array(norm.bias), epsilon=norm.eps)


def _float_linear(graph: Graph, x: str, layer: Any) -> str:
    product = graph.add("MatMul", x, array(layer.weight).T)
    return graph.add("Add", product, array(layer.bias))


def _pool(graph: Graph, x: str, head: Any, heads: int) -> str:
    """Add the attention that pools the tokens, in fp32.

    Its one query is fixed, so we need no key or value for each token: the key layer is folded into the query, and the
    value layer is applied after the tokens are mixed.
    """
    width = head.probe.shape[-1]
    to_query, to_key, to_value = array(head.attention.in_proj_weight).reshape(3, heads, -1, width)
    query_bias, _, value_bias = array(head.attention.in_proj_bias).reshape(3, heads, -1)
    query = to_query @ array(head.probe).ravel() + query_bias  # [heads, H / heads]
    query = query * (width // heads) ** -0.5
    to_logits = np.einsum("hd,hdw->wh", query, to_key)  # [H, heads]

    logits = graph.add("MatMul", x, to_logits)  # [1, tokens, heads]
    logits = graph.add("Transpose", logits, perm=[2, 0, 1])  # [heads, 1, tokens]
    attention = graph.add("Softmax", logits, axis=2)
    mixed = graph.add("MatMul", attention, x)  # [heads, 1, H]
    values = graph.add("MatMul", mixed, to_value.swapaxes(1, 2))  # [heads, 1, H / heads]
    joined = graph.add("Reshape", values, np.array([1, -1]))  # [1, H]
    joined = graph.add("Add", joined, value_bias.ravel())
    pooled = _float_linear(graph, joined, head.attention.out_proj)

    hidden = _norm(graph, pooled, head.layernorm)
    hidden = _float_linear(graph, hidden, head.mlp.fc1)
    hidden = graph.add("FastGelu", hidden, domain=RUNTIME)
    hidden = _float_linear(graph, hidden, head.mlp.fc2)
    return graph.add("Add", pooled, hidden)
