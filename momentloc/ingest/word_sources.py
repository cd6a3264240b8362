"""Where the word vectors of a store's labels come from."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from momentloc.datasets import Query
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.text import sources
from momentloc.encoders.text.base import Encoder
from momentloc.encoders.text.precomputed import Precomputed
from momentloc.recipes import Words


class WordSource(ABC):
    def recognise(self, known: Sequence[Words]) -> Words | None:
        """Its recipe, if that can be told without loading it. `known` has the recipes that the store holds."""
        return None

    @abstractmethod
    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]:
        """An encoder that can read at least these sentences, and its recipe."""

    def for_queries(self, queries: Sequence[Query]) -> "WordSource":
        """The source to use, now that the labels have been read."""
        return self


@dataclass(frozen=True)
class Named(WordSource):
    """Whatever `--words` names."""

    words: str

    def recognise(self, known: Sequence[Words]) -> Words | None:
        return sources.recognise(self.words, known)

    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]:
        return sources.open_source(self.words, sentences)

    def for_queries(self, queries: Sequence[Query]) -> WordSource:
        folder = Path(self.words)
        if self.words == "glove" or not os.path.isdir(folder):
            return self
        paths = {query.sentence: folder / f"qid{query.qid}.npz" for query in queries}
        return VectorFolder(folder.resolve().name, paths)


@dataclass(frozen=True)
class VectorFolder(WordSource):
    """A folder with a file of vectors for each query, which another program made."""

    name: str
    paths: dict[str, Path]  # by sentence

    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]:
        encoder = Precomputed({sentence: self.paths[sentence] for sentence in sentences})
        return encoder, encoder.recipe(self.name)


@dataclass(frozen=True)
class Borrowed(WordSource):
    """The text side of a run's embedder, or of an image-text model."""

    embedder: Embedder

    def recognise(self, known: Sequence[Words]) -> Words:
        words = self.embedder.recipe.words
        folder = self.embedder.encoder_folder
        return sources.as_kept(words, folder) if words and folder else self.embedder.text_tower.recipe()

    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]:
        return self.embedder.encoder, self.recognise([])
