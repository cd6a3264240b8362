"""Assembles the tables of scores that `evaluate`, `baselines` and `compare` print."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from momentloc import settings
from momentloc.datasets import Convention, Dataset, Query, annotations
from momentloc.errors import require
from momentloc.metrics import baselines, highlights, measures, predictions, statistics
from momentloc.metrics.measures import PerQuery
from momentloc.results import Baselines, Comparison, Heading, Scores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnnotatedSplit:
    """The queries of the split to score, with the training queries that a prior is learnt from."""

    name: str
    queries: list[Query]
    training_queries: list[Query]


def convention_of(dataset: Dataset, thresholds: Sequence[float] = ()) -> Convention:
    """Return the dataset's convention, with the user's IoU thresholds if there are any."""
    require(all(0 < value <= 1 for value in thresholds), "An IoU threshold must be above 0 and at most 1.")
    chosen = tuple(sorted(set(thresholds)))
    return replace(dataset.convention, thresholds=chosen or dataset.convention.thresholds)


def table(
    dataset: Dataset,
    split: str,
    convention: Convention,
    queries: Sequence[Query],
    answers: Sequence[np.ndarray],
    prior: Sequence[np.ndarray] | None,
    saliency: Sequence[np.ndarray] | None,
) -> Scores:
    """Score one system's answers, with intervals. `prior` holds the answers of the fixed prior, if there is one."""
    values = measures.per_query(answers, queries, convention)
    if saliency:
        values |= highlights.per_query(saliency, queries)
    scores: Scores = {
        **_heading(dataset, split, convention, queries),
        "metrics": measures.percentages(values),
        "interval": statistics.intervals(values, [query.video for query in queries]),
    }
    if prior:
        scores["prior"] = measures.score(prior, queries, convention)
    return scores


def compare(
    queries: Sequence[Query],
    convention: Convention,
    first: Sequence[Sequence[np.ndarray]],
    second: Sequence[Sequence[np.ndarray]],
) -> Comparison:
    """Compare two sides on the same queries. Each side holds the answers of one run, or of several seeds."""
    videos = [query.video for query in queries]
    first_runs = [measures.per_query(answers, queries, convention) for answers in first]
    second_runs = [measures.per_query(answers, queries, convention) for answers in second]
    first_mean = _mean_over_runs(first_runs)
    second_mean = _mean_over_runs(second_runs)
    difference = _subtract(first_mean, second_mean)
    first_draws, second_draws = statistics.resample([first_runs, second_runs], videos)
    drawn_differences = _subtract(first_draws, second_draws)
    has_seeds = len(first) + len(second) > 2
    if has_seeds:  # Only the bootstrap takes the spread between seeds into account.
        p_values = statistics.bootstrap_p_values(drawn_differences)
    else:
        p_values = statistics.paired_p_values(difference, videos)
    return {
        "queries": len(queries),
        "first": measures.percentages(first_mean),
        "second": measures.percentages(second_mean),
        "difference": measures.percentages(difference),
        "interval": statistics.bounds(drawn_differences),
        "p": p_values,
        "runs": [len(first), len(second)],
    }


def _mean_over_runs(runs: Sequence[PerQuery]) -> PerQuery:
    return {name: np.mean([run[name] for run in runs], 0) for name in runs[0]}


def _subtract(first: PerQuery, second: PerQuery) -> PerQuery:
    return {name: first[name] - second[name] for name in first}


def score_file(
    path: Path, dataset: Dataset, source: Path | None, split: str | None, thresholds: Sequence[float]
) -> Scores:
    """Score a file of predictions against the annotations in `source`."""
    annotated = read_split(dataset, source, split)
    answers, saliency = predictions.read(path, annotated.queries, dataset)
    prior = _prior_answers(dataset, annotated)
    return table(
        dataset=dataset,
        split=annotated.name,
        convention=convention_of(dataset, thresholds),
        queries=annotated.queries,
        answers=answers,
        prior=prior,
        saliency=saliency,
    )


def score_baselines(
    dataset: Dataset,
    source: Path | None,
    split: str | None,
    thresholds: Sequence[float],
    candidates: Callable[[float], np.ndarray],
) -> Baselines:
    """Score the answers that need no video. `candidates` gives a model's spans for a video of some duration."""
    annotated = read_split(dataset, source, split)
    queries = annotated.queries
    durations = _durations(queries)
    require(durations, f"Baselines need each video's duration, and the annotations lack some. {dataset.durations_cure}")
    convention = convention_of(dataset, thresholds)
    if convention.choices:
        ceiling = baselines.ceiling(queries, durations, lambda _: np.array(convention.choices))
    else:
        ceiling = baselines.ceiling(queries, durations, candidates)
    result: Baselines = {
        **_heading(dataset, annotated.name, convention, queries),
        "ceiling": measures.score(ceiling, queries, convention),
        "whole-video": measures.score(baselines.whole_video(durations), queries, convention),
    }
    prior = _prior_answers(dataset, annotated)
    if prior:
        result["prior"] = measures.score(prior, queries, convention)
    else:
        log.warning("There are no training annotations, so there is no prior")
    return result


def _heading(dataset: Dataset, split: str, convention: Convention, queries: Sequence[Query]) -> Heading:
    return {"dataset": dataset.name, "split": split, "convention": str(convention), "queries": len(queries)}


def read_split(dataset: Dataset, source: Path | None, split: str | None) -> AnnotatedSplit:
    """Read the named split, or else the dataset's default one, from the annotations in `source`."""
    queries = annotations.load(dataset, source, split=split or "test")
    require(queries, "Give --annotations a file of labels.")
    names = list(dict.fromkeys(query.split for query in queries))
    split = split or dataset.default_split(names)
    if split not in names:
        raise settings.unknown("split", split, names)
    queries = annotations.clip(query for query in queries if query.split in (split, "train"))
    chosen = [query for query in queries if query.split == split]
    require(chosen, f"Every moment of the {split} split is empty. Check that each start is before its end.")
    training = [query for query in queries if query.split == "train"]
    return AnnotatedSplit(split, chosen, training)


def _durations(queries: Sequence[Query]) -> list[float]:
    """Return the duration of each query's video, or an empty list if any is unknown."""
    known = [query.duration_seconds for query in queries if query.duration_seconds]
    return known if len(known) == len(queries) else []


def _prior_answers(dataset: Dataset, annotated: AnnotatedSplit) -> list[np.ndarray] | None:
    training_durations = _durations(annotated.training_queries)
    durations = _durations(annotated.queries)
    if not training_durations or not durations:
        return None
    prior = baselines.learn_prior(annotated.training_queries, training_durations, dataset)
    return baselines.fixed_answers(prior, durations, dataset.convention)
