"""Opens what `--words` can name: GloVe, a file of word vectors, or a Hugging Face encoder.

The encoders' own modules load torch, so each is imported only when it is needed.
"""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from momentloc import downloads, files
from momentloc.encoders.text import precomputed
from momentloc.encoders.text.base import Encoder
from momentloc.encoders.text.tokenizers import SPACY, TOKENIZERS
from momentloc.errors import require
from momentloc.recipes import Words

GLOVE_URL = "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip"
GLOVE_SHA256 = "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837"
KEPT = ", as kept by a run"  # It ends the name of a vocabulary that a run has saved.
CURE = "Give a local file with --words FILE, or an encoder with --words hf:sentence-transformers/all-MiniLM-L6-v2."


def open_source(words: str, sentences: Sequence[str]) -> tuple[Encoder, Words]:
    """The encoder that `words` names, and its recipe. Word tables keep only common words and those of `sentences`."""
    if words.startswith("hf:"):
        from momentloc.encoders.text import contextual

        return contextual.open_named(words.removeprefix("hf:"), CURE)
    from momentloc.encoders.text.word_vectors import WordVectors

    sha256 = _file_sha256(words)
    if words == "glove":
        path = downloads.download(GLOVE_URL, GLOVE_SHA256, CURE)
        name = "glove.6B.300d"
    else:
        path = Path(words)
        name = path.name
    table = WordVectors.read(path, sentences)
    return table, Words(name=name, tokenizer=SPACY, sha256=sha256, dim=table.vectors.shape[1])


def recognise(words: str, known: Sequence[Words]) -> Words | None:
    """Which of a store's recipes `--words` names, or None if that cannot be told without loading it.

    A name on the hub means the revision that the store already has, so that a new upload changes nothing.
    """
    if not words.startswith("hf:"):
        sha256 = _file_sha256(words)
        matches = [recipe for recipe in known if recipe.sha256 == sha256 and recipe.tokenizer == SPACY]
    elif Path(words.removeprefix("hf:")).is_dir():
        return None
    else:
        name, _, revision = words.partition("@")
        matches = [recipe for recipe in known if recipe.name == name and revision in ("", recipe.revision)]
    return matches[0] if matches else None


def _file_sha256(words: str) -> str:
    if words == "glove":
        return GLOVE_SHA256
    require(os.path.isfile(words), f"No such file: {words}. --words takes glove, a file, a folder or hf:NAME.")
    return files.sha256(Path(words))


def is_static(recipe: Words) -> bool:
    """Whether the recipe looks words up in a table, so that a word's vector does not depend on its sentence."""
    return recipe.tokenizer in TOKENIZERS


def as_kept(recipe: Words, folder: Path) -> Words:
    """The recipe of the vocabulary that is saved in `folder`.

    A saved vocabulary lacks the rare words of the file that it came from, so it gets a name and a hash of its own.
    """
    if not is_static(recipe):
        return recipe
    file_hashes = "".join(files.sha256(path) for path in sorted(folder.glob("[!.]*")))
    sha256 = hashlib.sha256(file_hashes.encode()).hexdigest()
    return replace(recipe, name=recipe.name.removesuffix(KEPT) + KEPT, sha256=sha256)


def open_saved(folder: Path, tokenizer: str) -> Encoder:
    """Open what an encoder's `save` left in `folder`. The name of its tokenizer tells which kind it is."""
    cure = "Copy the whole run folder."
    require(folder.is_dir(), f"{folder} is missing. {cure}")
    if tokenizer == precomputed.TOKENIZER:
        return precomputed.Precomputed({})
    if tokenizer in TOKENIZERS:
        from momentloc.encoders.text.word_vectors import WordVectors

        return WordVectors.load(folder, tokenizer)
    from momentloc.encoders.text.contextual import TextEncoder

    return TextEncoder(str(folder), cure)
