"""Assemble the tables that `evaluate`, `baselines` and `compare` print."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from momentloc import settings
from momentloc.datasets import Convention, Dataset, Query, annotations
from momentloc.errors import require
from momentloc.metrics import baselines, highlights, measures, predictions, statistics
from momentloc.results import Baselines, Comparison, Heading, Scores

log = logging.getLogger(__name__)


def convention_of(dataset: Dataset, thresholds: Sequence[float] = ()) -> Convention:
    require(all(0 < value <= 1 for value in thresholds), "An IoU threshold must be above 0 and at most 1.")
    return replace(dataset.convention, thresholds=tuple(sorted(set(thresholds)) or dataset.convention.thresholds))


def table(
    dataset: Dataset,
    split: str,
    convention: Convention,
    queries: Sequence[Query],
    answers: Sequence[np.ndarray],
    prior: Sequence[np.ndarray] | None,
    saliency: Sequence[np.ndarray] | None,
) -> Scores:
    values = measures.per_query(answers, queries, convention)
    values |= highlights.per_query(saliency, queries) if saliency else {}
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
    """Each side is the answers of one run, or of several seeds."""
    groups = [[measures.per_query(answers, queries, convention) for answers in side] for side in (first, second)]
    a, b = ({name: np.mean([run[name] for run in group], 0) for name in group[0]} for group in groups)
    difference, videos = {name: a[name] - b[name] for name in a}, [query.video for query in queries]
    draws_a, draws_b = statistics.resample(groups, videos)
    draws, has_seeds = {name: draws_a[name] - draws_b[name] for name in a}, len(first) + len(second) > 2
    return {
        "queries": len(queries),
        "first": measures.percentages(a),
        "second": measures.percentages(b),
        "difference": measures.percentages(difference),
        "interval": statistics.bounds(draws),
        "p": statistics.bootstrap_p_values(draws) if has_seeds else statistics.paired_p_values(difference, videos),
        "runs": [len(first), len(second)],
    }


def score_file(
    path: Path, dataset: Dataset, source: Path | None, split: str | None, thresholds: Sequence[float]
) -> Scores:
    split, queries, train = read_split(dataset, source, split)
    answers, saliency = predictions.read(path, queries, dataset)
    prior = _prior_answers(dataset, queries, train)
    return table(dataset, split, convention_of(dataset, thresholds), queries, answers, prior, saliency)


def score_baselines(
    dataset: Dataset,
    source: Path | None,
    split: str | None,
    thresholds: Sequence[float],
    candidates: Callable[[float], np.ndarray],
) -> Baselines:
    split, queries, train = read_split(dataset, source, split)
    durations = _durations(queries)
    require(durations, f"Baselines need each video's duration, and the annotations lack some. {dataset.durations_cure}")
    convention = convention_of(dataset, thresholds)
    ceiling = baselines.ceiling(
        queries, durations, (lambda _: np.array(convention.choices)) if convention.choices else candidates
    )
    result: Baselines = {
        **_heading(dataset, split, convention, queries),
        "ceiling": measures.score(ceiling, queries, convention),
        "whole-video": measures.score(baselines.whole_video(durations), queries, convention),
    }
    if prior := _prior_answers(dataset, queries, train):
        result["prior"] = measures.score(prior, queries, convention)
    else:
        log.warning("There are no training annotations, so there is no prior")
    return result


def _heading(dataset: Dataset, split: str, convention: Convention, queries: Sequence[Query]) -> Heading:
    return {"dataset": dataset.name, "split": split, "convention": str(convention), "queries": len(queries)}


def read_split(dataset: Dataset, source: Path | None, split: str | None) -> tuple[str, list[Query], list[Query]]:
    queries = annotations.load(dataset, source, split=split or "test")
    require(queries, "Give --annotations a file of labels.")
    names = list(dict.fromkeys(query.split for query in queries))
    split = split or dataset.default_split(names)
    if split not in names:
        raise settings.unknown("split", split, names)
    queries = annotations.clip(query for query in queries if query.split in (split, "train"))
    chosen = [query for query in queries if query.split == split]
    require(chosen, f"Every moment of the {split} split is empty. Check that each start is before its end.")
    return split, chosen, [query for query in queries if query.split == "train"]


def _durations(queries: Sequence[Query]) -> list[float]:
    """Every query's, or none."""
    known = [query.duration_seconds for query in queries if query.duration_seconds]
    return known if len(known) == len(queries) else []


def _prior_answers(dataset: Dataset, queries: Sequence[Query], train: Sequence[Query]) -> list[np.ndarray] | None:
    if not (_durations(train) and _durations(queries)):
        return None
    prior = baselines.learn_prior(train, _durations(train), dataset)
    return baselines.fixed_answers(prior, _durations(queries), dataset.convention)
