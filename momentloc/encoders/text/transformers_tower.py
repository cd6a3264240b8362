"""The text side of any image-text model that transformers can run. It serves those that `NumpyTower` does not know."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from momentloc.encoders import model_layout, pretrained
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.model_layout import CURE
from momentloc.errors import require

MAX_TOKENS = 256  # A longer sentence is cut short, even if the model could read it.
PROBE = "a red light"


class TransformersTower:
    def __init__(self, model: ModelFiles) -> None:
        import transformers

        self.name = model.name
        self.network = pretrained.load_network(transformers.AutoModel, model.folder, model.name)
        self.tokenizer = _load_tokenizer(model)
        with pretrained.trying(f"embed a sentence with {model.name}"):
            positions = getattr(self.network.config.text_config, "max_position_embeddings", MAX_TOKENS)
            self.length = min(positions, self.tokenizer.model_max_length, MAX_TOKENS)
            [unpadded] = self._embed([PROBE], "longest")
            [padded] = self._embed([PROBE], "max_length")
        # A model that notices padding, as SigLIP does, was trained at its full length. The others are faster without.
        ignores_padding = np.allclose(padded, unpadded, atol=1e-4 * abs(padded).max())
        self.padding = "longest" if ignores_padding else "max_length"
        self.dim = padded.shape[1]

    def tokens(self, text: str) -> list[tuple[str, bool]]:
        encoding = self._encode([text], self.padding)
        is_own = ~encoding["special_tokens_mask"].bool()  # [1, T]
        ids = encoding["input_ids"][is_own].tolist()
        return [(self.tokenizer.decode([token]).strip(), token != self.tokenizer.unk_token_id) for token in ids]

    def embed(self, texts: list[str]) -> list[np.ndarray]:
        return self._embed(texts, self.padding)

    @torch.inference_mode()
    def _embed(self, texts: list[str], padding: str) -> list[np.ndarray]:
        encoding = self._encode(texts, padding)
        is_own = ~encoding.pop("special_tokens_mask").bool()  # [B, T]
        output = self.network.get_text_features(**encoding)
        sentences = pretrained.embeddings(output, self.name)  # [B, D]
        tokens = self._projected(output.last_hidden_state)  # [B, T, D]
        return [torch.cat([tokens[n][is_own[n]], sentences[n, None]]).numpy() for n in range(len(texts))]

    def _encode(self, texts: list[str], padding: str) -> Any:
        return self.tokenizer(
            texts,
            padding=padding,
            truncation=True,
            max_length=self.length,
            return_special_tokens_mask=True,
            return_tensors="pt",
        )

    def _projected(self, states: Tensor) -> Tensor:  # [B, T, H] -> [B, T, D]
        """Put the tokens through the same last layer as the whole sentence, if the model has one."""
        if hasattr(self.network, "text_projection"):
            return self.network.text_projection(states)
        return getattr(self.network.text_model, "head", nn.Identity())(states)


def _load_tokenizer(model: ModelFiles) -> Any:
    import transformers

    with pretrained.trying(f"load the tokenizer of {model.name}"):
        # With `split_special_tokens`, "<eos>" in a sentence stays ordinary text.
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            model.folder, split_special_tokens=True, **pretrained.LOCAL_AND_SAFE
        )
    # Without its files, transformers makes a tokenizer that knows no word, and says nothing.
    readable = {model_layout.TOKENIZER, *tokenizer.vocab_files_names.values()}
    has_vocabulary = not readable.isdisjoint(model_layout.names(model.folder))
    require(has_vocabulary, f"{model.name} lacks the vocabulary of its {type(tokenizer).__name__}.\n{CURE}")
    return tokenizer
