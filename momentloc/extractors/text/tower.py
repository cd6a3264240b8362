"""The text side of SigLIP or CLIP, in numpy: importing torch and transformers takes longer than a whole search."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from momentloc import files, settings
from momentloc.errors import MomentlocError, first_line
from momentloc.extractors.image_text import CURE, WEIGHTS, ModelFiles
from momentloc.extractors.text.base import as_table
from momentloc.recipes import Words

TOKENIZER = "the image-text model's own, lower case; the last row is the whole sentence"
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
POSITIONS = "embeddings.position_embedding.weight"
BATCH = 8


def _tanh_gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * x * (1 + 0.044715 * x * x)))


def _quick_gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.851 * x))  # x * sigmoid(1.702 x), without overflow


def _gelu(x: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return x * ndtr(x)


ACTIVATIONS = {"gelu_pytorch_tanh": _tanh_gelu, "quick_gelu": _quick_gelu, "gelu": _gelu}


class TextTower:
    """A sentence is a row for each token, for models that train, and then one row that compares with pictures."""

    def __init__(self, model: ModelFiles) -> None:
        self.model, self.config = model, model.text_config
        self.activation = settings.choose("activation", self.config["hidden_act"], ACTIVATIONS)
        self.causal = model.family == "clip"

    @property
    def dim(self) -> int:
        with self._open() as file:
            return file.get_slice("text_projection.weight" if self.causal else "text_model.head.weight").get_shape()[0]

    def recipe(self) -> Words:
        tokenizer_sha256 = files.remembered_sha256(self.model.folder / "tokenizer.json")
        return Words(
            self.model.name, TOKENIZER, self.model.weights_sha256, self.dim, tokenizer_sha256, self.model.revision
        )

    def save(self, folder: Path) -> None:
        """Nothing: it is part of the model that the pictures' recipe names."""

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        encoding = self._tokenizer.encode(text := sentence.lower())
        spans = zip(encoding.offsets, encoding.special_tokens_mask, strict=True)
        return [(text[start:end].strip(), True) for (start, end), special in spans if not special]

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        distinct, embedded = list(dict.fromkeys(sentences)), {}
        for first in range(0, len(distinct), BATCH):
            batch = distinct[first : first + BATCH]
            encodings = [self._tokenizer.encode(sentence.lower()) for sentence in batch]
            states = self._states(np.array([encoding.ids for encoding in encodings]))
            for sentence, encoding, state in zip(batch, encodings, states, strict=True):
                # SigLIP was trained on the last position, even where that is padding; CLIP on the end token.
                whole = sum(encoding.attention_mask) - 1 if self.causal else -1
                kept = state[[*np.flatnonzero(np.logical_not(encoding.special_tokens_mask)), whole]]
                embedded[sentence] = self._linear("text_projection" if self.causal else "head", kept)
        return as_table(sentences, embedded)

    def _states(self, ids: np.ndarray) -> np.ndarray:  # [B, T] -> [B, T, H]
        x = self._look_up(ids) + self._weights[POSITIONS]
        for layer in range(sum(key.endswith("mlp.fc1.weight") for key in self._weights)):
            name = f"encoder.layers.{layer}"
            x = x + self._attend(f"{name}.self_attn", self._norm(f"{name}.layer_norm1", x))
            hidden = self.activation(self._linear(f"{name}.mlp.fc1", self._norm(f"{name}.layer_norm2", x)))
            x = x + self._linear(f"{name}.mlp.fc2", hidden)
        return self._norm("final_layer_norm", x)

    def _attend(self, name: str, x: np.ndarray) -> np.ndarray:
        by_head = (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (self._linear(f"{name}.{part}_proj", x).reshape(by_head).swapaxes(1, 2) for part in "qkv")
        logits = query @ key.swapaxes(2, 3) * query.shape[3] ** -0.5  # [B, heads, T, T]
        if self.causal:
            logits = np.where(np.tri(x.shape[1], dtype=bool), logits, -np.inf)
        weights = np.exp(logits - logits.max(3, keepdims=True))
        mixed = weights @ value / weights.sum(3, keepdims=True)
        return self._linear(f"{name}.out_proj", mixed.swapaxes(1, 2).reshape(x.shape))

    def _linear(self, name: str, x: np.ndarray) -> np.ndarray:
        product = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        return product.reshape(*x.shape[:-1], -1) + self._weights.get(f"{name}.bias", 0)

    def _norm(self, name: str, x: np.ndarray) -> np.ndarray:
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_eps"])
        return unit * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def _look_up(self, ids: np.ndarray) -> np.ndarray:
        """Only these rows are read: the table is half of SigLIP 2's size."""
        used, positions = np.unique(ids, return_inverse=True)
        with self._open() as file:
            table = file.get_slice(TOKEN_TABLE)
            rows = np.concatenate([table[row : row + 1] for row in used.tolist()])
        return rows.astype(np.float32)[positions]

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        with self._open() as file:
            keys = [key for key in file.offset_keys() if key.startswith("text_") and key != TOKEN_TABLE]
            return {key.removeprefix("text_model."): np.asarray(file.get_tensor(key), np.float32) for key in keys}

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with safe_open(self.model.folder / WEIGHTS, "np") as file:
                yield file
        except (SafetensorError, TypeError) as error:
            raise MomentlocError(
                f"Cannot read the weights of {self.model.name}: {first_line(error)}\n{CURE}"
            ) from error

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(files.read_text(self.model.folder / "tokenizer.json"))
        pad = files.read_json(self.model.folder / "tokenizer_config.json")["pad_token"]
        length = len(self._weights[POSITIONS])
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(
            length=length, pad_id=tokenizer.token_to_id(pad if isinstance(pad, str) else pad["content"])
        )
        tokenizer.encode_special_tokens = True  # "<eos>" in a sentence stays text
        return tokenizer
