"""The text side of SigLIP or CLIP, in numpy: importing torch and transformers takes longer than a whole search."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from momentloc import files, settings
from momentloc.encoders.image_text import CURE, WEIGHTS, ModelFiles
from momentloc.encoders.text.base import as_table
from momentloc.encoders.text.layers import ACTIVATIONS, Layers
from momentloc.recipes import Words

TOKENIZER = "the image-text model's own, lower case; the last row is the whole sentence"
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
POSITIONS = "text_model.embeddings.position_embedding.weight"
BATCH = 8


class TextTower:
    """A sentence is a row for each token, for models that train, and then one row that compares with pictures."""

    def __init__(self, model: ModelFiles) -> None:
        self.model, self.config = model, model.text_config
        self.activation = settings.choose("activation", self.config["hidden_act"], ACTIVATIONS)
        self.causal = model.family == "clip"
        self.head = "text_projection" if self.causal else "text_model.head"

    @property
    def dim(self) -> int:
        return len(self._layers[f"{self.head}.weight"])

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
                embedded[sentence] = self._layers.linear(self.head, kept)
        return as_table(sentences, embedded)

    def _states(self, ids: np.ndarray) -> np.ndarray:  # [B, T] -> [B, T, H]
        layers, heads = self._layers, self.config["num_attention_heads"]
        x = layers.rows(TOKEN_TABLE, ids) + layers[POSITIONS]
        visible = np.tri(x.shape[1], dtype=bool) if self.causal else True
        for number in range(layers.count("text_model.", "mlp.fc1.weight")):
            name = f"text_model.encoder.layers.{number}"
            parts = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
            mixed = layers.attend(parts, layers.norm(f"{name}.layer_norm1", x), heads, visible)
            x = x + layers.linear(f"{name}.self_attn.out_proj", mixed)
            hidden = self.activation(layers.linear(f"{name}.mlp.fc1", layers.norm(f"{name}.layer_norm2", x)))
            x = x + layers.linear(f"{name}.mlp.fc2", hidden)
        return layers.norm("text_model.final_layer_norm", x)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.model.folder / WEIGHTS, self.config["layer_norm_eps"], CURE)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(files.read_text(self.model.folder / "tokenizer.json"))
        pad = files.read_json(self.model.folder / "tokenizer_config.json")["pad_token"]
        length = len(self._layers[POSITIONS])
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(
            length=length, pad_id=tokenizer.token_to_id(pad if isinstance(pad, str) else pad["content"])
        )
        tokenizer.encode_special_tokens = True  # "<eos>" in a sentence stays text
        return tokenizer
