"""A sentence-transformers model (MPNet) that gives one vector for a passage of speech.

It runs in numpy, so that a search need not import torch.
"""

from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from momentloc import downloads, files
from momentloc.encoders.text.layers import ACTIVATIONS, Layers

MODEL = "sentence-transformers/all-mpnet-base-v2"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
CURE = "Speech is searched with this model. Run the command once with a network."
MAX_TOKENS = 128  # A longer passage is cut short.
BATCH_PASSAGES = 32
FIRST_POSITION = 2  # MPNet numbers tokens from here, after the position that it keeps for padding.
# MPNet's attention has a bias for each bucket of distances between tokens. See `_distance_buckets`.
EXACT_DISTANCES = 8
FURTHEST_DISTANCE = 128


def pinned() -> str:
    """The model's name with its present revision, for a store to keep."""
    revision = downloads.hub_folder(MODEL, FILES, CURE).name
    return f"{MODEL}@{revision}"


class SentenceEncoder:
    def __init__(self, model: str = MODEL) -> None:
        folder = downloads.hub_folder(model, FILES, CURE)
        self.config = files.read_json(folder / "config.json")
        self.layers = Layers(folder / "model.safetensors", self.config["layer_norm_eps"], CURE)
        self.tokenizer = Tokenizer.from_str(files.read_text(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.tokenizer.enable_padding()
        self.tokenizer.encode_special_tokens = True  # "</s>" in a passage stays ordinary text.

    def embed(self, passages: Sequence[str]) -> np.ndarray:
        """`[passages, H]`: the mean of each passage's token states, as a unit vector."""
        vectors = np.zeros((len(passages), self.config["hidden_size"]), np.float32)
        by_length = np.argsort([len(passage) for passage in passages])  # Similar lengths need little padding.
        for first in range(0, len(by_length), BATCH_PASSAGES):
            batch = by_length[first : first + BATCH_PASSAGES]
            encodings = self.tokenizer.encode_batch([passages[index] for index in batch])
            ids = np.array([encoding.ids for encoding in encodings])  # [B, T]
            is_token = np.array([encoding.attention_mask for encoding in encodings], bool)  # [B, T]
            states = self._states(ids, is_token)  # [B, T, H]
            vectors[batch] = (states * is_token[..., None]).sum(1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _states(self, ids: np.ndarray, is_token: np.ndarray) -> np.ndarray:  # [B, T] -> [B, T, H]
        layers = self.layers
        activation = ACTIVATIONS[self.config["hidden_act"]]
        length = ids.shape[1]
        positions = layers["embeddings.position_embeddings.weight"][FIRST_POSITION : FIRST_POSITION + length]
        tokens = layers.rows("embeddings.word_embeddings.weight", ids)
        x = layers.norm("embeddings.LayerNorm", tokens + positions)
        bias = layers["encoder.relative_attention_bias.weight"][_distance_buckets(length)]  # [T, T, heads]
        bias = bias.transpose(2, 0, 1)  # [heads, T, T]
        visible = is_token[:, None, None]  # [B, 1, 1, T]
        for number in range(self.config["num_hidden_layers"]):
            name = f"encoder.layer.{number}"
            projections = [f"{name}.attention.attn.{part}" for part in "qkv"]
            mixed = layers.attend(projections, x, heads=len(bias), visible=visible, bias=bias)
            x = x + layers.linear(f"{name}.attention.attn.o", mixed)
            x = layers.norm(f"{name}.attention.LayerNorm", x)
            hidden = activation(layers.linear(f"{name}.intermediate.dense", x))
            x = x + layers.linear(f"{name}.output.dense", hidden)
            x = layers.norm(f"{name}.output.LayerNorm", x)
        return x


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
