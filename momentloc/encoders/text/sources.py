"""What `--words` can name: GloVe, a vector file, or a Hugging Face encoder."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from momentloc import downloads, files
from momentloc.encoders.text import precomputed
from momentloc.encoders.text.base import Encoder
from momentloc.encoders.text.tokenizers import SPACY, TOKENIZERS
from momentloc.errors import MomentlocError, require
from momentloc.recipes import Words

if TYPE_CHECKING:
    from momentloc.encoders.text.contextual import TextEncoder

GLOVE_URL = "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip"
GLOVE_SHA256 = "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837"
KEPT = ", as kept by a run"
CURE = "Give a local file with --words FILE, or an encoder with --words hf:sentence-transformers/all-MiniLM-L6-v2."


def open_source(words: str, sentences: Sequence[str]) -> tuple[Encoder, Words]:
    """Static vectors are trimmed to the common words and those of `sentences`."""
    if words.startswith("hf:"):
        return _open_contextual(words.removeprefix("hf:"))
    from momentloc.encoders.text.word_vectors import WordVectors

    sha256 = _file_sha256(words)
    path = downloads.download(GLOVE_URL, GLOVE_SHA256, CURE) if words == "glove" else Path(words)
    table = WordVectors.read(path, sentences)
    return table, Words("glove.6B.300d" if words == "glove" else path.name, SPACY, sha256, table.vectors.shape[1])


def _open_contextual(source: str) -> tuple[Encoder, Words]:
    from momentloc.encoders.text.contextual import TextEncoder

    if Path(source).is_dir():
        encoder, name = TextEncoder(source, CURE), Path(source).resolve().name
    else:
        name, _, revision = source.partition("@")
        encoder = _open_from_hub(name, revision or None)
    return encoder, encoder.recipe(f"hf:{name}")


def _open_from_hub(name: str, revision: str | None) -> "TextEncoder":
    """Given a name, transformers asks the hub about it even when it has every file. Given a folder, it does not.

    Only transformers knows which files an encoder needs, so we note those that were there after it had loaded one.
    """
    from momentloc.encoders.text.contextual import TextEncoder

    snapshot = downloads.from_hub(name, "config.json", CURE, revision).parent
    commit = snapshot.name
    note = files.cache_folder() / "encoders" / f"{files.fingerprint([name, commit])}.json"
    if note.exists() and all((snapshot / file).exists() for file in files.read_json(note)):
        return TextEncoder(str(snapshot), CURE, commit)
    encoder = TextEncoder(name, CURE, commit)
    with suppress(MomentlocError, OSError):  # a cache that cannot be written only costs those questions
        files.write_json(note, sorted(path.name for path in snapshot.iterdir()))
    return encoder


def recognise(words: str, known: Sequence[Words]) -> Words | None:
    """Which of a store's recipes `--words` names, where that shows without loading it.

    A name on the hub means the revision that the store already has, so that a new upload changes nothing.
    """
    if not words.startswith("hf:"):
        sha256 = _file_sha256(words)
        return next((recipe for recipe in known if (recipe.sha256, recipe.tokenizer) == (sha256, SPACY)), None)
    name, _, revision = words.partition("@")
    same = [recipe for recipe in known if recipe.name == name and revision in ("", recipe.revision)]
    return None if Path(words.removeprefix("hf:")).is_dir() else next(iter(same), None)


def _file_sha256(words: str) -> str:
    if words == "glove":
        return GLOVE_SHA256
    require(os.path.isfile(words), f"No such file: {words}. --words takes glove, a file, a folder or hf:NAME.")
    return files.sha256(Path(words))


def is_static(recipe: Words) -> bool:
    return recipe.tokenizer in TOKENIZERS


def as_kept(recipe: Words, folder: Path) -> Words:
    """The recipe of a saved vocabulary itself. It lacks the rare words of its file, so it must not pass for that."""
    if not is_static(recipe):
        return recipe
    sha256 = hashlib.sha256("".join(files.sha256(path) for path in sorted(folder.glob("[!.]*"))).encode())
    return replace(recipe, name=recipe.name.removesuffix(KEPT) + KEPT, sha256=sha256.hexdigest())


def open_saved(folder: Path, tokenizer: str) -> Encoder:
    cure = "Copy the whole run folder."
    require(folder.is_dir(), f"{folder} is missing. {cure}")
    if tokenizer == precomputed.TOKENIZER:
        return precomputed.Precomputed({})
    if tokenizer in TOKENIZERS:
        from momentloc.encoders.text.word_vectors import WordVectors

        return WordVectors.load(folder, tokenizer)
    from momentloc.encoders.text.contextual import TextEncoder

    return TextEncoder(str(folder), cure)
