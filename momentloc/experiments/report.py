"""Writes a self-contained HTML page about one evaluation, from the template report.html."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2
import numpy as np

from momentloc import moments, outputs
from momentloc.datasets import Query
from momentloc.metrics import measures, statistics
from momentloc.results import Epoch, ScorerScores
from momentloc.runs.run import selects
from momentloc.scoring.examples import Examples

GROUPS = 5  # A bar chart divides the queries into at most this many groups.
RECALL_THRESHOLDS = tuple(step / 10 for step in range(1, 10))  # The IoUs along the recall curve.
AXIS_STEPS = 4  # The gaps between the ticks of a y axis.
ROUND_FACTORS = (1, 1.5, 2, 2.5, 4, 5, 7.5, 10)  # A gap between ticks is one of these times a power of ten.


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    labels: list[str]  # Along the x axis.
    series: dict[str, list[float]]
    bars: bool = False

    @property
    def ticks(self) -> list[float]:
        """Round values for the y axis, from 0 to at least the highest value."""
        highest = max(max(values) for values in self.series.values())
        least_step = max(highest, 1e-6) / AXIS_STEPS
        power = 10 ** math.floor(math.log10(least_step))
        step = next(power * factor for factor in ROUND_FACTORS if power * factor >= least_step)
        return [step * index for index in range(AXIS_STEPS + 1)]


def write(
    path: Path,
    result: ScorerScores,
    examples: Examples,
    systems: Mapping[str, Sequence[np.ndarray]],
    history: Sequence[Epoch],
) -> None:
    """Write the page. `systems` holds the answers of the scorer first, and then those of its baselines."""
    charts = _answer_charts(examples, systems)
    if history:
        charts += _training_charts(history, kept_epoch=result["epoch"])
    loader = jinja2.PackageLoader("momentloc", "experiments")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html").render(
        result=result,
        charts=charts,
        recipe=examples.labelled.embedder.recipe.to_json(),
        warnings=_warnings(result, examples),
    )
    outputs.write_text(path, page)


def _answer_charts(examples: Examples, systems: Mapping[str, Sequence[np.ndarray]]) -> list[Chart]:
    convention = replace(examples.store.dataset.convention, thresholds=RECALL_THRESHOLDS)
    threshold_labels = [f"{threshold:g}" for threshold in RECALL_THRESHOLDS]
    recalls = {}
    ious = {}
    for name, answers in systems.items():
        values = measures.per_query(answers, examples.queries, convention)
        recalls[name] = [100 * values[f"R1@{label}"].mean() for label in threshold_labels]
        ious[name] = values["mIoU"]

    scorer_answers = next(iter(systems.values()))
    pairs = zip(examples.queries, scorer_answers, strict=True)
    truths = np.array([_scored_moment(query, rows) for query, rows in pairs])  # [queries, 2]
    lengths_seconds = np.diff(truths)[:, 0]
    centres_percent = np.minimum(100 * truths.mean(1) / examples.durations, 100)
    return [
        Chart("Recall against IoU", "R@1 (%) at each threshold", threshold_labels, recalls),
        _bar_chart(
            title="By moment length",
            note="mIoU (%) by length in seconds",
            values=ious,
            grouped_by=lengths_seconds,
            edges=length_groups(lengths_seconds),
        ),
        _bar_chart(
            title="By position",
            note="mIoU (%) by the moment's centre, in % of the video",
            values=ious,
            grouped_by=centres_percent,
            edges=np.linspace(0, 100, GROUPS + 1),
        ),
    ]


def _training_charts(history: Sequence[Epoch], kept_epoch: int) -> list[Chart]:
    labels = [str(epoch["epoch"]) for epoch in history]
    losses = [epoch["loss"] for epoch in history]
    charts = [Chart("Training loss", "Mean of each epoch", labels, {"loss": losses})]
    curves = {}
    for metric in history[0]["val"]:
        if selects(metric):
            curves[metric] = [epoch["val"][metric] for epoch in history]
    if curves:
        charts.append(Chart("Validation", f"% after each epoch; epoch {kept_epoch} was kept", labels, curves))
    return charts


def _scored_moment(query: Query, rows: np.ndarray) -> tuple[float, float]:
    """Return the true moment that the best answer overlaps most."""
    ious = moments.iou(rows[0, :2], np.array(query.moments))
    return query.moments[int(ious.argmax())]


def length_groups(lengths: np.ndarray) -> np.ndarray:
    """Return rising edges, rounded to tenths of a second, that divide the lengths into groups of similar size.

    A group includes its lower edge, and the last edge is above every length.
    """
    tenths = np.floor(np.round(10 * lengths, 6))
    quantiles = np.linspace(0, 1, GROUPS + 1)[:-1]
    lower_edges = np.quantile(tenths, quantiles, method="lower")
    return np.unique([*lower_edges, tenths.max() + 1]) / 10


def _warnings(result: ScorerScores, examples: Examples) -> list[str]:
    warnings = []
    if len(examples.videos) < statistics.FEW_VIDEOS:
        warnings.append(statistics.FEW_VIDEOS_WARNING)
    seen_count = result["seen_in_training"]
    if seen_count:
        warnings.append(f"{seen_count:,} of these queries are on videos that trained the run or chose its epoch")
    return warnings


def _bar_chart(
    title: str, note: str, values: Mapping[str, np.ndarray], grouped_by: np.ndarray, edges: np.ndarray
) -> Chart:
    """Chart each system's mean value in each group of queries. Empty groups are left out."""
    group_of_query = np.digitize(grouped_by.round(6), edges[1:-1])
    labels = []
    series: dict[str, list[float]] = {name: [] for name in values}
    for group in np.unique(group_of_query).tolist():
        is_member = group_of_query == group
        labels.append(f"{edges[group]:g}\N{EN DASH}{edges[group + 1]:g}\nn = {np.count_nonzero(is_member)}")
        for name, column in values.items():
            series[name].append(100 * column[is_member].mean())
    return Chart(title, note, labels, series, bars=True)
