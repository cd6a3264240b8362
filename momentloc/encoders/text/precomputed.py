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
ARRAY = "last_hidden_state"  # the array to read from a file; if it has none of this name, its first is read


class Precomputed:
    """An encoder that only reads files, and so cannot embed a new sentence."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        """`paths` gives the file of each sentence. It is empty when the encoder is opened from a run."""
        self.paths = paths

    def recipe(self, name: str) -> Words:
        """We cannot check that one program made two such folders, so a folder is recognised by its name alone."""
        any_sentence = next(iter(self.paths))
        dim = self._read(any_sentence).shape[1]
        return Words(name=name, tokenizer=TOKENIZER, sha256=files.fingerprint(name), dim=dim)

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
        path = self.paths[sentence]
        try:
            with path.open("rb") as file:
                saved = np.load(file, allow_pickle=False)
                array_name = ARRAY if ARRAY in saved else saved.files[0]
                vectors = np.atleast_2d(saved[array_name]).astype(np.float32)  # [words, word_dim]
            if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
                raise ValueError("expected finite numbers, words x channels")
        except (OSError, ValueError, EOFError, AttributeError, IndexError, zipfile.BadZipFile) as error:
            raise MomentlocError(f"Cannot read {path}: {first_line(error)}. Check --words.") from error
        return vectors
