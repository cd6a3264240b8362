"""Load a scorer, to ask it many questions."""

from momentloc.api.arguments import AnyPath, as_path
from momentloc.errors import explained
from momentloc.retrieval import default_scorer as defaults
from momentloc.retrieval.library import Library, Locator


@explained()
def open_library(
    store: AnyPath | None = None,
    run: AnyPath | None = None,
    *,
    default_scorer: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Library:
    """Open a store for searching.

    Args:
        store: By default, the run's own, or else the latest under ./work.
        run: The run to search with. Without one, the search is zero-shot, unless `default_scorer` is set.
        default_scorer: Whether to choose as the commands do when no run is given, and so use an adapted run.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16", or "int8" for the backbone.
    """
    zero_shot = run is None and not default_scorer
    return Library(*defaults.open_meant(as_path(run), as_path(store), zero_shot, device, precision))


@explained()
def load_run(run: AnyPath | None = None, *, device: str = "auto", precision: str = "auto") -> Locator:
    """Load a run, to answer sentences about video files.

    Args:
        run: By default, the latest under ./work.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16", or "int8" for the backbone.
    """
    return Locator(defaults.load_run(as_path(run), device, precision))


@explained()
def load_zero_shot(*, device: str = "auto", precision: str = "auto") -> Locator:
    """Answer sentences about video files with no run: by the latest library's model, or else by the default one.

    Args:
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16" or "int8".
    """
    return Locator(defaults.zero_shot_without_store(device, precision))
