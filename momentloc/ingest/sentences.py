"""Embed the labels' sentences that a store lacks. A store keeps the vectors of every encoder that it is given."""

import logging
import shutil
import uuid
from collections import Counter
from collections.abc import Sequence

from momentloc import files, recipes
from momentloc.encoders.embedder import ENCODER
from momentloc.encoders.text import sources, tower
from momentloc.encoders.text.base import Encoder
from momentloc.ingest.word_sources import WordSource
from momentloc.progress import abridged, counted
from momentloc.recipes import Words
from momentloc.store.records import Sentence
from momentloc.store.shards import QUERIES, write_sentences
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)


def embed(sentences: Sequence[str], source: WordSource, writer: Writer) -> None:
    """`sentences` has one for each label, so it may repeat."""
    texts = writer.texts()
    folder = _folder_of(source.recognise(list(texts.values())), texts)
    if folder and writer.facts().embedded == files.fingerprint([folder, sentences]):
        return

    if folder and _can_use_saved(texts[folder], _lacking(writer, folder, sentences)):
        recipe = texts[folder]
        encoder = sources.open_saved(writer.path / folder / ENCODER, recipe.tokenizer)
    else:
        encoder, recipe = source.open(sentences)
        folder = _folder_of(recipe, texts)

    new = _lacking(writer, folder, sentences)
    needs_new_table = new and sources.is_static(recipe)  # a saved table may lack the new sentences' rare words
    if not folder or needs_new_table:
        folder = _write_folder(encoder, recipe, sentences, writer, replacing=folder)
    elif new:
        writer.add_sentences(folder, recipe, _write_file(encoder, new, writer, folder, f"{uuid.uuid4().hex}.h5"))

    unknown_share, examples = _unknown_words(encoder, sentences)
    writer.set_facts(text=folder, embedded=files.fingerprint([folder, sentences]), unknown_word_share=unknown_share)
    log.info(
        "Embedded %s (%s) with %s; %.2f%% of words are unknown%s",
        counted(len(sentences), "query"),
        counted(len(new), "new sentence"),
        recipe.name,
        100 * unknown_share,
        examples,
    )


def _folder_of(recipe: Words | None, texts: dict[str, Words]) -> str:
    """The store's folder for this recipe, or "" if it has none."""
    for folder, known in texts.items():
        if recipe and recipe.tokenizer_sha256 == known.tokenizer_sha256 and not recipes.differences(recipe, known):
            return folder
    return ""


def _can_use_saved(recipe: Words, new: Sequence[str]) -> bool:
    """An image-text model is not saved in the store, and a saved table holds only the words that were needed."""
    return recipe.tokenizer != tower.TOKENIZER and not (new and sources.is_static(recipe))


def _lacking(writer: Writer, folder: str, sentences: Sequence[str]) -> list[str]:
    stored = writer.embedded_sentences(folder)
    return [sentence for sentence in dict.fromkeys(sentences) if sentence not in stored]


def _write_folder(encoder: Encoder, recipe: Words, sentences: Sequence[str], writer: Writer, replacing: str) -> str:
    folder = f"text-{uuid.uuid4().hex[:16]}"
    try:
        records = _write_file(encoder, list(dict.fromkeys(sentences)), writer, folder, QUERIES)
        encoder.save(writer.path / folder / ENCODER)
    except BaseException:
        shutil.rmtree(writer.path / folder, ignore_errors=True)
        raise
    writer.add_sentences(folder, recipe, records, replacing)
    return folder


def _write_file(encoder: Encoder, sentences: Sequence[str], writer: Writer, folder: str, name: str) -> list[Sentence]:
    file = f"{folder}/{name}"
    vectors, rows = encoder.embed(sentences)
    write_sentences(writer.path / file, vectors, rows)
    return [Sentence(folder, sentence, file, position) for position, sentence in enumerate(sentences)]


def _unknown_words(encoder: Encoder, sentences: Sequence[str]) -> tuple[float, str]:
    """Their share of all words, and a few of them for the log."""
    tokens = [token for sentence in sentences for token in encoder.tokens(sentence)]
    unknown = Counter(token for token, known in tokens if not known)
    examples = f" ({abridged([word for word, _ in unknown.most_common()])})" if unknown else ""
    return unknown.total() / max(len(tokens), 1), examples
