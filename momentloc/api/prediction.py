"""Answer a file of queries that have no answers."""

from pathlib import Path

from momentloc.api.arguments import AnyPath, as_path
from momentloc.errors import explained
from momentloc.experiments import prediction
from momentloc.retrieval import default_scorer


@explained()
def predict(
    queries: AnyPath,
    out: AnyPath,
    *,
    run: AnyPath | None = None,
    store: AnyPath | None = None,
    zero_shot: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Path:
    """Answer each query in its own video, and return the file of answers.

    Args:
        queries: A file with a video and a sentence for each query.
        out: The file to write, as JSON Lines.
        run: By default, the store's default scorer.
        store: Holds the videos. By default, the run's own, or else the latest under ./work.
        zero_shot: Whether to use no run, but the image-text model itself.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16" or "fp16".
    """
    scorer, opened = default_scorer.open_meant(as_path(run), as_path(store), zero_shot, device, precision)
    prediction.predict(scorer, opened, Path(queries), Path(out))
    return Path(out)
