"""Put a store's labels to scorers, and score what they answer."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from momentloc import datasets, files
from momentloc.datasets import Query
from momentloc.experiments import report
from momentloc.exports import protection
from momentloc.metrics import baselines, highlights, measures, predictions, tables
from momentloc.progress import counted
from momentloc.results import ScorerScores
from momentloc.runs import leaks
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples, Labelled
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store

log = logging.getLogger(__name__)


def evaluate(
    asker: LoadedScorer,
    store: Store,
    split: str | None,
    thresholds: Sequence[float],
    predictions_file: Path | None,
    report_file: Path | None,
) -> ScorerScores:
    protection.check_outputs([path for path in (predictions_file, report_file) if path], store, asker.run)
    split, run, runner = split or store.dataset.default_split(store.annotated), asker.run, asker.runner
    examples, convention = Labelled.for_scorer(store, run).split(split), tables.convention_of(store.dataset, thresholds)
    queries, answers = examples.queries, runner.answer_examples(examples, convention.depth)
    shuffled = runner.answer_examples(examples, convention.depth, shuffle_clips=True)
    saliency = [highlights.saliency(rows, q.duration_seconds or 0) for rows, q in zip(answers, queries, strict=True)]
    prior, seen = _prior_answers(asker, examples), _seen(run, examples)
    result: ScorerScores = {
        **tables.table(store.dataset, split, convention, queries, answers, prior, saliency),
        "shuffled": measures.score(shuffled, queries, convention),
        "whole_video": measures.score(baselines.whole_video(examples.durations), queries, convention),
        "model": asker.name,
        "epoch": run.best_epoch if run else 0,
        "precision": runner.precision,
        "annotated_queries": store.annotated.get(split, len(examples)),
        "query_set": query_set(queries),
        "seen_in_training": None if seen is None else sum(seen),
    }
    if seen and any(seen) and not all(seen):
        unseen = np.flatnonzero(np.logical_not(seen))
        result["unseen"] = measures.score([answers[n] for n in unseen], [queries[n] for n in unseen], convention)
    if predictions_file:
        predictions.write(predictions_file, queries, answers, examples.durations)
    if report_file:
        systems = {asker.name: answers, "clips shuffled": shuffled} | ({"best fixed answers": prior} if prior else {})
        report.write(report_file, result, examples, systems, run.history if run else [])
    return result


def query_set(queries: Sequence[Query]) -> str:
    return files.fingerprint(sorted((query.video, query.sentence, query.moments) for query in queries))


def _seen(run: Run | None, examples: Examples) -> list[bool] | None:
    """For each query, whether the run knows its video."""
    videos = leaks.seen_videos(run, examples.store, examples.videos) if run else set()
    if videos is None:
        log.warning("The run does not record its training videos, so it is unknown whether it has seen these")
        return None
    seen = [query.video in videos for query in examples.queries]
    if any(seen):
        counts = f"{sum(seen):,} of {counted(len(seen), 'query')}"
        log.warning("%s are on videos that trained the run or chose its epoch, which flatters its score", counts)
    return seen


def _prior_answers(asker: LoadedScorer, examples: Examples) -> list[np.ndarray] | None:
    """A run's own prior; for zero-shot, one learnt from the store's training split, if it has one."""
    store = examples.store
    if asker.run:
        prior, dataset = asker.run.prior, datasets.get(asker.run.dataset)
    else:
        train, dataset = [query for query in store.queries.values() if query.split == "train"], store.dataset
        durations = [store.videos[query.video].rows.duration for query in train]
        prior = baselines.learn_prior(train, durations, dataset) if train else []
    return baselines.fixed_answers(prior, examples.durations, dataset.convention) if prior else None
