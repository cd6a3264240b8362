"""A run that is ready for the training loop, and the examples that it trains on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from momentloc.errors import require
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples, Labelled
from momentloc.store.reader import Store

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class TrainingJob:
    """A run that is ready to be fitted."""

    run: Run
    train: Examples
    val: Examples
    imported: Mapping[str, "Tensor"] = field(default_factory=dict)  # the weights to begin with, if any


def labels_of(store: Store, tokenizer: str | None = None) -> Labelled:
    """Return the store's labels with their word vectors. A `tokenizer` replaces the one that the store used."""
    text = store.text or next(iter(store.readable_texts), None)
    require(
        text or not store.labels,
        f"{store.path} has labels, but no vectors for them. Run the command that made it again.",
    )
    return Labelled(store, text, tokenizer)


def examples_for(labelled: Labelled, epochs: int) -> tuple[Examples, Examples]:
    """Return the training and the validation examples."""
    queries = labelled.store.queries.values()
    has_only_other_splits = bool(queries) and all(query.split != "train" for query in queries)
    if epochs == 0 and has_only_other_splits:  # converting a checkpoint needs no training data
        return Examples(labelled, []), Examples(labelled, [])
    return labelled.for_training()


def examples_to_size_by(train: Examples) -> Examples:
    """Return the examples whose lengths a model is set up for: the training ones or, with none, all the store's."""
    return train or Examples(train.labelled, list(train.store.queries))
