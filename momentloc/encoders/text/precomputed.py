"""Word vectors that another program made: a folder with a `qidN.npz` for each query."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.encoders.text.base import as_table
from momentloc.errors import MomentlocError, first_line, require
from momentloc.recipes import Words

TOKENIZER = "precomputed"
ARRAY = "last_hidden_state"


class Precomputed:
    def __init__(self, paths: Mapping[str, Path]) -> None:
        """The file of each sentence. A run has none."""
        self.paths = paths

    def recipe(self, name: str) -> Words:
        """Nothing can check that two such folders are alike, so one is known by its name."""
        return Words(name, TOKENIZER, files.fingerprint(name), self._read(next(iter(self.paths))).shape[1])

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        return [(word, True) for word in sentence.split()]

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        embedded = {sentence: self._read(sentence) for sentence in dict.fromkeys(sentences)}
        widths = {vectors.shape[1] for vectors in embedded.values()}
        require(len(widths) == 1, f"The text features have several widths: {sorted(widths)}. Check --words.")
        return as_table(sentences, embedded)

    def save(self, folder: Path) -> None:
        files.write_bytes(folder / "README", b"The word vectors were imported, and there is no encoder.\n")

    def _read(self, sentence: str) -> np.ndarray:
        require(
            sentence in self.paths,
            f"The word vectors were imported, and nothing can embed '{sentence[:40]}'. Train with a text encoder.",
        )
        try:
            with self.paths[sentence].open("rb") as file:
                saved = np.load(file, allow_pickle=False)
                vectors = np.atleast_2d(saved[ARRAY if ARRAY in saved else saved.files[0]]).astype(np.float32)
            if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
                raise ValueError("expected finite numbers, words x channels")
        except (OSError, ValueError, EOFError, AttributeError, IndexError, zipfile.BadZipFile) as error:
            raise MomentlocError(f"Cannot read {self.paths[sentence]}: {first_line(error)}. Check --words.") from error
        return vectors
