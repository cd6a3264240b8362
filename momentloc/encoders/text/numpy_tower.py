"""The text side of SigLIP or CLIP.

It runs in numpy, because importing torch and transformers takes longer than a whole search.
"""

from functools import cached_property
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from momentloc import files
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.model_layout import CURE, TOKENIZER
from momentloc.encoders.text.layers import ACTIVATIONS, Layers
from momentloc.encoders.text.padding import Padding, is_read_as_published, padding_of, warn_if_overruled
from momentloc.errors import MomentlocError, first_line, require

TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
POSITIONS = "text_model.embeddings.position_embedding.weight"
FINAL_NORM = "text_model.final_layer_norm"
BLOCK = "text_model.encoder.layers.{}"
BLOCK_LAYERS = (
    "layer_norm1",
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "self_attn.out_proj",
    "layer_norm2",
    "mlp.fc1",
    "mlp.fc2",
)
# A config.json leaves out whatever equals transformers' defaults for the family.
SIGLIP = {"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6}
CLIP = {
    "num_hidden_layers": 12,
    "num_attention_heads": 8,
    "hidden_act": "quick_gelu",
    "layer_norm_eps": 1e-5,
    "eos_token_id": 49407,
}
# NaFlex and X-CLIP change only the picture side.
DEFAULTS: dict[str, dict[str, Any]] = {"siglip": SIGLIP, "siglip2": SIGLIP, "clip": CLIP, "xclip": CLIP}
UNSET_END_ID = 2  # Old CLIP configs give this id in error, and transformers then takes a sentence's highest.


class NumpyTower:
    def __init__(self, model: ModelFiles, padding: Padding) -> None:
        self.model = model
        self.padding = padding
        self.config = DEFAULTS[model.family] | (model.config.get("text_config") or {})
        self.layers = Layers(model.weight_paths, self.config["layer_norm_eps"], CURE)
        self.causal = model.family in ("clip", "xclip")  # A token attends only to itself and those before it.
        self.head = "text_projection" if self.causal else "text_model.head"
        self.is_as_published = is_read_as_published(model)

    @classmethod
    def if_known(cls, model: ModelFiles) -> "NumpyTower | None":
        """The model's tower, or None if it has anything that this code does not know."""
        if model.family not in DEFAULTS or not (model.folder / TOKENIZER).is_file():
            return None
        padding = padding_of(model)
        if not padding:
            return None
        tower = cls(model, padding)
        is_known = (
            tower.config["hidden_act"] in ACTIVATIONS
            and (padding.side == "right" or not tower.causal)
            and all(name in tower.layers.stored for name in tower._tensor_names())
        )
        if not is_known:
            return None
        warn_if_overruled(model)
        return tower

    @property
    def dim(self) -> int:
        return len(self.layers.stored[f"{self.head}.weight"])

    def tokens(self, text: str) -> list[tuple[str, bool]]:
        encoding = self._tokenizer.encode(text)
        spans = zip(encoding.offsets, encoding.special_tokens_mask, strict=True)
        return [(text[start:end].strip(), True) for (start, end), is_special in spans if not is_special]

    def embed(self, texts: list[str]) -> list[np.ndarray]:
        encodings = [self._tokenizer.encode(text) for text in texts]
        ids = np.array([encoding.ids for encoding in encodings])  # [B, T]
        is_token = np.array([encoding.attention_mask for encoding in encodings], bool)  # [B, T]
        kept_positions = [self._kept_positions(encoding) for encoding in encodings]
        visible: np.ndarray | bool = True
        if self.causal:  # The padding comes after every token that is kept, so it changes nothing.
            length = is_token.sum(1).max()
            ids = ids[:, :length]
            visible = np.tri(length, dtype=bool)  # [T, T]
        elif self.padding.is_masked:
            visible = is_token[:, None, None]  # [B, 1, 1, T]
        batch_states = self._states(ids, visible)  # [B, T, H]
        kept_states = [states[positions] for states, positions in zip(batch_states, kept_positions, strict=True)]
        return [self.layers.linear(self.head, states) for states in kept_states]

    def _kept_positions(self, encoding: Encoding) -> list[int]:
        """The positions of a sentence's own tokens, and then the position that stands for the whole sentence."""
        positions = [position for position, is_special in enumerate(encoding.special_tokens_mask) if not is_special]
        # CLIP was trained on the end token, and SigLIP on the last position, even where that is padding.
        whole_sentence = self._end_position(encoding) if self.causal else -1
        return [*positions, whole_sentence]

    def _end_position(self, encoding: Encoding) -> int:
        length = sum(encoding.attention_mask)
        if self.is_as_published:
            return length - 1
        ids = encoding.ids[:length]
        end_id = max(ids) if self.config["eos_token_id"] == UNSET_END_ID else self.config["eos_token_id"]
        require(end_id in ids, f"The tokenizer of {self.model.name} adds no end token {end_id}.\n{CURE}")
        return ids.index(end_id)

    def _states(self, ids: np.ndarray, visible: np.ndarray | bool) -> np.ndarray:  # [B, T] -> [B, T, H]
        layers = self.layers
        heads = self.config["num_attention_heads"]
        activation = ACTIVATIONS[self.config["hidden_act"]]
        x = layers.rows(TOKEN_TABLE, ids) + layers[POSITIONS][: ids.shape[1]]
        for number in range(self.config["num_hidden_layers"]):
            name = BLOCK.format(number)
            projections = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
            normed = layers.norm(f"{name}.layer_norm1", x)
            mixed = layers.attend(projections, normed, heads, visible)
            x = x + layers.linear(f"{name}.self_attn.out_proj", mixed)
            normed = layers.norm(f"{name}.layer_norm2", x)
            hidden = activation(layers.linear(f"{name}.mlp.fc1", normed))
            x = x + layers.linear(f"{name}.mlp.fc2", hidden)
        return layers.norm(FINAL_NORM, x)

    def _tensor_names(self) -> list[str]:
        """All that the tower needs. `Layers` would take a missing bias for none at all."""
        with_bias = [FINAL_NORM] if self.causal else [FINAL_NORM, self.head]
        for number in range(self.config["num_hidden_layers"]):
            with_bias += [f"{BLOCK.format(number)}.{layer}" for layer in BLOCK_LAYERS]
        weights = [f"{layer}.weight" for layer in [*with_bias, self.head]]
        biases = [f"{layer}.bias" for layer in with_bias]
        return [TOKEN_TABLE, POSITIONS, *weights, *biases]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        path = self.model.folder / TOKENIZER
        length = len(self.layers.stored[POSITIONS])
        try:
            tokenizer = Tokenizer.from_str(files.read_text(path))
        except Exception as error:  # The tokenizer's Rust side raises a bare Exception.
            raise MomentlocError(f"Cannot read the tokenizer {path}: {first_line(error)}\n{CURE}") from error
        pad_id = tokenizer.token_to_id(self.padding.token)
        require(pad_id is not None, f"{path} lacks the padding token {self.padding.token}.\n{CURE}")
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(direction=self.padding.side, length=length, pad_id=pad_id)
        tokenizer.encode_special_tokens = True  # "<eos>" in a sentence stays ordinary text.
        return tokenizer
