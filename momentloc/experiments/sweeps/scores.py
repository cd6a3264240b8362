"""Measures a run's scores and saves them in its folder, so that a table of them needs no store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError
from momentloc.experiments import evaluation
from momentloc.metrics import tables
from momentloc.results import ScorerScores
from momentloc.retrieval import default_scorer
from momentloc.runs import lookup
from momentloc.runs.run import BEST, Run
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store
from momentloc.training.job import labels_of

SAVED = "scores.json"


@dataclass(frozen=True)
class Scoring:
    """What to score runs on, and with what hardware."""

    store: Path | None
    splits: Sequence[str]  # If it is empty, every test split is scored.
    thresholds: Sequence[float]
    device: str
    precision: str


def check(store: Store, scoring: Scoring) -> None:
    """Refuse bad thresholds and splits now, so that they do not fail after hours of training."""
    tables.convention_of(store.dataset, scoring.thresholds)
    labelled = labels_of(store)
    for split in "train", *_splits(store, scoring):
        labelled.split(split)


def saved(run: Run) -> list[ScorerScores]:
    """Return the scores that were saved in a run, or none if its weights have changed since."""
    with suppress(MomentlocError, KeyError, OSError):
        record = files.read_json(run.path / SAVED)
        if record["weights_sha256"] == files.sha256(run.path / BEST):
            return record["scores"]
    return []


def refresh(run: Run, scoring: Scoring) -> bool:
    """Score the run and save the result, unless it is saved for the same queries. Return whether it was scored."""
    store = Store.open(scoring.store)
    fingerprints = []
    for split in _splits(store, scoring):
        queries = [query for query in store.queries.values() if query.split == split]
        fingerprints.append(evaluation.query_set(queries))
    asked = [fingerprints, list(scoring.thresholds)]
    if saved(run) and files.read_json(run.path / SAVED).get("asked") == asked:
        return False
    record = {"weights_sha256": files.sha256(run.path / BEST), "asked": asked, "scores": measure(run, scoring)}
    files.write_json(run.path / SAVED, record)
    return True


def of(run: Run, scoring: Scoring) -> list[ScorerScores]:
    """Return a run's scores. They are measured only if the saved ones are not what `scoring` asks for."""
    by_split = {scores["split"]: scores for scores in saved(run)}
    has_every_split = bool(by_split) and all(split in by_split for split in scoring.splits)
    if scoring.store or scoring.thresholds or not has_every_split:
        return measure(run, scoring)
    return [by_split[split] for split in scoring.splits or by_split]


def measure(run: Run, scoring: Scoring) -> list[ScorerScores]:
    scorer = default_scorer.load_run(run.path, scoring.device, scoring.precision)
    return _measure(scorer, store_of(run, scoring), scoring)


def measure_zero_shot(store: Store, scoring: Scoring) -> list[ScorerScores]:
    scorer = default_scorer.zero_shot_of(store, scoring.device, scoring.precision)
    return _measure(scorer, store, scoring)


def store_of(run: Run, scoring: Scoring) -> Store:
    """Open the store to score a run on."""
    return lookup.store_for(run, scoring.store or default_scorer.enclosing_store(run))


def _measure(scorer: LoadedScorer, store: Store, scoring: Scoring) -> list[ScorerScores]:
    return [
        evaluation.evaluate(scorer, store, split, scoring.thresholds, predictions_file=None, report_file=None)
        for split in _splits(store, scoring)
    ]


def _splits(store: Store, scoring: Scoring) -> Sequence[str]:
    """Return the splits that were asked for, or else the store's test splits, or else its validation split."""
    usable = {query.split for query in store.queries.values()}
    tests = sorted(name for name in usable if name.startswith("test"))
    return scoring.splits or tests or ["val"]
