"""The interface that every text encoder has, and helpers for the tables of vectors that it gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np


class Encoder(Protocol):
    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        """Each of a sentence's tokens, and whether the encoder knows it."""

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """A `[rows, word_dim]` table of vectors, and for each sentence the indices of its rows in that table."""

    def save(self, folder: Path) -> None:
        """Keep whatever a store or a run needs to open this encoder again."""


def as_table(sentences: Sequence[str], embedded: dict[str, np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """What `Encoder.embed` returns, given the `[words, word_dim]` vectors of each distinct sentence."""
    rows_by_sentence = {}
    first_row = 0
    for sentence, vectors in embedded.items():
        rows_by_sentence[sentence] = np.arange(first_row, first_row + len(vectors))
        first_row += len(vectors)
    table = np.concatenate(list(embedded.values()))
    return table, [rows_by_sentence[sentence] for sentence in sentences]


def embed_one(encoder: Encoder, sentence: str) -> np.ndarray:
    """One sentence's vectors, as `[words, word_dim]`."""
    vectors, [rows] = encoder.embed([sentence])
    return vectors[rows]
