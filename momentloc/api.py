"""The public functions. The command line calls these. Each imports only what it needs, since torch takes seconds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from momentloc import datasets
from momentloc.errors import explained, require
from momentloc.moments import Moment
from momentloc.results import Baselines, Comparison, RunSummary, ScorerScores, Scores, StoreSummary

if TYPE_CHECKING:
    from momentloc.library.library import Library
    from momentloc.library.locator import Locator

AnyPath = str | os.PathLike[str]
RATES = 1 / 600, 10_000  # rows a second


@explained()
def index(
    folder: AnyPath,
    *,
    out: AnyPath | None = None,
    backbone: str | None = None,
    annotations: AnyPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Make a folder of videos searchable, or bring its store up to date, and return the store's folder.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.
    """
    from momentloc.library import confidence
    from momentloc.pipeline import index
    from momentloc.pipeline.extract import Compute
    from momentloc.store.reader import Store

    compute = Compute(workers, scheduler, device, precision)
    store = index.run(Path(folder), _path(out), backbone, _path(annotations), settings or {}, compute)
    confidence.background(Store(store).embedder())  # now, so that the first search is as quick as any
    return store


@explained()
def extract(
    dataset: str,
    *,
    videos: AnyPath | None = None,
    features: AnyPath | None = None,
    annotations: AnyPath | None = None,
    out: AnyPath | None = None,
    backbone: str | None = None,
    weights: AnyPath | None = None,
    words: AnyPath | None = None,
    decoder: str | None = None,
    like: AnyPath | None = None,
    rate: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Make or update a store from raw `videos` or existing `features`, and return its folder.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.
    """
    from momentloc.extractors.pictures import Choice
    from momentloc.pipeline import text
    from momentloc.pipeline.extract import Compute, Extraction
    from momentloc.runs.run import Run

    source, compute = _path(videos or features), Compute(workers, scheduler, device, precision)
    require(source and not (videos and features), "Give either --videos or --features.")
    require(
        not (like and (backbone or weights or words or decoder)),
        "--like brings its own backbone, weights, words and decoder.",
    )
    assert source
    chosen, embedder = datasets.get(dataset), Run.load(Path(like)).embedder() if like else None
    reader = text.Borrowed(embedder) if embedder else text.Named(os.fspath(words)) if words else None
    extraction = Extraction(chosen, source, _path(annotations), _path(out), reader)
    if features:
        require(
            not (backbone or weights or decoder or settings),
            "--features are copied as they are. Leave out the options for videos.",
        )
        require(
            rate is None or RATES[0] <= rate <= RATES[1], f"--rate must be from 1/600 to {RATES[1]:,} rows a second."
        )
        return extraction.import_features(rate)
    require(rate is None, "--rate is for --features. For videos, use --set fps=...")
    if embedder:
        return extraction.extract_like(embedder, settings or {}, compute)
    choice = Choice(backbone or chosen.backbone, os.fspath(weights) if weights else None, decoder or "pyav")
    return extraction.extract_new(choice, settings or {}, compute)


@explained()
def prune(store: AnyPath) -> list[str]:
    """Drop the features of videos whose files are gone, and return their ids. Their labels stay."""
    from momentloc.pipeline import pruning

    return pruning.prune(Path(store))


@explained()
def inspect_store(store: AnyPath, *, verify: bool = False) -> StoreSummary:
    """What `inspect STORE --json` prints. With `verify`, every file is checksummed, and `damaged` lists the bad."""
    from momentloc.store import upkeep
    from momentloc.store.reader import Store

    opened = Store(Path(store))
    opened.warn_of_edited_labels()
    summary = opened.describe()
    if verify:
        summary["damaged"] = upkeep.verify(opened.path)
    return summary


@explained()
def inspect_run(run: AnyPath) -> RunSummary:
    """What `inspect RUN --json` prints."""
    from momentloc.runs.run import Run

    return Run.load(Path(run)).to_json()


@explained()
def train(
    store: AnyPath | None = None,
    *,
    model: str | None = None,
    out: AnyPath | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    from_authors: AnyPath | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Train `model` (2d-tan unless named) on a store (the latest unless named), and return the run's folder."""
    from momentloc.hardware import Hardware
    from momentloc.training import fit

    overrides = dict(settings or {})
    overrides.update({key: value for key, value in {"epochs": epochs, "seed": seed}.items() if value is not None})
    named = overrides.pop("model", None)  # a config file may choose the model
    hardware = Hardware.choose(device, precision)
    return fit.train(_path(store), model or named, _path(out), overrides, resume, _path(from_authors), hardware).path


@explained()
def evaluate(
    run: AnyPath | None = None,
    *,
    store: AnyPath | None = None,
    zero_shot: bool = False,
    split: str | None = None,
    iou: Sequence[float] = (),
    write_predictions: AnyPath | None = None,
    report: AnyPath | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> ScorerScores:
    """Score a run or zero-shot, chosen as the command does, and return what `evaluate --json` prints."""
    from momentloc.library import choosing, evaluating

    zero_shot = choosing.means_zero_shot(_path(run), _path(store), zero_shot)
    asker, opened = choosing.open_both(_path(run), _path(store), zero_shot, device, precision)
    return evaluating.evaluate(asker, opened, split, iou, _path(write_predictions), _path(report))


@explained()
def evaluate_predictions(
    predictions: AnyPath,
    dataset: str,
    *,
    annotations: AnyPath | None = None,
    split: str | None = None,
    iou: Sequence[float] = (),
) -> Scores:
    """Score a file of predictions, and return what `evaluate --predictions FILE --json` prints."""
    from momentloc.evaluation import tables

    return tables.score_file(Path(predictions), datasets.get(dataset), _path(annotations), split, iou)


@explained()
def baselines(
    dataset: str,
    *,
    annotations: AnyPath | None = None,
    split: str | None = None,
    iou: Sequence[float] = (),
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Baselines:
    """Scores from annotations alone: what `baselines --json` prints."""
    from momentloc import models
    from momentloc.evaluation import tables
    from momentloc.training.config import resolve

    chosen, overrides = datasets.get(dataset), dict(settings or {})
    named = overrides.pop("model", models.DEFAULT)
    kind = models.get(name := model or named)
    require(kind.has_fixed_candidates, f"{name} takes its candidates from a store. Choose another --model.")
    candidates = kind(resolve(name, chosen, overrides | {"hidden": 1})[0], 1, 1).candidates
    return tables.score_baselines(chosen, _path(annotations), split, iou, candidates)


@explained()
def compare(
    first: AnyPath,
    second: AnyPath,
    *,
    store: AnyPath | None = None,
    split: str | None = None,
    iou: Sequence[float] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Comparison:
    """A paired test of two runs: what `compare --json` prints."""
    from momentloc.library import choosing, evaluating

    pairs = [choosing.open_both(Path(run), _path(store), False, device, precision) for run in (first, second)]
    return evaluating.compare([asker for asker, _ in pairs], [opened for _, opened in pairs], split, iou)


@explained()
def load_run(run: AnyPath | None = None, *, device: str = "auto", precision: str = "auto") -> "Locator":
    """Load a run (the latest unless named), ready to answer sentences."""
    from momentloc.library import choosing
    from momentloc.library.locator import Locator

    return Locator(choosing.run_asker(_path(run), device, precision))


@explained()
def load_zero_shot(*, device: str = "auto", precision: str = "auto") -> "Locator":
    """Answer sentences about video files with no run: by the latest library's model, else the default one."""
    from momentloc.library import choosing
    from momentloc.library.locator import Locator

    return Locator(choosing.storeless_asker(device, precision))


@explained()
def open_library(
    store: AnyPath | None = None, run: AnyPath | None = None, *, device: str = "auto", precision: str = "auto"
) -> "Library":
    """A store (the latest unless named), ready to search: zero-shot, unless a run is given."""
    from momentloc.library import choosing
    from momentloc.library.library import Library

    return Library(*choosing.open_both(_path(run), _path(store), run is None, device, precision))


@explained()
def cut(moments: Sequence[Moment], folder: AnyPath, *, sentence: str = "", pad_seconds: float = 0) -> list[Path]:
    """Save each moment as an MP4 file in `folder`, named after its video, times and `sentence`. Replaces no file."""
    from momentloc.library import export

    return export.cut([export.padded(moment, pad_seconds) for moment in moments], Path(folder), sentence)


@explained()
def export(moments: Sequence[Moment], file: AnyPath, *, sentence: str = "") -> list[Path]:
    """Write moments as .csv, .json, .srt, .edl, .xml or .otio, and return the files: an EDL needs one for each rate."""
    from momentloc.library import export

    return export.write(moments, Path(file), sentence)


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)
