"""One self-contained HTML page about an evaluation."""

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

GROUPS = 5


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    labels: list[str]  # along the x axis
    series: dict[str, list[float]]
    bars: bool = False

    @property
    def ticks(self) -> list[float]:
        """Five round values from 0 that cover the data."""
        step = max(max(max(values) for values in self.series.values()), 1e-6) / 4
        unit = 10 ** math.floor(math.log10(step))
        step = next(unit * factor for factor in (1, 1.5, 2, 2.5, 4, 5, 7.5, 10) if unit * factor >= step)
        return [step * index for index in range(5)]


def write(
    path: Path,
    result: ScorerScores,
    examples: Examples,
    systems: Mapping[str, Sequence[np.ndarray]],
    history: Sequence[Epoch],
) -> None:
    thresholds = tuple(step / 10 for step in range(1, 10))
    convention = replace(examples.store.dataset.convention, thresholds=thresholds)
    values = {name: measures.per_query(answers, examples.queries, convention) for name, answers in systems.items()}
    recall = {name: [100 * found[f"R1@{t:g}"].mean() for t in thresholds] for name, found in values.items()}
    ious = {name: found["mIoU"] for name, found in values.items()}
    answers = next(iter(systems.values()))
    truths = np.array([_scored_moment(query, rows) for query, rows in zip(examples.queries, answers, strict=True)])
    lengths, centres = np.diff(truths)[:, 0], np.minimum(100 * truths.mean(1) / examples.durations, 100)
    length_edges = length_groups(lengths)
    charts = [
        Chart("Recall against IoU", "R@1 (%) at each threshold", [f"{t:g}" for t in thresholds], recall),
        _grouped("By moment length", "mIoU (%) by length in seconds", ious, lengths, length_edges),
        _grouped(
            "By position",
            "mIoU (%) by the moment's centre, in % of the video",
            ious,
            centres,
            np.linspace(0, 100, GROUPS + 1),
        ),
    ]
    if history:
        epochs = [str(epoch["epoch"]) for epoch in history]
        charts.append(
            Chart("Training loss", "Mean of each epoch", epochs, {"loss": [epoch["loss"] for epoch in history]})
        )
        names = [name for name in history[0]["val"] if selects(name)]
        if curves := {name: [epoch["val"][name] for epoch in history] for name in names}:
            charts.append(Chart("Validation", f"% after each epoch; epoch {result['epoch']} was kept", epochs, curves))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("momentloc", "experiments"), autoescape=True, trim_blocks=True
    )
    recipe = examples.labelled.embedder.recipe.to_json()
    page = pages.get_template("report.html").render(
        result=result, charts=charts, recipe=recipe, warnings=_warnings(result, examples)
    )
    outputs.write_text(path, page)


def _scored_moment(query: Query, rows: np.ndarray) -> tuple[float, float]:
    return query.moments[int(moments.iou(rows[0, :2], np.array(query.moments)).argmax())]


def length_groups(lengths: np.ndarray) -> np.ndarray:
    """Rising edges in tenths of a second. A group holds its lower edge, and the last edge is above every length."""
    tenths = np.floor(np.round(10 * lengths, 6))
    lower = np.quantile(tenths, np.linspace(0, 1, GROUPS + 1)[:-1], method="lower")
    return np.unique([*lower, tenths.max() + 1]) / 10


def _warnings(result: ScorerScores, examples: Examples) -> list[str]:
    found = [statistics.FEW_VIDEOS_WARNING] if len(examples.videos) < statistics.FEW_VIDEOS else []
    if seen := result["seen_in_training"]:
        found.append(f"{seen:,} of these queries are on videos that trained the run or chose its epoch")
    return found


def _grouped(title: str, note: str, values: Mapping[str, np.ndarray], key: np.ndarray, edges: np.ndarray) -> Chart:
    group = np.digitize(key.round(6), edges[1:-1])
    present = np.unique(group).tolist()
    labels = [f"{edges[g]:g}\N{EN DASH}{edges[g + 1]:g}\nn = {(group == g).sum()}" for g in present]
    series = {name: [100 * column[group == g].mean() for g in present] for name, column in values.items()}
    return Chart(title, note, labels, series, bars=True)
