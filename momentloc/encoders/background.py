"""The mean vector that an image-text model gives to unrelated sentences.

Some frames score high for any sentence, so zero-shot subtracts each frame's mean score for unrelated ones.
"""

import io
import logging
from contextlib import suppress
from importlib.resources import files as package_files

import numpy as np

from momentloc import files
from momentloc.encoders.embedder import Embedder
from momentloc.errors import MomentlocError
from momentloc.moments import unit

log = logging.getLogger(__name__)


def mean_vector(embedder: Embedder) -> np.ndarray:
    """The mean unit vector of a fixed list of model-written sentences about many things. Computed once, and cached."""
    sentences = package_files(__package__).joinpath("background.txt").read_text().splitlines()
    model = embedder.recipe.pictures.image_text_model
    assert model
    key = files.fingerprint([model.weights_sha256, sentences])
    path = files.cache_folder() / "background" / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)

    log.info("Measuring how %s scores unrelated sentences, once", model.name)
    vectors, rows_by_sentence = embedder.text_tower.embed(sentences)
    whole_sentence_rows = [rows[-1] for rows in rows_by_sentence]
    mean = unit(vectors[whole_sentence_rows]).mean(0)  # [feature_dim]
    buffer = io.BytesIO()
    np.save(buffer, mean)
    with suppress(MomentlocError):  # A cache that cannot be written only costs time.
        files.write_bytes(path, buffer.getbuffer())
    return mean
