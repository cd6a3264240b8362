"""The work of `compare`. Each side is a run, the runs of several seeds, or files of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np

from momentloc.datasets import Dataset, Query
from momentloc.errors import require
from momentloc.metrics import predictions, tables
from momentloc.results import Comparison
from momentloc.retrieval import default_scorer
from momentloc.runs import summaries
from momentloc.scoring.examples import Labelled
from momentloc.store.reader import Store


@dataclass(frozen=True)
class Setting:
    """Where a comparison's queries come from, and what hardware answers them.

    If any side has a run, they come from its store. Otherwise they come from `dataset`, or else from `store`.
    """

    store: Path | None
    dataset: Dataset | None
    annotations: Path | None
    split: str | None
    device: str
    precision: str


def compare(first: Sequence[Path], second: Sequence[Path], setting: Setting, thresholds: Sequence[float]) -> Comparison:
    first_members = _members(first)
    second_members = _members(second)
    members = first_members + second_members
    run_folders = [path for path in members if not path.is_file()]
    prediction_files = [path for path in members if path.is_file()]

    answers: dict[Path, list[np.ndarray]] = {}
    dataset = None
    queries = None
    for path in run_folders:
        scorer, store = default_scorer.open_both(path, setting.store, False, setting.device, setting.precision)
        examples = Labelled.for_scorer(store, scorer.run).split(setting.split)
        require(
            queries is None or _are_same(queries, examples.queries),
            f"{store.path} and the store of the run before it cover different queries. Extract the same videos.",
        )
        dataset = store.dataset
        queries = examples.queries
        answers[path] = scorer.runner.answer_examples(examples, dataset.convention.depth)
    if dataset is None or queries is None:
        dataset, queries = _queries_without_run(setting)
    for path in prediction_files:
        rows, _ = predictions.read(path, queries, dataset)
        answers[path] = rows

    return tables.compare(
        queries,
        tables.convention_of(dataset, thresholds),
        first=[answers[path] for path in first_members],
        second=[answers[path] for path in second_members],
    )


def _members(side: Sequence[Path]) -> list[Path]:
    """Return the run folders that lie under a side's paths, and then its files of predictions."""
    prediction_files = [path for path in side if path.is_file()]
    runs = summaries.find([path for path in side if not path.is_file()])
    kinds = set(summaries.names(runs))
    require(len(kinds) < 2, f"One side mixes {' and '.join(sorted(kinds)[:2])}. Give runs that differ only by seed.")
    return [run.path for run in runs] + prediction_files


def _are_same(first: Sequence[Query], second: Sequence[Query]) -> bool:
    identity = attrgetter("qid", "video", "sentence")
    return list(map(identity, first)) == list(map(identity, second))


def _queries_without_run(setting: Setting) -> tuple[Dataset, list[Query]]:
    if setting.dataset:
        return setting.dataset, tables.read_split(setting.dataset, setting.annotations, setting.split).queries
    require(setting.store, "Files of predictions need --dataset or --store, for their queries.")
    store = Store.open(setting.store)
    return store.dataset, Labelled(store, store.text).split(setting.split).queries
