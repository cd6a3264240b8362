"""Score scorers and files of predictions on labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from momentloc import datasets, models
from momentloc.api.arguments import AnyPath, Paths, as_path, as_paths
from momentloc.errors import explained, require
from momentloc.experiments import comparison, evaluation
from momentloc.metrics import tables
from momentloc.results import LIKELY, Baselines, Comparison, ScorerScores, Scores
from momentloc.retrieval import default_scorer
from momentloc.retrieval.search import check_confidence
from momentloc.training.config import resolve


@explained()
def evaluate(
    run: AnyPath | None = None,
    *,
    store: AnyPath | None = None,
    zero_shot: bool = False,
    split: str | None = None,
    iou: Sequence[float] = (),
    find_all: bool = False,
    min_confidence: float | None = None,
    write_predictions: AnyPath | None = None,
    report: AnyPath | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> ScorerScores:
    """Score a run or zero-shot beside its baselines, and return what `evaluate --json` prints.

    Args:
        run: By default, the store's default scorer.
        store: By default, the run's own, or else the latest under ./work.
        zero_shot: Whether to use no run, but the image-text model itself.
        split: Which labels. By default, the test split.
        iou: IoU thresholds, in place of the dataset's.
        find_all: Whether to add `find_all`: how well a search of many videos finds every occurrence of each sentence.
        min_confidence: As `find_all`, but with this least confidence in place of 0.5.
        write_predictions: A file to save the answers in, as JSON Lines.
        report: A file to write a page of charts to.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16" or "fp16".
    """
    if find_all and min_confidence is None:
        min_confidence = LIKELY
    if min_confidence is not None:
        check_confidence(min_confidence)
    scorer, opened = default_scorer.open_meant(as_path(run), as_path(store), zero_shot, device, precision)
    return evaluation.evaluate(scorer, opened, split, iou, as_path(write_predictions), as_path(report), min_confidence)


@explained()
def evaluate_predictions(
    predictions: AnyPath,
    dataset: str,
    *,
    annotations: AnyPath | None = None,
    split: str | None = None,
    iou: Sequence[float] = (),
) -> Scores:
    """Score anyone's answers, and return what `evaluate --predictions FILE --json` prints.

    Args:
        predictions: A file of JSON Lines, as Moment-DETR and lighthouse write.
        dataset: A benchmark's name, or "custom".
        annotations: A folder of the dataset's files, or one file. By default, they are downloaded.
        split: Which labels. By default, the test split.
        iou: IoU thresholds, in place of the dataset's.
    """
    return tables.score_file(Path(predictions), datasets.get(dataset), as_path(annotations), split, iou)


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
    """Return the scores that need no video, as `baselines --json` prints them.

    Args:
        dataset: A benchmark's name, or "custom".
        annotations: A folder of the dataset's files, or one file. By default, they are downloaded.
        split: Which labels. By default, the test split.
        iou: IoU thresholds, in place of the dataset's.
        model: The model whose candidates set the ceiling. By default, 2d-tan.
        settings: That model's settings.
    """
    rules = datasets.get(dataset)
    overrides = dict(settings or {})
    in_settings = overrides.pop("model", models.DEFAULT)
    name = models.admit(model or in_settings)
    kind = models.get(name)
    require(kind.has_fixed_candidates, f"{name} takes its candidates from a store. Choose another --model.")
    # Only its candidates are wanted, so the model is made as small as it can be.
    config, _ = resolve(name, rules, overrides | {"hidden": 1})
    return tables.score_baselines(rules, as_path(annotations), split, iou, kind(config, 1, 1).candidates)


@explained()
def compare(
    first: Paths,
    second: Paths,
    *,
    store: AnyPath | None = None,
    dataset: str | None = None,
    annotations: AnyPath | None = None,
    split: str | None = None,
    iou: Sequence[float] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Comparison:
    """Test whether two systems differ, query by query, and return what `compare --json` prints.

    Args:
        first: A run, the runs of several seeds, or files of predictions.
        second: The same, for the other system.
        store: Whose labels to use. By default, the runs' own.
        dataset: For files of predictions with no store, a benchmark's name.
        annotations: That dataset's files.
        split: Which labels. By default, the test split.
        iou: IoU thresholds, in place of the dataset's.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16" or "fp16".
    """
    rules = datasets.get(dataset) if dataset else None
    setting = comparison.Setting(as_path(store), rules, as_path(annotations), split, device, precision)
    return comparison.compare(as_paths(first), as_paths(second), setting, iou)
