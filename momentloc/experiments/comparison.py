"""`compare`: each side is a run, the runs of several seeds, or files of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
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
    """Where the queries come from: a run's store, else `dataset` and its annotations, else a store."""

    store: Path | None
    dataset: Dataset | None
    annotations: Path | None
    split: str | None
    device: str
    precision: str


def compare(first: Sequence[Path], second: Sequence[Path], setting: Setting, thresholds: Sequence[float]) -> Comparison:
    sides = [_members(side) for side in (first, second)]
    answers: dict[Path, list[np.ndarray]] = {}
    dataset, queries = None, None
    for path in [path for side in sides for path in side if not path.is_file()]:
        asker, store = default_scorer.open_both(path, setting.store, False, setting.device, setting.precision)
        examples = Labelled.for_scorer(store, asker.run).split(setting.split)
        require(
            queries is None or _named(queries) == _named(examples.queries),
            f"{store.path} and the store of the run before it cover different queries. Extract the same videos.",
        )
        dataset, queries = store.dataset, examples.queries
        answers[path] = asker.runner.answer_examples(examples, dataset.convention.depth)
    if dataset is None or queries is None:
        dataset, queries = _labels(setting)
    for path in [path for side in sides for path in side if path.is_file()]:
        answers[path] = predictions.read(path, queries, dataset)[0]
    a, b = ([answers[path] for path in side] for side in sides)
    return tables.compare(queries, tables.convention_of(dataset, thresholds), a, b)


def _members(side: Sequence[Path]) -> list[Path]:
    runs = summaries.find([path for path in side if not path.is_file()])
    kinds = set(summaries.names(runs))
    require(len(kinds) < 2, f"One side mixes {' and '.join(sorted(kinds)[:2])}. Give runs that differ only by seed.")
    return [*(run.path for run in runs), *(path for path in side if path.is_file())]


def _named(queries: Sequence[Query]) -> list[tuple[int | str, str, str]]:
    return [(query.qid, query.video, query.sentence) for query in queries]


def _labels(setting: Setting) -> tuple[Dataset, list[Query]]:
    if setting.dataset:
        return setting.dataset, tables.read_split(setting.dataset, setting.annotations, setting.split)[1]
    require(setting.store, "Files of predictions need --dataset or --store, for their queries.")
    store = Store.open(setting.store)
    return store.dataset, Labelled(store, store.text).split(setting.split).queries
