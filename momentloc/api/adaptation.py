"""Learn from a few labels."""

from momentloc.api.arguments import AnyPath, as_path
from momentloc.errors import explained
from momentloc.labels.adaptation import command
from momentloc.results import Adaptation
from momentloc.runs import adapted
from momentloc.store.reader import Store


@explained()
def adapt(
    store: AnyPath | None = None, *, annotations: AnyPath | None = None, out: AnyPath | None = None
) -> Adaptation:
    """Learn from a library's labels, and return what `adapt --json` prints.

    The store's commands then use the new run if it is clearly better than zero-shot.

    Args:
        store: By default, the latest under ./work.
        annotations: A file of labels to learn from, in place of the store's.
        out: The run's folder. By default, one inside the store.
    """
    return command.adapt(Store.open(as_path(store)), as_path(annotations), as_path(out))


@explained()
def unadapt(store: AnyPath | None = None) -> None:
    """Have a store's commands go back to zero-shot. The run and the labels stay.

    Args:
        store: By default, the latest under ./work.
    """
    adapted.set_run_of(Store.open(as_path(store)).path, None)
