"""SigLIP's picture side in int8.

A few channels are far larger than the rest, so each layer's input is evened out and its weights take up the difference
(SmoothQuant, Xiao et al., 2023). Inside an MLP a few tokens are a hundred times larger too, so each has its own scale.
"""

from typing import Any

import numpy as np
from torch import nn

from momentloc.encoders.int8 import calibration
from momentloc.encoders.int8.calibration import Seen
from momentloc.encoders.int8.graph import RUNTIME, Graph, array, rounding_loss
from momentloc.errors import require
from momentloc.recipes import Preprocessing

ACTIVATION = "gelu_pytorch_tanh"
SMOOTHING = 0.55  # the share of a channel's size that moves into the weights


def convert(tower: Any, preprocessing: Preprocessing) -> bytes:
    model = getattr(tower.network, "vision_model", tower.network)
    require(model.config.hidden_act == ACTIVATION, f"int8 needs the activation {ACTIVATION}. Use another --precision.")
    seen = calibration.observe(tower, [x for x in model.encoder.modules() if isinstance(x, nn.Linear)], preprocessing)
    graph, heads = Graph(), model.config.num_attention_heads
    x = _patches(graph, model.embeddings)
    for block in model.encoder.layers:
        x = graph.add("Add", x, _attention(graph, x, block, seen, heads))
        x = graph.add("Add", x, _mlp(graph, x, block, seen))
    pooled = _pool(graph, _norm(graph, x, model.post_layernorm), model.head, heads)
    return graph.to_bytes(pooled, preprocessing.crop)


def _patches(graph: Graph, embeddings: Any) -> str:
    """`[1, tokens, H]`."""
    layer = embeddings.patch_embedding
    maps = graph.add("Conv", "pixels", array(layer.weight), array(layer.bias), strides=layer.stride)
    tokens = graph.add("Transpose", graph.add("Reshape", maps, np.array([1, layer.out_channels, -1])), perm=[0, 2, 1])
    return graph.add("Add", tokens, array(embeddings.position_embedding.weight))


def _attention(graph: Graph, x: str, block: Any, seen: dict[nn.Module, Seen], heads: int) -> str:
    layers = block.self_attn
    parts = layers.q_proj, layers.k_proj, layers.v_proj
    weights, bias = (np.concatenate([array(getattr(part, name)) for part in parts]) for name in ("weight", "bias"))
    # A token's attention sums to 1, so the values can carry the output layer's shift and scale.
    shift, scale = _evening(seen[layers.out_proj], array(layers.out_proj.weight))
    values = slice(-len(shift), None)
    weights[values], bias[values] = weights[values] / scale[:, None], (bias[values] - shift) / scale

    usual = seen[layers.q_proj]
    normed, weights, bias = _even_norm(graph, x, block.layer_norm1, usual, weights, bias)
    projected = [graph.linear(normed, *part) for part in zip(np.split(weights, 3), np.split(bias, 3), strict=True)]
    mixed = graph.add("MultiHeadAttention", *projected, num_heads=heads, domain=RUNTIME)
    output = array(layers.out_proj.weight)
    return graph.linear(mixed, output * scale, array(layers.out_proj.bias) + output @ shift)


def _mlp(graph: Graph, x: str, block: Any, seen: dict[nn.Module, Seen]) -> str:
    first, second = block.mlp.fc1, block.mlp.fc2
    evened = _even_norm(graph, x, block.layer_norm2, seen[first], array(first.weight), array(first.bias))
    hidden = graph.add("FastGelu", graph.linear(*evened), domain=RUNTIME)

    mean, scale = _evening(seen[second], array(second.weight))
    hidden = graph.add("Mul", hidden, 1 / scale)
    token_scale = graph.add("Max", graph.add("ReduceMax", hidden, axes=[2]), np.float32(0.2))
    weights = array(second.weight) * scale
    product = graph.linear(graph.add("Div", hidden, token_scale), weights, np.zeros(len(weights)))
    bias = array(second.bias) + rounding_loss(weights, mean / scale)
    return graph.add("Add", graph.add("Mul", product, token_scale), bias)


def _evening(usual: Seen, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A shift and a scale for each input channel."""
    reach = np.maximum(usual.high - usual.mean, usual.mean - usual.low)
    reach = np.maximum(reach, np.median(reach) / 2)  # a channel that is quiet here may not be in real footage
    scale = reach**SMOOTHING / np.sqrt((weights**2).mean(0) + 1e-12) ** (1 - SMOOTHING)
    return usual.mean, scale / np.median(scale)


def _even_norm(
    graph: Graph, x: str, norm: Any, usual: Seen, weights: np.ndarray, bias: np.ndarray
) -> tuple[str, np.ndarray, np.ndarray]:
    """A layer norm with an evened output, and the next layer's weights and bias for that."""
    shift, scale = _evening(usual, weights)
    gain, offset = array(norm.weight) / scale, (array(norm.bias) - shift) / scale
    return graph.add("LayerNormalization", x, gain, offset, epsilon=norm.eps), weights * scale, bias + weights @ shift


def _norm(graph: Graph, x: str, norm: Any) -> str:
    return graph.add("LayerNormalization", x, array(norm.weight), array(norm.bias), epsilon=norm.eps)


def _pool(graph: Graph, x: str, head: Any, heads: int) -> str:
    """In fp32. Its one query is fixed, so the tokens need no keys or values of their own."""

    def linear(x: str, layer: Any) -> str:
        return graph.add("Add", graph.add("MatMul", x, array(layer.weight).T), array(layer.bias))

    width = head.probe.shape[-1]
    to_query, to_key, to_value = array(head.attention.in_proj_weight).reshape(3, heads, -1, width)
    query_bias, _, value_bias = array(head.attention.in_proj_bias).reshape(3, heads, -1)
    query = (to_query @ array(head.probe).ravel() + query_bias) * (width // heads) ** -0.5  # [heads, H / heads]
    logits = graph.add("MatMul", x, np.einsum("hd,hdw->wh", query, to_key))  # [1, tokens, heads]
    attention = graph.add("Softmax", graph.add("Transpose", logits, perm=[2, 0, 1]), axis=2)  # [heads, 1, tokens]
    values = graph.add("MatMul", graph.add("MatMul", attention, x), to_value.swapaxes(1, 2))
    joined = graph.add("Add", graph.add("Reshape", values, np.array([1, -1])), value_bias.ravel())
    pooled = linear(joined, head.attention.out_proj)
    hidden = graph.add("FastGelu", linear(_norm(graph, pooled, head.layernorm), head.mlp.fc1), domain=RUNTIME)
    return graph.add("Add", pooled, linear(hidden, head.mlp.fc2))
