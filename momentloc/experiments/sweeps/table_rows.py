"""Runs into a table: a row for each set-up, and a group of columns for each set of queries."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from momentloc.errors import require
from momentloc.experiments.sweeps import published, scores
from momentloc.progress import abridged, counted
from momentloc.results import Cell, Metrics, ScorerScores, Table, TableRow
from momentloc.runs import summaries
from momentloc.runs.run import Run

log = logging.getLogger(__name__)

LEAK, UNKNOWN, PUBLISHED, INCOMPARABLE = "*", "?", "p", "n"
NOTES = {
    LEAK: "Some of these queries are on videos that trained the run or chose its epoch.",
    UNKNOWN: "The run does not record its training videos.",
    PUBLISHED: "Published, and not run here.",
    INCOMPARABLE: "Not comparable: the queries or the features differ from those of the rows above.",
}
SHUFFLED = "shuffled"


@dataclass(frozen=True)
class _Scored:
    run: Run
    name: str
    scores: ScorerScores

    @property
    def metrics(self) -> Metrics:
        first = next(iter(self.scores["shuffled"]))
        return self.scores["metrics"] | {f"{first} {SHUFFLED}": self.scores["shuffled"][first]}


def build(runs: Sequence[Run], scoring: scores.Scoring, metrics: Sequence[str], with_published: bool) -> Table:
    if unfinished := [str(run.path) for run in runs if not run.is_finished]:
        log.warning("Leaving out %s that did not finish: %s", counted(len(unfinished), "run"), abridged(unfinished, 3))
    runs = [run for run in runs if run.is_finished]
    require(runs, "No run has finished. Run `sweep` or `train --resume` again.")
    named = zip(runs, summaries.names(runs), strict=True)
    sets = _by_query_set([_Scored(run, name, each) for run, name in named for each in scores.of(run, scoring)])
    names = dict.fromkeys(scored.name for members in sets.values() for scored in members)
    rows = [_model_row(name, sets) for name in names] + _baseline_rows(sets)
    rows += _published_rows(sets) if with_published else []
    columns = {title: _columns(members, metrics) for title, members in sets.items()}
    require(any(columns.values()), f"No run has the metric {abridged(list(metrics))}. Check --metric.")
    marks = {mark for row in rows for mark in row["marks"]}
    return {
        "columns": columns,
        "rows": rows,
        "notes": [f"{mark} {text}" for mark, text in NOTES.items() if mark in marks],
    }


def _by_query_set(every: Sequence[_Scored]) -> dict[str, list[_Scored]]:
    groups = defaultdict(list)
    for scored in every:
        groups[scored.scores["dataset"], scored.scores["split"], scored.scores["query_set"]].append(scored)
    sets: dict[str, list[_Scored]] = {}
    for (dataset, split, fingerprint), members in groups.items():
        title = f"{dataset} {split}, {counted(members[0].scores['queries'], 'query')}"
        sets[f"{title} ({fingerprint[:6]})" if title in sets else title] = members
    return sets


def _columns(members: Sequence[_Scored], wanted: Sequence[str]) -> list[str]:
    present = list(dict.fromkeys(metric for scored in members for metric in scored.metrics))
    return [metric for metric in wanted if metric in present] if wanted else present


def _cells(results: Sequence[Metrics]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for metric in [metric for metric in results[0] if all(metric in result for result in results)]:
        values = [result[metric] for result in results]
        spread = round(float(np.std(values, ddof=1)), 2) if len(values) > 1 else None
        cells[metric] = {"mean": round(float(np.mean(values)), 2), "spread": spread}
    return cells


def _model_row(name: str, sets: Mapping[str, Sequence[_Scored]]) -> TableRow:
    own = {title: [scored for scored in members if scored.name == name] for title, members in sets.items()}
    seen = [scored.scores["seen_in_training"] for members in own.values() for scored in members]
    return {
        "name": name,
        "seeds": min(len(members) for members in own.values() if members),
        "marks": [mark for mark, applies in [(LEAK, any(seen)), (UNKNOWN, None in seen)] if applies],
        "cells": {title: _cells([scored.metrics for scored in members]) for title, members in own.items() if members},
    }


def _baseline_rows(sets: Mapping[str, Sequence[_Scored]]) -> list[TableRow]:
    priors, wholes = {}, {}
    for title, members in sets.items():
        wholes[title] = _cells([members[0].scores["whole_video"]])
        if learnt := [scored.scores["prior"] for scored in members if "prior" in scored.scores]:
            priors[title] = _cells([max(learnt, key=lambda prior: prior["mIoU"])])
    baselines = {"prior (no video)": priors, "whole video": wholes}
    return [{"name": name, "seeds": 0, "marks": [], "cells": cells} for name, cells in baselines.items() if cells]


def _published_rows(sets: Mapping[str, Sequence[_Scored]]) -> list[TableRow]:
    rows: list[TableRow] = []
    for title, members in sets.items():
        ours = members[0].scores
        for paper in published.TABLES:
            if (paper.dataset, "test") != (ours["dataset"], ours["split"]):
                continue
            same_features = all(scored.run.recipe.pictures.backbone in paper.backbones for scored in members)
            marks = [PUBLISHED] if same_features and ours["queries"] == paper.queries else [PUBLISHED, INCOMPARABLE]
            for name in paper.rows:
                cells = {title: _cells([paper.metrics(name)])}
                rows.append({"name": f"{name} ({paper.source})", "seeds": 0, "marks": marks, "cells": cells})
    return rows
