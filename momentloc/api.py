"""The public functions. The command line calls these. Each imports only what it needs, since torch takes seconds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from momentloc import datasets, models
from momentloc.errors import explained, require
from momentloc.moments import Moment
from momentloc.results import (
    Adaptation,
    Baselines,
    Comparison,
    ListedRun,
    RunSummary,
    ScorerScores,
    Scores,
    StoreSummary,
    SweepSummary,
    Table,
)

if TYPE_CHECKING:
    from momentloc.models.base import Model
    from momentloc.retrieval.library import Library
    from momentloc.retrieval.locator import Locator

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Sequence[AnyPath]
AnyModel: TypeAlias = "str | type[Model]"
RATES = 1 / 600, 10_000  # rows a second


@explained()
def index(
    folder: AnyPath,
    *,
    out: AnyPath | None = None,
    backbone: str | None = None,
    annotations: AnyPath | None = None,
    speech: bool = False,
    no_speech: bool = False,
    exclude: Sequence[str] = (),
    clear_excludes: bool = False,
    keep_labels: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Make a folder of videos searchable, or bring its store up to date, and return the store's folder.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.
    """
    from momentloc.encoders.background import mean_vector
    from momentloc.ingest import index
    from momentloc.ingest.compute import Compute
    from momentloc.ingest.sources.followed_folder import FollowedFolder
    from momentloc.store.reader import Store

    require(not (speech and no_speech), "Give --speech or --no-speech, not both.")
    wants_speech = speech if speech or no_speech else None
    compute = Compute(workers, scheduler, device, precision)
    source = FollowedFolder(Path(folder), _path(annotations), _names(exclude), clear_excludes)
    store = index.run(source, _path(out), backbone, settings or {}, compute, wants_speech, _names(keep_labels))
    mean_vector(Store(store).embedder())  # now, so that the first search is as quick as any
    return store


@explained()
def extract(
    dataset: str,
    *,
    videos: AnyPath | None = None,
    features: Paths | None = None,
    annotations: AnyPath | None = None,
    out: AnyPath | None = None,
    backbone: str | None = None,
    weights: AnyPath | None = None,
    words: AnyPath | None = None,
    decoder: str | None = None,
    like: AnyPath | None = None,
    rate: float | None = None,
    keep_labels: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Make or update a store from raw `videos` or existing `features`, and return its folder.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.
    """
    from momentloc.encoders.picture_plan import Choice
    from momentloc.ingest import sentences as text
    from momentloc.ingest.compute import Compute
    from momentloc.ingest.extract import Extraction, import_features
    from momentloc.ingest.sources.dataset_files import DatasetVideos
    from momentloc.runs.run import Run

    sources, compute = _paths(features or ()), Compute(workers, scheduler, device, precision)
    source = sources[0] if sources else _path(videos)
    require(source and not (videos and features), "Give either --videos or --features.")
    require(
        not (like and (backbone or weights or words or decoder)),
        "--like brings its own backbone, weights, words and decoder.",
    )
    assert source
    chosen, embedder = datasets.get(dataset), Run.load(Path(like)).embedder() if like else None
    reader = text.Borrowed(embedder) if embedder else text.Named(os.fspath(words)) if words else None
    if features:
        require(
            not (backbone or weights or decoder or settings or keep_labels),
            "--features are copied as they are. Leave out the options for videos.",
        )
        require(
            rate is None or RATES[0] <= rate <= RATES[1], f"--rate must be from 1/600 to {RATES[1]:,} rows a second."
        )
        return import_features(chosen, sources, _path(annotations), _path(out), reader, rate)
    require(rate is None, "--rate is for --features. For videos, use --set fps=...")
    raw_videos = DatasetVideos(chosen, source, _path(annotations))
    extraction = Extraction(raw_videos, _path(out), compute, reader, _names(keep_labels))
    if embedder:
        return extraction.like(embedder, settings or {})
    choice = Choice(backbone or chosen.backbone, os.fspath(weights) if weights else None, decoder or "pyav")
    return extraction.with_new_recipe(choice, chosen.clips, settings or {})


@explained()
def prune(store: AnyPath) -> list[str]:
    """Drop the features of videos whose files are gone, and return their ids. Their labels stay."""
    from momentloc.ingest import prune as pruning

    return pruning.prune(Path(store))


@explained()
def inspect_store(store: AnyPath, *, verify: bool = False) -> StoreSummary:
    """What `inspect STORE --json` prints. With `verify`, every file is checksummed, and `damaged` lists the bad."""
    from momentloc.store import summary, upkeep
    from momentloc.store.reader import Store

    opened = Store(Path(store))
    opened.warn_of_edited_labels()
    described = summary.describe(opened)
    if verify:
        described["damaged"] = upkeep.verify(opened.path)
    return described


@explained()
def inspect_run(run: AnyPath) -> RunSummary:
    """What `inspect RUN --json` prints."""
    from momentloc.runs.run import Run

    return Run.load(Path(run)).to_json()


@explained()
def train(
    store: AnyPath | None = None,
    *,
    model: "AnyModel | None" = None,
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
    name = models.admit(model or named) if model or named else None
    hardware = Hardware.choose(device, precision)
    return fit.train(_path(store), name, _path(out), overrides, resume, _path(from_authors), hardware).path


@explained()
def adapt(
    store: AnyPath | None = None, *, annotations: AnyPath | None = None, out: AnyPath | None = None
) -> Adaptation:
    """Learn from a store's labels, or from a file's, and return what `adapt --json` prints.

    The store's commands then use the run, if it is clearly better. If not, the run answers as zero-shot does.
    """
    from momentloc.labels.adaptation import command
    from momentloc.store.reader import Store

    return command.adapt(Store.open(_path(store)), _path(annotations), _path(out))


@explained()
def unadapt(store: AnyPath | None = None) -> None:
    """Have a store's commands go back to zero-shot. The run and the labels stay."""
    from momentloc.runs import adapted
    from momentloc.store.reader import Store

    adapted.set_run_of(Store.open(_path(store)).path, None)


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
    from momentloc.experiments import evaluation
    from momentloc.retrieval import default_scorer

    asker, opened = default_scorer.open_meant(_path(run), _path(store), zero_shot, device, precision)
    return evaluation.evaluate(asker, opened, split, iou, _path(write_predictions), _path(report))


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
    from momentloc.metrics import tables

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
    from momentloc.metrics import tables
    from momentloc.training.config import resolve

    chosen, overrides = datasets.get(dataset), dict(settings or {})
    named = overrides.pop("model", models.DEFAULT)
    kind = models.get(name := models.admit(model or named))
    require(kind.has_fixed_candidates, f"{name} takes its candidates from a store. Choose another --model.")
    candidates = kind(resolve(name, chosen, overrides | {"hidden": 1})[0], 1, 1).candidates
    return tables.score_baselines(chosen, _path(annotations), split, iou, candidates)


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
    """A paired test: what `compare --json` prints. A side is a run, several seeds' runs, or files of predictions."""
    from momentloc.experiments import comparison

    chosen = datasets.get(dataset) if dataset else None
    setting = comparison.Setting(_path(store), chosen, _path(annotations), split, device, precision)
    return comparison.compare(_paths(first), _paths(second), setting, iou)


@explained()
def sweep(
    store: AnyPath | None = None,
    *,
    out: AnyPath,
    model: "AnyModel | Sequence[AnyModel]" = (),
    seeds: Sequence[int] = (0,),
    epochs: int | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    config: Paths = (),
    settings: Mapping[str, Any] | None = None,
    split: Sequence[str] = (),
    iou: Sequence[float] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> SweepSummary:
    """Train and score models x config files x varied settings x seeds. Run it again to finish.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.
    """
    from momentloc.experiments.sweeps import execution, scores
    from momentloc.experiments.sweeps import trials as planning
    from momentloc.ingest.compute import Compute
    from momentloc.store.reader import Store

    opened, compute = Store.open(_path(store)), Compute(workers, scheduler, device, precision)
    names = [models.admit(each) for each in ([model] if isinstance(model, str | type) else model)]
    overrides = dict(settings or {}) | ({} if epochs is None else {"epochs": epochs})
    trials = planning.plan(names, _paths(config), overrides, vary or {}, seeds, opened.dataset, Path(out))
    scoring = scores.Scoring(opened.path.absolute(), _names(split), iou, device, precision)
    scores.check(opened, scoring)
    return execution.run(trials, Path(out), scoring, compute)


@explained()
def table(
    runs: Paths,
    *,
    export: AnyPath | None = None,
    published: bool = False,
    metric: Sequence[str] = (),
    store: AnyPath | None = None,
    split: Sequence[str] = (),
    iou: Sequence[float] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Table:
    """The mean and spread over seeds of runs or folders of runs: what `table --json` prints."""
    from momentloc.experiments.sweeps import scores, table_formats, table_rows
    from momentloc.runs import summaries

    write = table_formats.writer(Path(export)) if export else None
    scoring = scores.Scoring(_path(store), _names(split), iou, device, precision)
    result = table_rows.build(summaries.find(_paths(runs)), scoring, _names(metric), published)
    if write:
        write(result)
    return result


@explained()
def inspect_runs(folder: AnyPath) -> list[ListedRun]:
    """The runs under a folder, named by what differs: what `inspect FOLDER --json` prints as `runs`."""
    from momentloc.runs import summaries

    return summaries.describe(Path(folder))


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
    """Answer a file of videos and sentences, and write the answers as JSON Lines."""
    from momentloc.experiments import prediction
    from momentloc.retrieval import default_scorer

    asker, opened = default_scorer.open_meant(_path(run), _path(store), zero_shot, device, precision)
    prediction.predict(asker, opened, Path(queries), Path(out))
    return Path(out)


def model_class(name: str) -> type["Model"]:
    """A built-in model, such as "span", to subclass."""
    return models.get(models.admit(name))


def check_model(model: AnyModel, settings: Mapping[str, Any] | None = None) -> None:
    """Run the built-in models' checks on small made-up data. Raises MomentlocError at the first that fails."""
    from momentloc.training import checks

    checks.check(models.admit(model), settings or {})


@explained()
def load_run(run: AnyPath | None = None, *, device: str = "auto", precision: str = "auto") -> "Locator":
    """Load a run (the latest unless named), ready to answer sentences."""
    from momentloc.retrieval import default_scorer
    from momentloc.retrieval.locator import Locator

    return Locator(default_scorer.run_asker(_path(run), device, precision))


@explained()
def load_zero_shot(*, device: str = "auto", precision: str = "auto") -> "Locator":
    """Answer sentences about video files with no run: by the latest library's model, else the default one."""
    from momentloc.retrieval import default_scorer
    from momentloc.retrieval.locator import Locator

    return Locator(default_scorer.storeless_asker(device, precision))


@explained()
def open_library(
    store: AnyPath | None = None, run: AnyPath | None = None, *, device: str = "auto", precision: str = "auto"
) -> "Library":
    """A store (the latest unless named), ready to search: zero-shot, unless a run is given."""
    from momentloc.retrieval import default_scorer
    from momentloc.retrieval.library import Library

    return Library(*default_scorer.open_both(_path(run), _path(store), run is None, device, precision))


@explained()
def cut(
    moments: Sequence[Moment], folder: AnyPath, *, sentence: str | Sequence[str] = "", pad_seconds: float = 0
) -> list[Path]:
    """Save each moment as an MP4 file in `folder`, named after its video, times and `sentence`. Replaces no file."""
    from momentloc.exports import moment_files

    return moment_files.cut(
        [moment_files.padded(moment, pad_seconds) for moment in moments], Path(folder), _each(sentence, moments)
    )


@explained()
def export(moments: Sequence[Moment], file: AnyPath, *, sentence: str | Sequence[str] = "") -> list[Path]:
    """Write moments as .csv, .json, .srt, .edl, .xml or .otio, and return the files: an EDL needs one for each rate."""
    from momentloc.exports import moment_files

    return moment_files.write(moments, Path(file), _each(sentence, moments))


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def _paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _each(sentence: str | Sequence[str], moments: Sequence[Moment]) -> list[str]:
    sentences = [sentence] * len(moments) if isinstance(sentence, str) else list(sentence)
    require(len(sentences) == len(moments), "Give one sentence, or one for each moment.")
    return sentences
