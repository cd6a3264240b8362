"""A sentence-transformers model that gives one vector for a passage of speech, in any of about fifty languages.

It runs in numpy, so that a search need not import torch.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from momentloc import downloads, files
from momentloc.encoders.speech import networks, scripts, stray
from momentloc.encoders.speech.pieces import PieceTokenizer
from momentloc.encoders.text.layers import Layers
from momentloc.moments import unit

MODEL = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
ENGLISH_MODEL = "sentence-transformers/all-mpnet-base-v2"  # of the stores of format 2, until they are indexed again
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
CURE = "Speech is searched with this model. Run the command once with a network."
MAX_TOKENS = 128  # A longer passage is cut short.
BATCH_PASSAGES = 32


def pinned() -> str:
    """The model's name with its present revision, for a store to keep."""
    revision = downloads.hub_folder(MODEL, FILES, CURE).name
    return f"{MODEL}@{revision}"


def knows_only_english(model: str) -> bool:
    return model.partition("@")[0] == ENGLISH_MODEL


class SentenceEncoder:
    def __init__(self, model: str = MODEL) -> None:
        folder = downloads.hub_folder(model, FILES, CURE)
        self._knows_only_english = knows_only_english(model)
        self.config = files.read_json(folder / "config.json")
        self.layers = Layers(folder / "model.safetensors", self.config["layer_norm_eps"], CURE)
        path = folder / "tokenizer.json"
        self.tokenizer = WholeTokenizer(path) if self._knows_only_english else PieceTokenizer(path, MAX_TOKENS)

    def reads(self, text: str) -> bool:
        """Whether the text's vector says anything about its meaning."""
        return not stray.is_stray(text) and self.tokenizer.knows(text)

    def embed_query(self, sentence: str) -> np.ndarray:
        """`[H]`."""
        return self.embed([scripts.readable_part(sentence) if self._knows_only_english else sentence])[0]

    def embed(self, passages: Sequence[str]) -> np.ndarray:
        """`[passages, H]`: the mean of each passage's token states, as a unit vector; zeros if it is not read."""
        vectors = np.zeros((len(passages), self.config["hidden_size"]), np.float32)
        network = networks.BY_MODEL_TYPE[self.config["model_type"]]
        readable = [index for index, passage in enumerate(passages) if self.reads(passage)]
        by_length = sorted(readable, key=lambda index: len(passages[index]))  # Similar lengths need little padding.
        for first in range(0, len(by_length), BATCH_PASSAGES):
            batch = by_length[first : first + BATCH_PASSAGES]
            ids, is_token = _padded(self.tokenizer.encode([passages[index] for index in batch]))  # both [B, T]
            states = network(self.layers, self.config, ids, is_token)  # [B, T, H]
            vectors[batch] = unit((states * is_token[..., None]).sum(1))
        return vectors


class WholeTokenizer:
    """The English encoder's, which is small enough to load quickly."""

    def __init__(self, path: Path) -> None:
        self._tokenizer = Tokenizer.from_str(files.read_text(path))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "</s>" in a passage stays ordinary text.

    def knows(self, text: str) -> bool:
        return scripts.is_readable(text)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch(list(texts))]


def _padded(tokens: Sequence[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(own) for own in tokens])
    is_token = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(is_token.shape, int)
    ids[is_token] = np.concatenate(tokens)
    return ids, is_token


@lru_cache(1)
def loaded(model: str) -> SentenceEncoder:
    """An open library keeps its encoder while its store changes."""
    return SentenceEncoder(model)
