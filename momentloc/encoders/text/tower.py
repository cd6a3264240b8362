"""The text side of an image-text model."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.text.base import as_table
from momentloc.encoders.text.numpy_tower import NumpyTower
from momentloc.recipes import Words

TOKENIZER = "the image-text model's own, lower case; the last row is the whole sentence"
BATCH_SENTENCES = 8


class TextNetwork(Protocol):
    """One way to run the text side."""

    @property
    def dim(self) -> int: ...

    def tokens(self, text: str) -> list[tuple[str, bool]]:
        """Each of a text's own tokens, and whether the model knows it."""

    def embed(self, texts: list[str]) -> list[np.ndarray]:
        """For each text of a batch, `[tokens + 1, dim]`."""


class TextTower:
    """Gives a row for each token, which trained models use, and a last row for the sentence, to compare with frames."""

    def __init__(self, model: ModelFiles) -> None:
        self.model = model

    @cached_property
    def network(self) -> TextNetwork:
        if network := NumpyTower.if_known(self.model):
            return network
        from momentloc.encoders.text.transformers_tower import TransformersTower  # It loads torch.

        return TransformersTower(self.model)

    @property
    def dim(self) -> int:
        return self.network.dim

    def recipe(self) -> Words:
        return Words(
            name=self.model.name,
            tokenizer=TOKENIZER,
            sha256=self.model.weights_sha256,
            dim=self.dim,
            tokenizer_sha256=self.model.tokenizer_sha256,
            revision=self.model.revision,
        )

    def save(self, folder: Path) -> None:
        """There is nothing to save, because the tower is part of the model that the pictures' recipe names."""

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        return self.network.tokens(sentence.lower())

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        distinct = list(dict.fromkeys(sentences))
        embedded: dict[str, np.ndarray] = {}
        for first in range(0, len(distinct), BATCH_SENTENCES):
            batch = distinct[first : first + BATCH_SENTENCES]
            vectors = self.network.embed([sentence.lower() for sentence in batch])
            embedded.update(zip(batch, vectors, strict=True))
        return as_table(sentences, embedded)
