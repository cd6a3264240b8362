"""The scorers that a table compares, each with its name and its scores: runs, and zero-shot."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from momentloc.errors import require
from momentloc.experiments.sweeps import scores
from momentloc.progress import abridged, counted
from momentloc.results import Metrics, ScorerScores
from momentloc.runs import summaries
from momentloc.runs.run import Run
from momentloc.scoring.loaded_scorer import ZERO_SHOT
from momentloc.store.reader import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """One scorer's scores on one set of queries."""

    name: str  # Of its set-up, which the runs of several seeds share.
    backbone: str
    scores: ScorerScores

    @property
    def metrics(self) -> Metrics:
        """Every metric, and then the first one again as measured with the clips shuffled."""
        shuffled = self.scores["shuffled"]
        first = next(iter(shuffled))
        return self.scores["metrics"] | {f"{first} shuffled": shuffled[first]}


def score(runs: Sequence[Run], scoring: scores.Scoring, with_zero_shot: bool) -> list[Scored]:
    """Score the finished runs, and then zero-shot if it is wanted."""
    require(runs or with_zero_shot, "Give some runs, or --zero-shot.")
    if not runs:
        return _zero_shot(ZERO_SHOT, Store.open(scoring.store), scoring)

    runs = _finished(runs)
    # The stores come first, so that one with no zero-shot is refused before any run is scored.
    stores = _image_text_stores(runs, scoring) if with_zero_shot else []
    scored = []
    for run, name in zip(runs, _names(runs), strict=True):
        scored += [Scored(name, run.recipe.pictures.backbone, each) for each in scores.of(run, scoring)]
    return scored + _zero_shot_beside(scored, stores, scoring)


def _finished(runs: Sequence[Run]) -> list[Run]:
    unfinished = [str(run.path) for run in runs if not run.is_finished]
    if unfinished:
        log.warning("Leaving out %s that did not finish: %s", counted(len(unfinished), "run"), abridged(unfinished, 3))
    finished = [run for run in runs if run.is_finished]
    require(finished, "No run has finished. Run `sweep` or `train --resume` again.")
    return finished


def _names(runs: Sequence[Run]) -> list[str]:
    """An `adapt` that found no gain still writes a run, whose scores must not pass for those of adapting."""
    names = []
    for run, name in zip(runs, summaries.names(runs), strict=True):
        learnt_nothing = run.is_adapted and not run.training_queries
        names.append(f"{name} (kept zero-shot)" if learnt_nothing else name)
    return names


def _image_text_stores(runs: Sequence[Run], scoring: scores.Scoring) -> list[Store]:
    """Return the stores that the runs are scored on, if zero-shot can search them."""
    one_run_of_each_store = {run.store_id: run for run in runs}
    stores = [scores.store_of(run, scoring) for run in one_run_of_each_store.values()]
    usable = {store.path.resolve(): store for store in stores if store.pictures.reads_sentences}
    require(
        usable,
        f"{stores[0].path} holds {stores[0].pictures.backbone} features, which only a trained run can search. "
        "Leave out --zero-shot.",
    )
    return list(usable.values())


def _zero_shot_beside(runs: Sequence[Scored], stores: Sequence[Store], scoring: scores.Scoring) -> list[Scored]:
    """Score zero-shot on the runs' splits. Those of a sweep's saved scores may not be the test splits."""
    splits_of = defaultdict(list)
    for run in runs:
        splits_of[run.scores["dataset"]].append(run.scores["split"])
    store_counts = Counter(store.dataset.name for store in stores)
    scored = []
    for store in stores:
        dataset = store.dataset.name
        # Under one name, two stores' scores would be averaged as if they were seeds.
        name = f"{ZERO_SHOT} store={store.path}" if store_counts[dataset] > 1 else ZERO_SHOT
        splits = [split for split in dict.fromkeys(splits_of[dataset]) if split in (*store.annotated, "val")]
        scored += _zero_shot(name, store, replace(scoring, splits=splits))
    return scored


def _zero_shot(name: str, store: Store, scoring: scores.Scoring) -> list[Scored]:
    return [Scored(name, store.pictures.backbone, each) for each in scores.measure_zero_shot(store, scoring)]
