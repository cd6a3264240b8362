"""Results as text."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from momentloc.progress import abridged, counted
from momentloc.results import (
    Baselines,
    Comparison,
    Heading,
    Intervals,
    ListedRun,
    RunSummary,
    ScorerScores,
    Scores,
    StoreSummary,
    Table,
)

if TYPE_CHECKING:
    from momentloc.moments import Moment

Result = TypeVar("Result")
METRICS_IN_A_BLOCK = 9


def printable(text: str) -> str:
    """File names and sentences may hold terminal escapes and undecodable bytes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


def say(text: str) -> None:
    click.echo(printable(text))


def as_json(result: object) -> None:
    click.echo(json.dumps(result))


def emit(result: Result, wants_json: bool, as_text: Callable[[Result], None]) -> None:
    (as_json if wants_json else as_text)(result)


def columns(rows: Sequence[Sequence[str]]) -> None:
    """The first column to the left and the rest to the right, never wrapped or cut."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))
        say("  ".join([row[0].ljust(widths[0]), *cells]).rstrip())


def scorer_scores(result: ScorerScores) -> None:
    _heading(result, f"{result['queries']:,} of {counted(result['annotated_queries'], 'query')}")
    name = f"{result['model']}, epoch {result['epoch']}" if result["epoch"] else result["model"]
    unseen = [_row("unseen videos only", result["unseen"])] if "unseen" in result else []
    _scores([*_score_rows(name, result), *unseen, _row("clips shuffled", result["shuffled"]), *_prior_row(result)])


def file_scores(result: Scores) -> None:
    _heading(result, counted(result["queries"], "query"))
    _scores([*_score_rows("predictions", result), *_prior_row(result)])


def baselines(result: Baselines) -> None:
    _heading(result, counted(result["queries"], "query"))
    rows = [*_prior_row(result), _row("ceiling", result["ceiling"]), _row("whole video", result["whole-video"])]
    columns([["", *result["ceiling"]], *rows])


def comparison(result: Comparison) -> None:
    method = "a paired permutation test over videos"
    if max(result["runs"]) > 1:
        method = "resampling the videos, and the {} and {} runs".format(*result["runs"])
    say(f"{counted(result['queries'], 'query')}; p is from {method}")
    rows = [_row("first", result["first"]), _row("second", result["second"]), _row("difference", result["difference"])]
    columns(
        [
            ["", *result["first"]],
            *rows,
            _interval_row(result["interval"]),
            ["p", *(f"{p:.4f}" for p in result["p"].values())],
        ]
    )


def table(result: Table) -> None:
    from momentloc.experiments.sweeps import table_formats

    for title, metrics in result["columns"].items():  # one under another, since a terminal is narrow
        rows = [row for row in result["rows"] if title in row["cells"]]
        columns(table_formats.grid({"columns": {title: metrics}, "rows": rows, "notes": []}))
    for note in result["notes"]:
        say(note)


def runs(listed: Sequence[ListedRun]) -> None:
    rows = [["", "seed", "epochs", "best", "val mIoU", "path"]]
    for each in listed:
        epochs, val = f"{each['epochs']}{'' if each['finished'] else ' so far'}", each["val"].get("mIoU", "")
        rows.append([each["name"], str(each["seed"]), epochs, str(each["best_epoch"]), str(val), each["path"]])
    columns(rows)


def store(result: StoreSummary, detail: bool = True) -> None:
    videos = result["videos"].values()
    minutes, clips = sum(v["duration"] for v in videos) / 60, sum(v["clips"] for v in videos)
    queries = ", ".join(
        f"{split} {n:,} of {result['annotated_queries'].get(split, n):,}" for split, n in result["queries"].items()
    )
    say(f"Store {result['path']} ({result['dataset']})")
    absent = f"{len(result['missing']):,} missing, {len(result['failed']):,} failed"
    say(f"  videos   {len(videos):,} ({minutes:,.1f} min, {counted(clips, 'clip')}); {absent}")
    say(f"  queries  {queries}; {result['unknown_word_share']:.2%} unknown words" if queries else "  queries  none")
    if spoken := Counter(result["speech"].values()):
        say("  speech   " + ", ".join(f"{count:,} from {source}" for source, count in spoken.items()))
    if aside := result["set_aside"]:
        say(f"  labels   {sum(aside.values()):,} set aside; other footage now has the name {abridged(list(aside), 3)}")
    if result["excluded"]:
        say(f"  excluded {', '.join(result['excluded'])}")
    if detail:
        _fields("Recipe", result["recipe"])
        _fields("Salvaged, and the seconds lost", result["salvaged"])
        _fields("Failed", result["failed"])
        _fields("Damaged", result.get("damaged", {}))


def run(result: RunSummary) -> None:
    if result["verdict"]:
        return say(result["verdict"])
    history, best = result["history"], result["best_epoch"]
    seconds = sum(epoch["seconds"] for epoch in history)
    epochs = counted(len(history), "epoch")
    say(f"{result['model']} on {result['dataset']}: {epochs} in {seconds:,.0f} s, {result['precision']}")
    if result["command"]:
        say(f"momentloc {result['version']}: {result['command']}")
    _fields("Imported from", result["imported_from"] or {})
    if best:
        _fields(f"Validation at the best epoch, {best}", history[best - 1]["val"])
    _fields("Settings", result["config"] | result["training"])
    _fields("Recipe", result["recipe"])


def moments(found: Sequence["Moment"], clips: Sequence[Path], match: bool | None) -> None:
    from momentloc.moments import timestamp

    if not found:
        say("No video passes the filters, or none has been indexed yet, or the quoted words were never said.")
    elif match is False:
        say("No match: nothing is likely. The nearest moments:")
    for rank, moment in enumerate(found, 1):
        times = f"{timestamp(moment.start)} - {timestamp(moment.end)}"
        merit = f"score {moment.score:.3f}" if moment.confidence is None else f"confidence {moment.confidence:4.0%}"
        say(f"{rank:2}. {times}  {merit}  {clips[rank - 1] if clips else moment.path or moment.video}")
        if moment.line:
            say(f'    said: "{moment.line}"')


def transcript(lines: Sequence["Moment"]) -> None:
    from momentloc.moments import timestamp

    for line in lines:
        say(f"{timestamp(line.start)}  {line.line}")


def _scores(rows: Sequence[Sequence[str]]) -> None:
    """In blocks that fit a terminal. The baselines lack the last metrics, which need saliency scores."""
    for first in range(1, len(rows[0]), METRICS_IN_A_BLOCK):
        width = len(rows[0][first : first + METRICS_IN_A_BLOCK])
        columns([[row[0], *[*row[first:], *[""] * width][:width]] for row in rows if row[first:]])


def _heading(result: Heading, queries: str) -> None:
    say(f"{result['dataset']} {result['split']}: {queries}; {result['convention']}")


def _score_rows(name: str, result: Scores) -> list[list[str]]:
    return [["", *result["metrics"]], _row(name, result["metrics"]), _interval_row(result["interval"])]


def _prior_row(result: Scores | Baselines) -> list[list[str]]:
    return [_row("prior (no video)", prior)] if (prior := result.get("prior")) else []


def _row(name: str, values: dict[str, float]) -> list[str]:
    return [name, *(f"{value:.2f}" for value in values.values())]


def _interval_row(intervals: Intervals) -> list[str]:
    return ["  95% interval", *(f"{low:.1f} to {high:.1f}" for low, high in intervals.values())]


def _fields(title: str, values: Mapping[str, Any]) -> None:
    shown = {name: value for name, value in values.items() if value not in ("", {})}
    if shown:
        say(title)
        for name, value in shown.items():
            say(f"  {name.ljust(max(map(len, shown)))}  {value}")
