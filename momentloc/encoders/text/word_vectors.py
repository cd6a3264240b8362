"""Static word vectors, which are looked up in a table, and the readers of GloVe and word2vec files."""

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
# Vector files list frequent words first. So many of the first are kept, for sentences that are asked later.
COMMON_WORDS = 50_000
UNKNOWN = -1  # the row of a word that is not in the table


class WordVectors:
    """An encoder that gives each word the same vector in every sentence."""

    def __init__(self, vocabulary: list[str], vectors: np.ndarray, tokenizer: str = SPACY) -> None:
        self.rows = {word: row for row, word in enumerate(vocabulary)}
        self.vectors = vectors  # [words, word_dim]
        self.tokenizer = TOKENIZERS[tokenizer]

    @classmethod
    def read(cls, path: Path, sentences: Iterable[str]) -> "WordVectors":
        """Read the common words of a GloVe or word2vec file, and the words of `sentences` under every tokenizer."""
        wanted = _spellings_in(sentences)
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
        """Open what `save` left in `folder`."""
        vocabulary = files.read_json(folder / VOCABULARY)
        vectors = checkpoints.read_foreign(folder / VECTORS).get("vectors")
        if vectors is None or vectors.dim() != 2 or len(vectors) != len(vocabulary):
            raise MomentlocError(f"{folder / VECTORS} does not hold the vectors of {VOCABULARY}. Restore them both.")
        return cls(vocabulary, vectors.numpy(), tokenizer)

    def save(self, folder: Path) -> None:
        files.write_json(folder / VOCABULARY, list(self.rows))
        checkpoints.write(folder / VECTORS, {"vectors": torch.from_numpy(self.vectors)})

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        return [(token, self._row(token) != UNKNOWN) for token in self.tokenizer.split(sentence)]

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The table holds only the words that are used. An unknown word's vector is all zeros."""
        rows_by_sentence = [self._rows_of(sentence) for sentence in sentences]
        used_rows, table_rows = np.unique(np.concatenate(rows_by_sentence), return_inverse=True)
        table = self.vectors[used_rows]
        table[used_rows == UNKNOWN] *= 0
        sentence_ends = np.cumsum([len(rows) for rows in rows_by_sentence])
        return table, np.split(table_rows, sentence_ends[:-1])

    def _rows_of(self, sentence: str) -> list[int]:
        """A sentence with no tokens counts as one unknown word."""
        rows = [self._row(token) for token in self.tokenizer.split(sentence)]
        return rows or [UNKNOWN]

    def _row(self, token: str) -> int:
        for form in self.tokenizer.forms(token):
            if form in self.rows:
                return self.rows[form]
        return UNKNOWN


def _spellings_in(sentences: Iterable[str]) -> set[str]:
    """Every spelling that any tokenizer would look up for these sentences."""
    spellings: set[str] = set()
    for sentence in sentences:
        for tokenizer in TOKENIZERS.values():
            for token in tokenizer.split(sentence):
                spellings.update(tokenizer.forms(token))
    return spellings


def _read_rows(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each common or wanted word of a file, with its vector."""
    if path.name.lower().endswith((".bin", ".bin.gz")):
        return _read_binary_rows(path, wanted)
    return _read_text_rows(path, wanted)


def _read_binary_rows(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    require(
        find_spec("gensim"),
        f"Reading {path} needs gensim, which is left out on Python 3.14.\n"
        "Give the vectors as text, run `pip install gensim`, or use Python 3.13.",
    )
    from gensim.models import KeyedVectors

    table = KeyedVectors.load_word2vec_format(str(path.absolute()), binary=True, unicode_errors="replace")
    for rank, word in enumerate(table.index_to_key):
        if rank < COMMON_WORDS or word in wanted:
            yield word, table[word]


def _read_text_rows(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """We do not use gensim here: it parses every row, and fails on the tokens of GloVe 840B that hold spaces."""
    dim = 0  # known from the first vector on
    with _open(path) as file:
        for line_number, raw_line in enumerate(file, 1):
            line = raw_line.decode("utf-8-sig", "replace").replace("\t", " ").rstrip(" \r\n")
            if not line:
                continue
            if not dim:
                if _is_word2vec_header(line):
                    continue
                dim = line.count(" ")
            if line_number <= COMMON_WORDS or line.partition(" ")[0] in wanted:
                yield _parse_row(line, line_number, dim)


def _is_word2vec_header(line: str) -> bool:
    """That header is two whole numbers: how many words there are, and the size of a vector."""
    return line.count(" ") == 1 and line.replace(" ", "").isdigit()


def _parse_row(line: str, line_number: int, dim: int) -> tuple[str, np.ndarray]:
    word, *numbers = line.rsplit(" ", dim)
    try:
        vector = np.array(numbers, np.float32)
        is_valid = dim > 0 and len(vector) == dim and np.isfinite(vector).all()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(f"line {line_number} is not a word and {dim or 'its'} numbers")
    return word, vector


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    """Open a plain, gzipped or zipped file. Of GloVe's zip, which holds several sizes, it opens the 300-wide one."""
    suffix = path.suffix.lower()
    if suffix == ".gz":
        return gzip.open(path)
    if suffix != ".zip":
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".300d.txt")] or archive.namelist()
        if len(names) != 1:
            raise ValueError("it holds several files; unzip the one you want")
        return archive.open(names[0])
