"""Begin a run from a checkpoint of the 2D-TAN authors' program."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from momentloc import checkpoints, files
from momentloc.encoders.text import sources, tokenizers
from momentloc.errors import MomentlocError, require
from momentloc.models.tan import authors
from momentloc.store.reader import Store
from momentloc.training import start
from momentloc.training.processes import Processes
from momentloc.training.start import TrainingJob

MODEL = "2d-tan"


def begin(
    checkpoint: Path, store: Store, out: Path | None, overrides: Mapping[str, Any], processes: Processes
) -> TrainingJob:
    """The run splits sentences as the authors do, since those are the tokens that its weights know."""
    state, recipe = _read(checkpoint), start.labels_of(store).embedder.recipe
    assert recipe.words
    widths = {
        "video features": (state["clip_projection.weight"].shape[1], recipe.pictures.feature_dim),
        "word vectors": (state["lstm.weight_ih_l0"].shape[1], recipe.words.dim),
    }
    for kind, (theirs, ours) in widths.items():
        require(
            theirs == ours,
            f"{checkpoint} takes {theirs}-d {kind}, and the store has {ours}-d. "
            "Give --store a store of the features that it was trained on.",
        )
    require(sources.is_static(recipe.words), f"{checkpoint} takes static word vectors. Extract with --words glove.")
    tokenizer = tokenizers.SPACES_NO_STOP if store.dataset.name in authors.DROP_FINAL_STOP else tokenizers.SPACES
    job = start.begin(start.labels_of(store, tokenizer), MODEL, out, authors.sizes(state) | dict(overrides), processes)
    job.run.imported_from = {"name": checkpoint.name, "sha256": files.sha256(checkpoint)}
    return replace(job, imported=state)


def _read(path: Path) -> dict[str, Tensor]:
    try:
        state = authors.translate(checkpoints.read_foreign(path))
        authors.sizes(state)
    except KeyError as error:
        raise MomentlocError(f"{path} is not a checkpoint of the 2D-TAN authors' program (key {error}).") from error
    return state
