"""One vector for a passage, from a sentence-transformers model. In numpy, so that a search needs no torch."""

from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from momentloc import downloads, files
from momentloc.encoders.text.layers import ACTIVATIONS, Layers

MODEL = "sentence-transformers/all-mpnet-base-v2"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
CURE = "Speech is searched with this model. Run the command once with a network."
MAX_TOKENS, BATCH = 128, 32
FIRST_POSITION = 2  # after that of the padding
EXACT_DISTANCES, FURTHEST = 8, 128


def pinned() -> str:
    """The model at its present revision, which a store then keeps."""
    return f"{MODEL}@{downloads.hub_folder(MODEL, FILES, CURE).name}"


class SentenceEncoder:
    def __init__(self, model: str = MODEL) -> None:
        folder = downloads.hub_folder(model, FILES, CURE)
        self.config = files.read_json(folder / "config.json")
        self.layers = Layers(folder / "model.safetensors", self.config["layer_norm_eps"], CURE)
        self.tokenizer = Tokenizer.from_str(files.read_text(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.tokenizer.enable_padding()
        self.tokenizer.encode_special_tokens = True

    def embed(self, passages: Sequence[str]) -> np.ndarray:
        """`[passages, H]` unit vectors."""
        vectors = np.zeros((len(passages), self.config["hidden_size"]), np.float32)
        order = np.argsort([len(passage) for passage in passages])
        for first in range(0, len(order), BATCH):
            batch = order[first : first + BATCH]
            encodings = self.tokenizer.encode_batch([passages[index] for index in batch])
            real = np.array([encoding.attention_mask for encoding in encodings], bool)
            vectors[batch] = (self._states(np.array([each.ids for each in encodings]), real) * real[..., None]).sum(1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _states(self, ids: np.ndarray, real: np.ndarray) -> np.ndarray:  # MPNet: [B, T] -> [B, T, H]
        layers, activation, length = self.layers, ACTIVATIONS[self.config["hidden_act"]], ids.shape[1]
        positions = layers["embeddings.position_embeddings.weight"][FIRST_POSITION:][:length]
        x = layers.norm("embeddings.LayerNorm", layers.rows("embeddings.word_embeddings.weight", ids) + positions)
        bias = layers["encoder.relative_attention_bias.weight"][_distance_buckets(length)].transpose(2, 0, 1)
        for number in range(self.config["num_hidden_layers"]):
            name = f"encoder.layer.{number}"
            parts = [f"{name}.attention.attn.{part}" for part in "qkv"]
            mixed = layers.attend(parts, x, len(bias), real[:, None, None], bias)
            x = layers.norm(f"{name}.attention.LayerNorm", x + layers.linear(f"{name}.attention.attn.o", mixed))
            hidden = activation(layers.linear(f"{name}.intermediate.dense", x))
            x = layers.norm(f"{name}.output.LayerNorm", x + layers.linear(f"{name}.output.dense", hidden))
        return x


def _distance_buckets(length: int) -> np.ndarray:
    """`[T, T]`: for each direction, a bucket for each short distance, and as many again on a log scale."""
    ahead = np.arange(length) - np.arange(length)[:, None]
    octaves = np.log2(abs(ahead).clip(EXACT_DISTANCES, FURTHEST - 1) / EXACT_DISTANCES)
    far = octaves / np.log2(FURTHEST / EXACT_DISTANCES)
    near = abs(ahead).clip(max=EXACT_DISTANCES)
    return near + (far * EXACT_DISTANCES).astype(int) + 2 * EXACT_DISTANCES * (ahead > 0)
