"""Builds a table from scores. It has a row for each set-up, and a group of columns for each set of queries."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from momentloc.errors import require
from momentloc.experiments.sweeps import published
from momentloc.experiments.sweeps.entrants import Scored
from momentloc.progress import abridged, counted
from momentloc.results import Cell, Metrics, Table, TableRow

# The marks that a row can carry. Each refers to a note under the table.
LEAK = "*"
UNKNOWN = "?"
PUBLISHED = "p"
INCOMPARABLE = "n"
NOTES = {
    LEAK: "Some of these queries are on videos that trained the run or chose its epoch.",
    UNKNOWN: "The run does not record its training videos.",
    PUBLISHED: "Published, and not run here.",
    INCOMPARABLE: "Not comparable: the queries or the features differ from those of the rows above.",
}


_QuerySets = Mapping[str, Sequence[Scored]]  # The scores on each set of queries, by its title in the table.


def build(every_score: Sequence[Scored], metrics: Sequence[str], with_published: bool) -> Table:
    """Tabulate the scorers, then the baselines, then any published rows. No `metrics` means all of them."""
    query_sets = _by_query_set(every_score)

    names = dict.fromkeys(scored.name for members in query_sets.values() for scored in members)
    rows = [_model_row(name, query_sets) for name in names]
    rows += _baseline_rows(query_sets)
    if with_published:
        rows += _published_rows(query_sets)
    columns = {title: _columns(members, metrics) for title, members in query_sets.items()}
    require(any(columns.values()), f"No run has the metric {abridged(list(metrics))}. Check --metric.")
    used_marks = {mark for row in rows for mark in row["marks"]}
    notes = [f"{mark} {text}" for mark, text in NOTES.items() if mark in used_marks]
    return {"columns": columns, "rows": rows, "notes": notes}


def _by_query_set(every_score: Sequence[Scored]) -> _QuerySets:
    groups = defaultdict(list)
    for scored in every_score:
        groups[scored.scores["dataset"], scored.scores["split"], scored.scores["query_set"]].append(scored)
    query_sets: dict[str, list[Scored]] = {}
    for members in groups.values():
        first = members[0].scores
        title = f"{first['dataset']} {first['split']}, {counted(first['queries'], 'query')}"
        if title in query_sets:
            title += f" ({first['query_set'][:6]})"
        query_sets[title] = members
    return query_sets


def _columns(members: Sequence[Scored], wanted: Sequence[str]) -> list[str]:
    present = list(dict.fromkeys(metric for scored in members for metric in scored.metrics))
    if not wanted:
        return present
    return [metric for metric in wanted if metric in present]


def _cells(results: Sequence[Metrics]) -> dict[str, Cell]:
    """Return the mean and the standard deviation of each metric that all the results have."""
    cells: dict[str, Cell] = {}
    for metric in results[0]:
        if not all(metric in result for result in results):
            continue
        values = [result[metric] for result in results]
        spread = round(float(np.std(values, ddof=1)), 2) if len(values) > 1 else None
        cells[metric] = {"mean": round(float(np.mean(values)), 2), "spread": spread}
    return cells


def _model_row(name: str, query_sets: _QuerySets) -> TableRow:
    cells = {}
    seed_counts = []
    seen_counts = []
    for title, members in query_sets.items():
        seeds = [scored for scored in members if scored.name == name]
        if seeds:
            cells[title] = _cells([scored.metrics for scored in seeds])
            seed_counts.append(len(seeds))
            seen_counts += [scored.scores["seen_in_training"] for scored in seeds]
    marks = []
    if any(seen_counts):
        marks.append(LEAK)
    if None in seen_counts:
        marks.append(UNKNOWN)
    return {"name": name, "seeds": min(seed_counts), "marks": marks, "cells": cells}


def _baseline_rows(query_sets: _QuerySets) -> list[TableRow]:
    prior_cells = {}
    whole_video_cells = {}
    for title, members in query_sets.items():
        whole_video_cells[title] = _cells([members[0].scores["whole_video"]])
        priors = [scored.scores["prior"] for scored in members if "prior" in scored.scores]
        if priors:
            strongest = max(priors, key=lambda prior: prior["mIoU"])
            prior_cells[title] = _cells([strongest])
    baselines = {"prior (no video)": prior_cells, "whole video": whole_video_cells}
    return [{"name": name, "seeds": 0, "marks": [], "cells": cells} for name, cells in baselines.items() if cells]


def _published_rows(query_sets: _QuerySets) -> list[TableRow]:
    rows: list[TableRow] = []
    for title, members in query_sets.items():
        ours = members[0].scores
        for paper in published.TABLES:
            if ours["dataset"] != paper.dataset or ours["split"] != "test":
                continue
            same_features = all(scored.backbone in paper.backbones for scored in members)
            marks = [PUBLISHED]
            if not same_features or ours["queries"] != paper.queries:
                marks.append(INCOMPARABLE)
            for name in paper.rows:
                cells = {title: _cells([paper.metrics(name)])}
                rows.append({"name": f"{name} ({paper.source})", "seeds": 0, "marks": marks, "cells": cells})
    return rows
