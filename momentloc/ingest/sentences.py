"""The text stage: embed the sentences that the store lacks. A store keeps the vectors of every encoder it is given."""

import logging
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from momentloc import files, recipes
from momentloc.datasets import Query
from momentloc.encoders.embedder import ENCODER, Embedder
from momentloc.encoders.text import sources, tower
from momentloc.encoders.text.base import Encoder
from momentloc.encoders.text.precomputed import Precomputed
from momentloc.progress import abridged, counted
from momentloc.recipes import Words
from momentloc.store.records import Sentence
from momentloc.store.shards import QUERIES, write_sentences
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)


class WordSource(Protocol):
    def recognise(self, known: Sequence[Words]) -> Words | None:
        """Its recipe, if that shows without loading it."""

    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]: ...


@dataclass(frozen=True)
class Named:
    """What `--words` names."""

    words: str

    def recognise(self, known: Sequence[Words]) -> Words | None:
        return sources.recognise(self.words, known)

    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]:
        return sources.open_source(self.words, sentences)

    def given(self, queries: Sequence[Query]) -> WordSource:
        """A folder holds vectors for these very queries."""
        folder = Path(self.words)
        if self.words == "glove" or not os.path.isdir(folder):
            return self
        return VectorFolder(
            folder.resolve().name, {query.sentence: folder / f"qid{query.qid}.npz" for query in queries}
        )


@dataclass(frozen=True)
class VectorFolder:
    name: str
    paths: dict[str, Path]

    def recognise(self, known: Sequence[Words]) -> None:
        return None

    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]:
        encoder = Precomputed({sentence: self.paths[sentence] for sentence in sentences})
        return encoder, encoder.recipe(self.name)


@dataclass(frozen=True)
class Borrowed:
    """An embedder's own text side."""

    embedder: Embedder

    def recognise(self, known: Sequence[Words]) -> Words:
        words, folder = self.embedder.recipe.words, self.embedder.encoder_folder
        return sources.as_kept(words, folder) if words and folder else self.embedder.text_tower.recipe()

    def open(self, sentences: Sequence[str]) -> tuple[Encoder, Words]:
        return self.embedder.encoder, self.recognise([])


def run(sentences: Sequence[str], source: WordSource, writer: Writer) -> None:
    """`sentences` has one for each label."""
    texts = writer.texts()
    recipe = source.recognise(list(texts.values()))
    folder = _folder_of(recipe, texts)
    if folder and writer.facts().embedded == files.fingerprint([folder, sentences]):
        return
    if folder and _can_use_saved(texts[folder], _lacking(writer, folder, sentences)):
        encoder, recipe = sources.open_saved(writer.path / folder / ENCODER, texts[folder].tokenizer), texts[folder]
    else:
        encoder, recipe = source.open(sentences)
        folder = _folder_of(recipe, texts)
    new = _lacking(writer, folder, sentences)
    if not folder or (new and sources.is_static(recipe)):  # new sentences may need rare words added to the table
        folder = _write_folder(encoder, recipe, sentences, writer, replacing=folder)
    elif new:
        writer.add_sentences(folder, recipe, _embed(encoder, new, writer, f"{folder}/{uuid.uuid4().hex}.h5"))
    share, examples = _unknown_words(encoder, sentences)
    writer.set_facts(text=folder, embedded=files.fingerprint([folder, sentences]), unknown_word_share=share)
    log.info(
        "Embedded %s (%s) with %s; %.2f%% of words are unknown%s",
        counted(len(sentences), "query"),
        counted(len(new), "new sentence"),
        recipe.name,
        100 * share,
        examples,
    )


def _folder_of(recipe: Words | None, texts: dict[str, Words]) -> str:
    for folder, known in texts.items():
        if recipe and recipe.tokenizer_sha256 == known.tokenizer_sha256 and not recipes.differences(recipe, known):
            return folder
    return ""


def _can_use_saved(recipe: Words, new: Sequence[str]) -> bool:
    return recipe.tokenizer != tower.TOKENIZER and not (new and sources.is_static(recipe))


def _lacking(writer: Writer, folder: str, sentences: Sequence[str]) -> list[str]:
    stored = writer.embedded_sentences(folder)
    return [sentence for sentence in dict.fromkeys(sentences) if sentence not in stored]


def _write_folder(encoder: Encoder, recipe: Words, sentences: Sequence[str], writer: Writer, replacing: str) -> str:
    folder = f"text-{uuid.uuid4().hex[:16]}"
    try:
        records = _embed(encoder, list(dict.fromkeys(sentences)), writer, f"{folder}/{QUERIES}")
        encoder.save(writer.path / folder / ENCODER)
    except BaseException:
        shutil.rmtree(writer.path / folder, ignore_errors=True)
        raise
    writer.add_sentences(folder, recipe, records, replacing)
    return folder


def _embed(encoder: Encoder, sentences: Sequence[str], writer: Writer, file: str) -> list[Sentence]:
    write_sentences(writer.path / file, *encoder.embed(sentences))
    return [Sentence(file.partition("/")[0], sentence, file, position) for position, sentence in enumerate(sentences)]


def _unknown_words(encoder: Encoder, sentences: Sequence[str]) -> tuple[float, str]:
    tokens = [token for sentence in sentences for token in encoder.tokens(sentence)]
    unknown = Counter(token for token, known in tokens if not known)
    examples = f" ({abridged([word for word, _ in unknown.most_common()])})" if unknown else ""
    return unknown.total() / max(len(tokens), 1), examples
