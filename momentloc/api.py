"""The public functions. The command line calls these."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from momentloc import datasets
from momentloc.errors import require
from momentloc.evaluation import baselines, scoring
from momentloc.evaluation import predictions as prediction_files
from momentloc.evaluation.examples import Examples, default_split
from momentloc.hardware import Hardware
from momentloc.store.manifest import Manifest
from momentloc.training import start
from momentloc.training.run import Run

if TYPE_CHECKING:
    from momentloc.inference import Locator

AnyPath = str | os.PathLike[str]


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
    from momentloc.pipeline.extract import Extraction

    source = _path(videos or features)
    require(source and not (videos and features), "Give either --videos or --features.")
    require(not (workers and scheduler), "Give --workers for a local cluster or --scheduler, not both.")
    require(workers is None or workers > 0, "--workers must be 1 or more.")
    require(
        not (like and (backbone or weights or words or decoder)),
        "--like brings its own backbone, weights, words and decoder.",
    )
    assert source
    chosen, run = datasets.get(dataset), Run.load(Path(like)) if like else None
    extraction = Extraction(chosen, source, _path(annotations), _path(out), run or os.fspath(words or "glove"))
    if features:
        require(
            not (backbone or weights or decoder or settings),
            "--features are copied as they are. Leave out the options for videos.",
        )
        require(rate is None or 0 < rate < float("inf"), "--rate must be above 0.")
        store = extraction.import_features(rate or 0)
    else:
        require(rate is None, "--rate is for --features. For videos, use --set fps=...")
        if run:
            run.require_backbone()
        network = (
            run or backbone or chosen.backbone,
            os.fspath(weights) if weights else None,
            decoder or "pyav",
        )
        store = extraction.extract_videos(*network, settings or {}, workers, scheduler, device, precision)
    require(
        Manifest.load(store).videos,
        f"Every video failed, so {store} is empty. `inspect {store}` has the reasons.",
    )
    return store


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
    overrides = dict(settings or {})
    overrides.update({key: value for key, value in {"epochs": epochs, "seed": seed}.items() if value is not None})
    named = overrides.pop("model", None)  # a config file may choose the model
    hardware = Hardware.choose(device, precision)
    return start.train(_path(store), model or named, _path(out), overrides, resume, _path(from_authors), hardware).path


def evaluate(
    run: AnyPath | None = None,
    *,
    store: AnyPath | None = None,
    split: str | None = None,
    iou: Sequence[float] = (),
    write_predictions: AnyPath | None = None,
    report: AnyPath | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Score a run (the latest unless named), and return what `evaluate --json` prints."""
    loaded = Run.load(_path(run))
    opened = loaded.open_store(_path(store))
    split = split or default_split(opened.manifest.annotated)
    examples, convention = Examples.of_split(opened, split), scoring.convention_of(opened.dataset, iou)
    answerer = loaded.answerer(Hardware.choose(device, precision))
    answers = answerer.answer_examples(examples, convention.depth)
    shuffled = answerer.answer_examples(examples, convention.depth, shuffle_clips=True)
    trained_on = datasets.get(loaded.dataset).convention
    prior = baselines.fixed_answers(loaded.prior, examples.durations, trained_on) if loaded.prior else None
    result = scoring.table(opened.dataset, split, convention, examples.queries, answers, prior=prior, shuffled=shuffled)
    result |= {
        "model": loaded.model,
        "epoch": loaded.best_epoch,
        "precision": answerer.hardware.precision,
        "annotated_queries": opened.manifest.annotated.get(split, len(examples)),
    }
    if write_predictions:
        prediction_files.write(Path(write_predictions), examples.queries, answers)
    if report:
        from momentloc.evaluation import report as reports

        systems = {loaded.model: answers, "clips shuffled": shuffled} | ({"best fixed answers": prior} if prior else {})
        reports.write(Path(report), result, examples, systems, loaded.history)
    return result


def load_run(run: AnyPath | None = None, *, device: str = "auto", precision: str = "auto") -> "Locator":
    """Load a run (the latest unless named), ready to answer sentences."""
    from momentloc.inference import Locator

    return Locator(Run.load(_path(run)), Hardware.choose(device, precision))


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)
