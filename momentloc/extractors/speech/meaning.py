"""One vector for a passage, from a small sentence-transformers model. In numpy, so that a search needs no torch."""

from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from momentloc import downloads, files
from momentloc.extractors.text.layers import ACTIVATIONS, Layers

MODEL = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
CURE = "Speech is searched with this model. Run the command once with a network."
MAX_TOKENS, BATCH = 128, 32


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

    def _states(self, ids: np.ndarray, real: np.ndarray) -> np.ndarray:  # BERT: [B, T] -> [B, T, H]
        layers, activation = self.layers, ACTIVATIONS[self.config["hidden_act"]]
        x = layers.rows("embeddings.word_embeddings.weight", ids) + layers["embeddings.token_type_embeddings.weight"][0]
        x = layers.norm("embeddings.LayerNorm", x + layers["embeddings.position_embeddings.weight"][: ids.shape[1]])
        for number in range(self.config["num_hidden_layers"]):
            name = f"encoder.layer.{number}"
            parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
            mixed = layers.attend(parts, x, self.config["num_attention_heads"], real[:, None, None])
            x = x + layers.linear(f"{name}.attention.output.dense", mixed)
            x = layers.norm(f"{name}.attention.output.LayerNorm", x)
            hidden = activation(layers.linear(f"{name}.intermediate.dense", x))
            x = layers.norm(f"{name}.output.LayerNorm", x + layers.linear(f"{name}.output.dense", hidden))
        return x
