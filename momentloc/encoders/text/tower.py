"""The text side of SigLIP or CLIP.

It runs in numpy, because importing torch and transformers takes longer than a whole search.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from tokenizers import Encoding, Tokenizer

from momentloc import files, settings
from momentloc.encoders.image_text import CURE, WEIGHTS, ModelFiles
from momentloc.encoders.text.base import as_table
from momentloc.encoders.text.layers import ACTIVATIONS, Layers
from momentloc.recipes import Words

TOKENIZER = "the image-text model's own, lower case; the last row is the whole sentence"
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
POSITIONS = "text_model.embeddings.position_embedding.weight"
BATCH_SENTENCES = 8


class TextTower:
    """Gives a row for each token, which trained models use, and a last row for the sentence, to compare with frames."""

    def __init__(self, model: ModelFiles) -> None:
        self.model = model
        self.config = model.text_config
        self.activation = settings.choose("activation", self.config["hidden_act"], ACTIVATIONS)
        self.causal = model.family != "siglip"  # In CLIP, a token attends only to itself and those before it.
        self.head = "text_projection" if self.causal else "text_model.head"

    @property
    def dim(self) -> int:
        return len(self._layers[f"{self.head}.weight"])

    def recipe(self) -> Words:
        tokenizer_sha256 = files.remembered_sha256(self.model.folder / "tokenizer.json")
        return Words(
            name=self.model.name,
            tokenizer=TOKENIZER,
            sha256=self.model.weights_sha256,
            dim=self.dim,
            tokenizer_sha256=tokenizer_sha256,
            revision=self.model.revision,
        )

    def save(self, folder: Path) -> None:
        """There is nothing to save, because the tower is part of the model that the pictures' recipe names."""

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        text = sentence.lower()
        encoding = self._tokenizer.encode(text)
        spans = zip(encoding.offsets, encoding.special_tokens_mask, strict=True)
        return [(text[start:end].strip(), True) for (start, end), is_special in spans if not is_special]

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        distinct = list(dict.fromkeys(sentences))
        embedded = {}
        for first in range(0, len(distinct), BATCH_SENTENCES):
            batch = distinct[first : first + BATCH_SENTENCES]
            encodings = [self._tokenizer.encode(sentence.lower()) for sentence in batch]
            ids = np.array([encoding.ids for encoding in encodings])  # [B, T]
            if self.causal:  # The padding comes after every token that is kept, so it changes nothing.
                ids = ids[:, : max(sum(encoding.attention_mask) for encoding in encodings)]
            batch_states = self._states(ids)  # [B, T, H]
            for sentence, encoding, states in zip(batch, encodings, batch_states, strict=True):
                kept = states[self._kept_positions(encoding)]  # [tokens + 1, H]
                embedded[sentence] = self._layers.linear(self.head, kept)
        return as_table(sentences, embedded)

    def _kept_positions(self, encoding: Encoding) -> list[int]:
        """The positions of a sentence's own tokens, and then the position that stands for the whole sentence."""
        positions = [position for position, is_special in enumerate(encoding.special_tokens_mask) if not is_special]
        # CLIP was trained on the end token, and SigLIP on the last position, even where that is padding.
        whole_sentence = sum(encoding.attention_mask) - 1 if self.causal else -1
        return [*positions, whole_sentence]

    def _states(self, ids: np.ndarray) -> np.ndarray:  # [B, T] -> [B, T, H]
        layers = self._layers
        heads = self.config["num_attention_heads"]
        x = layers.rows(TOKEN_TABLE, ids) + layers[POSITIONS][: ids.shape[1]]
        visible = np.tri(x.shape[1], dtype=bool) if self.causal else True
        layer_count = layers.count("text_model.", "mlp.fc1.weight")
        for number in range(layer_count):
            name = f"text_model.encoder.layers.{number}"
            projections = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
            normed = layers.norm(f"{name}.layer_norm1", x)
            mixed = layers.attend(projections, normed, heads, visible)
            x = x + layers.linear(f"{name}.self_attn.out_proj", mixed)
            normed = layers.norm(f"{name}.layer_norm2", x)
            hidden = self.activation(layers.linear(f"{name}.mlp.fc1", normed))
            x = x + layers.linear(f"{name}.mlp.fc2", hidden)
        return layers.norm("text_model.final_layer_norm", x)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.model.folder / WEIGHTS, self.config["layer_norm_eps"], CURE)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(files.read_text(self.model.folder / "tokenizer.json"))
        pad_token = files.read_json(self.model.folder / "tokenizer_config.json")["pad_token"]
        pad_text = pad_token if isinstance(pad_token, str) else pad_token["content"]
        length = len(self._layers[POSITIONS])
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad_text))
        tokenizer.encode_special_tokens = True  # "<eos>" in a sentence stays ordinary text.
        return tokenizer
