"""What an image-text model makes of sentences in general.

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
    path = (
        files.cache_folder() / "background" / f"{files.fingerprint([embedder.pictures.weights_sha256, sentences])}.npy"
    )
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    log.info("Measuring how %s scores unrelated sentences, once", embedder.pictures.backbone)
    vectors, rows = embedder.text_tower.embed(sentences)
    mean = unit(vectors[[own[-1] for own in rows]]).mean(0)
    np.save(image := io.BytesIO(), mean)
    with suppress(MomentlocError):  # a cache that cannot be written costs time, not the answer
        files.write_bytes(path, image.getbuffer())
    return mean
