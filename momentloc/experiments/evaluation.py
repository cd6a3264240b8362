"""The work of `evaluate`: a scorer answers the labelled queries of a store, and its answers are scored."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from momentloc import datasets, files
from momentloc.datasets import Query
from momentloc.experiments import find_all, report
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
    scorer: LoadedScorer,
    store: Store,
    split: str | None,
    thresholds: Sequence[float],
    predictions_file: Path | None,
    report_file: Path | None,
    min_confidence: float | None = None,
) -> ScorerScores:
    """Score one split, beside the baselines, and write the predictions and the report if files are named.

    With a `min_confidence`, also score how well a search finds every occurrence of each sentence.
    """
    run = scorer.run
    output_files = [path for path in (predictions_file, report_file) if path]
    protection.check_outputs(output_files, store, run)
    split = split or store.dataset.default_split(store.annotated)
    examples = Labelled.for_scorer(store, run).split(split)
    queries = examples.queries
    convention = tables.convention_of(store.dataset, thresholds)

    answers = scorer.runner.answer_examples(examples, convention.depth)
    # A scorer that does as well with the clips shuffled is not using what happens when.
    shuffled = scorer.runner.answer_examples(examples, convention.depth, shuffle_clips=True)
    saliency = [
        highlights.saliency(rows, query.duration_seconds or 0) for rows, query in zip(answers, queries, strict=True)
    ]
    prior = _prior_answers(run, examples)
    is_seen = _seen_in_training(run, examples)

    scores = tables.table(store.dataset, split, convention, queries, answers=answers, prior=prior, saliency=saliency)
    result: ScorerScores = {
        **scores,
        "shuffled": measures.score(shuffled, queries, convention),
        "whole_video": measures.score(baselines.whole_video(examples.durations), queries, convention),
        "model": scorer.name,
        "epoch": run.best_epoch if run else 0,
        "precision": scorer.runner.precision,
        "annotated_queries": store.annotated.get(split, len(examples)),
        "query_set": query_set(queries),
        "seen_in_training": None if is_seen is None else is_seen.count(True),
    }
    if is_seen and any(is_seen) and not all(is_seen):
        unseen = [index for index, seen in enumerate(is_seen) if not seen]
        unseen_answers = [answers[index] for index in unseen]
        unseen_queries = [queries[index] for index in unseen]
        result["unseen"] = measures.score(unseen_answers, unseen_queries, convention)
    if min_confidence is not None:
        result["find_all"] = find_all.evaluate(scorer, examples, min_confidence)

    if predictions_file:
        predictions.write(predictions_file, queries, answers, examples.durations)
    if report_file:
        systems = {scorer.name: answers, "clips shuffled": shuffled}
        if prior:
            systems["best fixed answers"] = prior
        report.write(report_file, result, examples, systems, history=run.history if run else [])
    return result


def query_set(queries: Sequence[Query]) -> str:
    """Return a fingerprint of the queries that does not depend on their order or their qids."""
    return files.fingerprint(sorted((query.video, query.sentence, query.moments) for query in queries))


def _seen_in_training(run: Run | None, examples: Examples) -> list[bool] | None:
    """Return, for each query, whether its video trained the run or chose its epoch. None means that it is unknown."""
    videos = leaks.seen_videos(run, examples.store, examples.videos) if run else set()
    if videos is None:
        log.warning("The run does not record its training videos, so it is unknown whether it has seen these")
        return None
    is_seen = [query.video in videos for query in examples.queries]
    if any(is_seen):
        counts = f"{is_seen.count(True):,} of {counted(len(is_seen), 'query')}"
        log.warning("%s are on videos that trained the run or chose its epoch, which flatters its score", counts)
    return is_seen


def _prior_answers(run: Run | None, examples: Examples) -> list[np.ndarray] | None:
    """Answer with the run's own prior. Only training makes one, so for the rest it comes from the training split."""
    if run and not run.is_adapted:
        prior = run.prior
        dataset = datasets.get(run.dataset)
    else:
        prior = _learn_prior(examples.store)
        dataset = examples.store.dataset
    if not prior:
        return None
    return baselines.fixed_answers(prior, examples.durations, dataset.convention)


def _learn_prior(store: Store) -> list[list[float]]:
    training = [query for query in store.queries.values() if query.split == "train"]
    if not training:
        return []
    durations = [store.videos[query.video].rows.duration for query in training]
    return baselines.learn_prior(training, durations, store.dataset)
