"""What every text encoder does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np


class Encoder(Protocol):
    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        """Each token, and whether it is known."""

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """A table of vectors, and each sentence's rows in it."""

    def save(self, folder: Path) -> None:
        """Keep whatever a store or a run needs to open this encoder again."""


def as_table(sentences: Sequence[str], embedded: dict[str, np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    ends = np.cumsum([len(vectors) for vectors in embedded.values()])
    rows = {
        text: np.arange(end - len(vectors), end) for (text, vectors), end in zip(embedded.items(), ends, strict=True)
    }
    return np.concatenate(list(embedded.values())), [rows[sentence] for sentence in sentences]


def embed_one(encoder: Encoder, sentence: str) -> np.ndarray:
    """`[words, word_dim]`."""
    vectors, [rows] = encoder.embed([sentence])
    return vectors[rows]
