"""Put a store's labels to scorers, and score what they answer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from momentloc import datasets
from momentloc.datasets import splits
from momentloc.errors import require
from momentloc.evaluation import baselines, metrics, predictions, report, tables
from momentloc.library import inputs
from momentloc.library.asker import Asker
from momentloc.results import Comparison, ScorerScores
from momentloc.scoring.examples import Examples, Labelled
from momentloc.store.reader import Store


def evaluate(
    asker: Asker,
    store: Store,
    split: str | None,
    thresholds: Sequence[float],
    predictions_file: Path | None,
    report_file: Path | None,
) -> ScorerScores:
    inputs.check_outputs([path for path in (predictions_file, report_file) if path], store, asker.run)
    split, run, answerer = split or splits.default(store.annotated), asker.run, asker.answerer
    examples, convention = Labelled.for_scorer(store, run).split(split), tables.convention_of(store.dataset, thresholds)
    answers = answerer.answer_examples(examples, convention.depth)
    shuffled = answerer.answer_examples(examples, convention.depth, shuffle_clips=True)
    prior = _prior_answers(asker, examples)
    result: ScorerScores = {
        **tables.table(store.dataset, split, convention, examples.queries, answers, prior),
        "shuffled": metrics.score(shuffled, examples.queries, convention),
        "model": asker.name,
        "epoch": run.best_epoch if run else 0,
        "precision": answerer.precision,
        "annotated_queries": store.annotated.get(split, len(examples)),
    }
    if predictions_file:
        predictions.write(predictions_file, examples.queries, answers)
    if report_file:
        systems = {asker.name: answers, "clips shuffled": shuffled} | ({"best fixed answers": prior} if prior else {})
        report.write(report_file, result, examples, systems, run.history if run else [])
    return result


def _prior_answers(asker: Asker, examples: Examples) -> list[np.ndarray] | None:
    """A run's own prior; for zero-shot, one learnt from the store's training split, if it has one."""
    store = examples.store
    if asker.run:
        prior, dataset = asker.run.prior, datasets.get(asker.run.dataset)
    else:
        train, dataset = [query for query in store.queries.values() if query.split == "train"], store.dataset
        durations = [store.videos[query.video].rows.duration for query in train]
        prior = baselines.learn_prior(train, durations, dataset) if train else []
    return baselines.fixed_answers(prior, examples.durations, dataset.convention) if prior else None


def compare(
    askers: Sequence[Asker], stores: Sequence[Store], split: str | None, thresholds: Sequence[float]
) -> Comparison:
    examples = [Labelled.for_scorer(store, asker.run).split(split) for asker, store in zip(askers, stores, strict=True)]
    first, second = ([(query.qid, query.video, query.sentence) for query in each.queries] for each in examples)
    require(first == second, f"{stores[0].path} and {stores[1].path} cover different queries. Extract the same videos.")
    convention = tables.convention_of(stores[0].dataset, thresholds)
    answers = [
        asker.answerer.answer_examples(each, convention.depth) for asker, each in zip(askers, examples, strict=True)
    ]
    return tables.compare(examples[0].queries, convention, *answers)
