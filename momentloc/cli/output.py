"""Results as text."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from momentloc.progress import counted

ROW_NAMES = {
    "shuffled": "clips shuffled",
    "prior": "prior (no video)",
    "ceiling": "ceiling",
    "whole-video": "whole video",
}


def printable(text: str) -> str:
    """File names and sentences may hold terminal escapes and undecodable bytes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


def say(text: str) -> None:
    click.echo(printable(text))


def emit(result: dict[str, Any], as_json: bool, as_text: Callable[[dict[str, Any]], None]) -> None:
    if as_json:
        click.echo(json.dumps(result))
    else:
        as_text(result)


def columns(rows: Sequence[Sequence[str]]) -> None:
    """The first column to the left and the rest to the right, never wrapped or cut."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))
        say("  ".join([row[0].ljust(widths[0]), *cells]).rstrip())


def scores(result: dict[str, Any]) -> None:
    covered = f"{result['queries']:,} of " if "annotated_queries" in result else ""
    queries = counted(result.get("annotated_queries", result["queries"]), "query")
    say(f"{result['dataset']} {result['split']}: {covered}{queries}; {result['convention']}")
    rows = [["", *result["metrics" if "metrics" in result else "ceiling"]]]
    if "metrics" in result:
        name = f"{result['model']}, epoch {result['epoch']}" if "model" in result else "predictions"
        rows += [_row(name, result["metrics"]), _interval_row(result)]
    columns(rows + [_row(name, result[key]) for key, name in ROW_NAMES.items() if key in result])


def comparison(result: dict[str, Any]) -> None:
    say(f"{counted(result['queries'], 'query')}; p is from a paired permutation test over videos")
    rows = [_row(name, result[name]) for name in ("first", "second", "difference")]
    columns(
        [
            ["", *result["first"]],
            *rows,
            _interval_row(result),
            ["p", *(f"{p:.4f}" for p in result["p"].values())],
        ]
    )


def store(result: dict[str, Any], detail: bool = True) -> None:
    videos = result["videos"].values()
    minutes, clips = sum(v["duration"] for v in videos) / 60, sum(v["clips"] for v in videos)
    queries = ", ".join(
        f"{split} {n:,} of {result['annotated_queries'].get(split, n):,}" for split, n in result["queries"].items()
    )
    say(f"Store {result['path']} ({result['dataset']})")
    absent = f"{len(result['missing']):,} missing, {len(result['failed']):,} failed"
    say(f"  videos   {len(videos):,} ({minutes:,.1f} min, {counted(clips, 'clip')}); {absent}")
    say(f"  queries  {queries}; {result['unknown_word_share']:.2%} unknown words" if queries else "  queries  none")
    if detail:
        _fields("Recipe", result["recipe"])
        _fields("Failed", result["failed"])
        _fields("Damaged", result.get("damaged", {}))


def run(result: dict[str, Any]) -> None:
    history, best = result["history"], result["best_epoch"]
    seconds = sum(epoch["seconds"] for epoch in history)
    epochs = counted(len(history), "epoch")
    say(f"{result['model']} on {result['dataset']}: {epochs} in {seconds:,.0f} s, {result['precision']}")
    if best:
        _fields(f"Validation at the best epoch, {best}", history[best - 1]["val"])
    _fields("Settings", result["config"] | result["training"])
    _fields("Recipe", result["recipe"])


def moments(result: dict[str, Any]) -> None:
    from momentloc.moments import timestamp

    for rank, moment in enumerate(result["moments"], 1):
        times = f"{timestamp(moment['start'])} - {timestamp(moment['end'])}"
        say(f"{rank:2}. {times}  score {moment['score']:.3f}  {moment.get('clip', moment['video'])}")


def _row(name: str, values: dict[str, float]) -> list[str]:
    return [name, *(f"{value:.2f}" for value in values.values())]


def _interval_row(result: dict[str, Any]) -> list[str]:
    return ["  95% interval", *(f"{low:.1f} to {high:.1f}" for low, high in result["interval"].values())]


def _fields(title: str, values: dict[str, Any]) -> None:
    shown = {name: value for name, value in values.items() if value not in ("", {})}
    if shown:
        say(title)
        for name, value in shown.items():
            say(f"  {name.ljust(max(map(len, shown)))}  {value}")
