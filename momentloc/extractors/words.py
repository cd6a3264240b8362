"""What `--words` can name: GloVe, a vector file, or a Hugging Face encoder."""

from collections.abc import Sequence
from pathlib import Path

from momentloc import downloads, files
from momentloc.errors import require
from momentloc.extractors.text_encoder import TextEncoder
from momentloc.extractors.word_vectors import VOCABULARY, WordVectors

Encoder = WordVectors | TextEncoder

GLOVE_URL = "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip"
GLOVE_SHA256 = "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837"
CURE = "Give a local file with --words FILE, or an encoder with --words hf:sentence-transformers/all-MiniLM-L6-v2."


def identify(words: str) -> str:
    """Text that changes when the vectors do, found without loading them."""
    if words == "glove":
        return GLOVE_SHA256
    if words.startswith("hf:"):
        folder = Path(words.removeprefix("hf:"))
        return files.fingerprint([words, [files.stamp(path) for path in sorted(folder.glob("*"))]])
    require(Path(words).is_file(), f"No such file: {words}. --words takes glove, a file, or hf:NAME.")
    return files.sha256(Path(words))


def open_source(words: str, identity: str, sentences: Sequence[str]) -> tuple[Encoder, str, str]:
    """The encoder, and its name and checksum for the recipe."""
    if words.startswith("hf:"):
        source = words.removeprefix("hf:")
        if not (local := Path(source).is_dir()):
            downloads.from_hub(source, "config.json", CURE)
        encoder = TextEncoder(source, CURE)
        return encoder, f"hf:{Path(source).resolve().name}" if local else words, encoder.digest()
    path = downloads.download(GLOVE_URL, GLOVE_SHA256, CURE) if words == "glove" else Path(words)
    return WordVectors.read(path, sentences), "glove.6B.300d" if words == "glove" else path.name, identity


def open_saved(folder: Path) -> Encoder:
    cure = "Copy the whole run folder."
    require(folder.is_dir(), f"{folder} is missing. {cure}")
    return WordVectors.load(folder) if (folder / VOCABULARY).exists() else TextEncoder(str(folder), cure)
