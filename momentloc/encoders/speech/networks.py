"""The sentence encoders' networks. Each takes `[B, T]` token ids and their mask, and gives `[B, T, H]` states."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from momentloc.encoders.text.layers import ACTIVATIONS, Layers

FIRST_POSITION = 2  # Tokens are numbered from here, after the position that is kept for padding.
# MPNet's attention has a bias for each bucket of distances between tokens. See `_distance_buckets`.
EXACT_DISTANCES = 8
FURTHEST_DISTANCE = 128


def xlm_roberta(layers: Layers, config: Mapping[str, Any], ids: np.ndarray, is_token: np.ndarray) -> np.ndarray:
    token_type = layers["embeddings.token_type_embeddings.weight"][0]
    x = layers.norm("embeddings.LayerNorm", _placed_tokens(layers, ids) + token_type)
    visible = is_token[:, None, None]  # [B, 1, 1, T]
    for number in range(config["num_hidden_layers"]):
        name = f"encoder.layer.{number}"
        projections = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        mixed = layers.attend(projections, x, heads=config["num_attention_heads"], visible=visible)
        x = x + layers.linear(f"{name}.attention.output.dense", mixed)
        x = layers.norm(f"{name}.attention.output.LayerNorm", x)
        x = _feed_forward(layers, config, name, x)
    return x


def mpnet(layers: Layers, config: Mapping[str, Any], ids: np.ndarray, is_token: np.ndarray) -> np.ndarray:
    x = layers.norm("embeddings.LayerNorm", _placed_tokens(layers, ids))
    bias = layers["encoder.relative_attention_bias.weight"][_distance_buckets(ids.shape[1])]  # [T, T, heads]
    bias = bias.transpose(2, 0, 1)  # [heads, T, T]
    visible = is_token[:, None, None]  # [B, 1, 1, T]
    for number in range(config["num_hidden_layers"]):
        name = f"encoder.layer.{number}"
        projections = [f"{name}.attention.attn.{part}" for part in "qkv"]
        mixed = layers.attend(projections, x, heads=len(bias), visible=visible, bias=bias)
        x = x + layers.linear(f"{name}.attention.attn.o", mixed)
        x = layers.norm(f"{name}.attention.LayerNorm", x)
        x = _feed_forward(layers, config, name, x)
    return x


BY_MODEL_TYPE = {"xlm-roberta": xlm_roberta, "mpnet": mpnet}


def _placed_tokens(layers: Layers, ids: np.ndarray) -> np.ndarray:
    positions = layers["embeddings.position_embeddings.weight"][FIRST_POSITION : FIRST_POSITION + ids.shape[1]]
    return layers.rows("embeddings.word_embeddings.weight", ids) + positions


def _feed_forward(layers: Layers, config: Mapping[str, Any], name: str, x: np.ndarray) -> np.ndarray:
    activation = ACTIVATIONS[config["hidden_act"]]
    hidden = activation(layers.linear(f"{name}.intermediate.dense", x))
    return layers.norm(f"{name}.output.LayerNorm", x + layers.linear(f"{name}.output.dense", hidden))


def _distance_buckets(length: int) -> np.ndarray:
    """`[T, T]`: the bucket of the distance from each token to each other.

    In each direction, the first EXACT_DISTANCES distances have a bucket each. As many buckets again share the rest,
    up to FURTHEST_DISTANCE, on a log scale.
    """
    ahead = np.arange(length) - np.arange(length)[:, None]
    distance = abs(ahead)
    exact_buckets = distance.clip(max=EXACT_DISTANCES)
    octaves = np.log2(distance.clip(EXACT_DISTANCES, FURTHEST_DISTANCE - 1) / EXACT_DISTANCES)
    log_share = octaves / np.log2(FURTHEST_DISTANCE / EXACT_DISTANCES)
    log_buckets = (log_share * EXACT_DISTANCES).astype(int)
    direction_offset = np.where(ahead > 0, 2 * EXACT_DISTANCES, 0)
    return exact_buckets + log_buckets + direction_offset
