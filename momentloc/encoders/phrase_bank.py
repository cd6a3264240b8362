"""The vectors that an image-text model gives to a fixed, model-written list of phrases about many things.

Most of them are not in any one frame, so they show what a score means for that model and that footage.
"""

import io
import logging
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.encoders.embedder import Embedder
from momentloc.errors import MomentlocError
from momentloc.moments import unit

log = logging.getLogger(__name__)
FOLDER = Path(__file__).with_name("phrases")  # the lists, and a copy of the default model's file from the cache


@dataclass(frozen=True, eq=False)
class PhraseBank:
    names: np.ndarray  # [K, D] unit vectors of places, things, people, actions and kinds of footage
    sentences: np.ndarray  # [S, D] unit vectors of whole sentences
    nonsense: np.ndarray  # [N, D] unit vectors of strings that describe nothing

    @cached_property
    def background(self) -> np.ndarray:
        """`[D]`: what all phrases have in common. Some frames score high for any of them."""
        return self.names.mean(0)

    @cached_property
    def sentence_axis(self) -> np.ndarray:
        """`[D]`: the way from the usual name to the usual sentence."""
        return self.sentences.mean(0) - self.background

    def wordiness(self, vector: np.ndarray) -> float:
        """About 0 for the `[D]` vector of a name and 1 for that of a sentence, in any language."""
        return _share_along(unit(vector) - self.background, self.sentence_axis)

    def emptiness(self, difference: np.ndarray) -> float:
        """About 0 for a `[D]` vector less the background if it describes something, and 1 if it is nonsense."""
        return _share_along(difference, self.nonsense.mean(0) - self.background)


def _share_along(vector: np.ndarray, axis: np.ndarray) -> float:
    return float(vector @ axis / max(axis @ axis, 1e-9))


def load(embedder: Embedder) -> PhraseBank:
    """The phrases are embedded once for each model, and cached."""
    lists = [files.read_text(FOLDER / f"{field.name}.txt").splitlines() for field in fields(PhraseBank)]
    vectors = _vectors(embedder, list(chain.from_iterable(lists))).astype(np.float32)
    list_ends = np.cumsum([len(phrases) for phrases in lists])
    return PhraseBank(*np.split(vectors, list_ends[:-1]))


def _vectors(embedder: Embedder, phrases: list[str]) -> np.ndarray:
    """`[phrases, D]`, in fp16."""
    model = embedder.recipe.pictures.image_text_model
    assert model
    name = f"{files.fingerprint([model.weights_sha256, phrases])}.npy"
    cached = files.cache_folder() / "phrases" / name
    for path in FOLDER / name, cached:
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)

    log.info("Measuring how %s scores %d common phrases, once", model.name, len(phrases))
    table, rows_by_phrase = embedder.text_tower.embed(phrases)
    whole_phrase_rows = [rows[-1] for rows in rows_by_phrase]
    vectors = unit(table[whole_phrase_rows]).astype(np.float16)
    buffer = io.BytesIO()
    np.save(buffer, vectors)
    with suppress(MomentlocError):  # A cache that cannot be written only costs time.
        files.write_bytes(cached, buffer.getbuffer())
    return vectors
