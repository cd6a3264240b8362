"""The job of a run that begins from a checkpoint of the 2D-TAN authors' program."""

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
from momentloc.training import new_run
from momentloc.training.job import TrainingJob, labels_of
from momentloc.training.processes import Processes

MODEL = "2d-tan"


def begin(
    checkpoint: Path, store: Store, out: Path | None, overrides: Mapping[str, Any], processes: Processes
) -> TrainingJob:
    """Return the job of a new run that has the checkpoint's sizes, and starts from its weights."""
    try:
        state = authors.translate(checkpoints.read_foreign(checkpoint))
        sizes = authors.sizes(state)
    except KeyError as error:
        raise MomentlocError(
            f"{checkpoint} is not a checkpoint of the 2D-TAN authors' program (key {error})."
        ) from error
    _require_suitable_store(checkpoint, state, store)

    # The run splits sentences as the authors do, since those are the tokens that its weights know.
    tokenizer = tokenizers.SPACES_NO_STOP if store.dataset.name in authors.DROP_FINAL_STOP else tokenizers.SPACES
    job = new_run.begin(labels_of(store, tokenizer), MODEL, out, sizes | dict(overrides), processes)
    job.run.imported_from = {"name": checkpoint.name, "sha256": files.sha256(checkpoint)}
    return replace(job, imported=state)


def _require_suitable_store(checkpoint: Path, state: Mapping[str, Tensor], store: Store) -> None:
    recipe = labels_of(store).embedder.recipe
    assert recipe.words
    widths = {
        "video features": (state["clip_projection.weight"].shape[1], recipe.pictures.feature_dim),
        "word vectors": (state["lstm.weight_ih_l0"].shape[1], recipe.words.dim),
    }
    for kind, (checkpoint_width, store_width) in widths.items():
        require(
            checkpoint_width == store_width,
            f"{checkpoint} takes {checkpoint_width}-d {kind}, and the store has {store_width}-d. "
            "Give --store a store of the features that it was trained on.",
        )
    require(sources.is_static(recipe.words), f"{checkpoint} takes static word vectors. Extract with --words glove.")
