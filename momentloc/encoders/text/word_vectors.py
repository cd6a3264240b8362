"""Static word vectors: tokens looked up in a table."""

import gzip
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import numpy as np
import torch

from momentloc import checkpoints, files
from momentloc.encoders.text.tokenizers import SPACY, TOKENIZERS
from momentloc.errors import MomentlocError, first_line, require

VOCABULARY = "vocabulary.json"
VECTORS = "vectors.safetensors"
# Vector files list frequent words first. These are kept for sentences asked later.
COMMON_WORDS = 50_000


class WordVectors:
    def __init__(self, vocabulary: list[str], vectors: np.ndarray, tokenizer: str = SPACY) -> None:
        self.rows, self.vectors = {word: row for row, word in enumerate(vocabulary)}, vectors
        self.tokenizer = TOKENIZERS[tokenizer]

    @classmethod
    def read(cls, path: Path, sentences: Iterable[str]) -> "WordVectors":
        """The common words of a GloVe or word2vec file, and the words of `sentences` under every tokenizer."""
        wanted = {
            form
            for sentence in sentences
            for tokenizer in TOKENIZERS.values()
            for token in tokenizer.split(sentence)
            for form in tokenizer.forms(token)
        }
        found: dict[str, np.ndarray] = {}
        try:
            for word, vector in _read_rows(path, wanted):
                found.setdefault(word, vector)
        except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
            raise MomentlocError(
                f"Cannot read word vectors from {path}: {first_line(error)}. "
                "Give GloVe or word2vec text, or binary word2vec named *.bin."
            ) from error
        require(found, f"{path} holds no word vectors. Check --words.")
        return cls(list(found), np.stack(list(found.values())))

    @classmethod
    def load(cls, folder: Path, tokenizer: str) -> "WordVectors":
        vocabulary, vectors = (
            files.read_json(folder / VOCABULARY),
            checkpoints.read_foreign(folder / VECTORS).get("vectors"),
        )
        if vectors is None or vectors.dim() != 2 or len(vectors) != len(vocabulary):
            raise MomentlocError(f"{folder / VECTORS} does not hold the vectors of {VOCABULARY}. Restore them both.")
        return cls(vocabulary, vectors.numpy(), tokenizer)

    def save(self, folder: Path) -> None:
        files.write_json(folder / VOCABULARY, list(self.rows))
        checkpoints.write(folder / VECTORS, {"vectors": torch.from_numpy(self.vectors)})

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        return [(token, self._row(token) >= 0) for token in self.tokenizer.split(sentence)]

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """An unknown word is zeros."""
        rows = [[self._row(token) for token in self.tokenizer.split(sentence)] or [-1] for sentence in sentences]
        used, compact = np.unique(np.concatenate(rows), return_inverse=True)
        vectors = self.vectors[used] * (used >= 0)[:, None]
        return vectors, np.split(compact, np.cumsum([len(row) for row in rows])[:-1])

    def _row(self, token: str) -> int:
        return next((self.rows[form] for form in self.tokenizer.forms(token) if form in self.rows), -1)


def _read_rows(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    if path.name.lower().endswith((".bin", ".bin.gz")):
        require(
            find_spec("gensim"),
            f"Reading {path} needs gensim, which is left out on Python 3.14.\n"
            "Give the vectors as text, run `pip install gensim`, or use Python 3.13.",
        )
        from gensim.models import KeyedVectors

        table = KeyedVectors.load_word2vec_format(str(path.absolute()), binary=True, unicode_errors="replace")
        yield from ((w, table[w]) for n, w in enumerate(table.index_to_key) if n < COMMON_WORDS or w in wanted)
        return
    # gensim's text reader fails on the tokens of GloVe 840B that hold spaces, and parses every row.
    size = 0
    with _open(path) as file:
        for number, raw in enumerate(file, 1):
            line = raw.decode("utf-8-sig", "replace").replace("\t", " ").rstrip(" \r\n")
            if not line or (not size and line.count(" ") == 1 and line.replace(" ", "").isdigit()):
                continue  # word2vec's header
            size = size or line.count(" ")
            if number <= COMMON_WORDS or line.partition(" ")[0] in wanted:
                word, *numbers = line.rsplit(" ", size)
                try:
                    vector = np.array(numbers, np.float32)
                except ValueError:
                    vector = np.empty(0, np.float32)
                if not 0 < len(vector) == size or not np.isfinite(vector).all():
                    raise ValueError(f"line {number} is not a word and {size or 'its'} numbers")
                yield word, vector


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".300d.txt")] or archive.namelist()
            if len(names) != 1:
                raise ValueError("it holds several files; unzip the one you want")
            return archive.open(names[0])
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
