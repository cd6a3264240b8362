"""A run's scores. A sweep saves them in the run, so that a table needs no store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError
from momentloc.results import ScorerScores
from momentloc.runs.run import BEST, Run
from momentloc.store.reader import Store

SAVED = "scores.json"


@dataclass(frozen=True)
class Scoring:
    store: Path | None
    splits: Sequence[str]  # none for every test split
    thresholds: Sequence[float]
    device: str
    precision: str


def check(store: Store, scoring: Scoring) -> None:
    """Before the training, and not after it."""
    from momentloc.metrics import tables
    from momentloc.training import start

    tables.convention_of(store.dataset, scoring.thresholds)
    labelled = start.labels_of(store)
    for split in "train", *_splits(store, scoring):
        labelled.split(split)


def saved(run: Run) -> list[ScorerScores]:
    """Nothing, if the weights have changed since."""
    with suppress(MomentlocError, KeyError, OSError):
        record = files.read_json(run.path / SAVED)
        if record["weights_sha256"] == files.sha256(run.path / BEST):
            return record["scores"]
    return []


def refresh(run: Run, scoring: Scoring) -> bool:
    """Score the run and save that, unless what is saved is of these very queries. True if it was scored."""
    from momentloc.experiments.evaluation import query_set

    store = Store.open(scoring.store)
    sets = [query_set([q for q in store.queries.values() if q.split == split]) for split in _splits(store, scoring)]
    asked = [sets, list(scoring.thresholds)]
    if saved(run) and files.read_json(run.path / SAVED).get("asked") == asked:
        return False
    record = {"weights_sha256": files.sha256(run.path / BEST), "asked": asked, "scores": measure(run, scoring)}
    files.write_json(run.path / SAVED, record)
    return True


def of(run: Run, scoring: Scoring) -> list[ScorerScores]:
    """The saved ones, where they are what is asked for."""
    known = {scores["split"]: scores for scores in saved(run)}
    if known and not scoring.store and not scoring.thresholds and known.keys() >= set(scoring.splits):
        return [known[split] for split in scoring.splits or known]
    return measure(run, scoring)


def measure(run: Run, scoring: Scoring) -> list[ScorerScores]:
    from momentloc.experiments import evaluation
    from momentloc.retrieval import default_scorer

    asker, store = default_scorer.open_both(run.path, scoring.store, False, scoring.device, scoring.precision)
    return [evaluation.evaluate(asker, store, name, scoring.thresholds, None, None) for name in _splits(store, scoring)]


def _splits(store: Store, scoring: Scoring) -> Sequence[str]:
    usable = {query.split for query in store.queries.values()}
    tests = sorted(name for name in usable if name.startswith("test"))
    return scoring.splits or tests or ["val"]
