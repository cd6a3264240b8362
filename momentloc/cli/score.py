"""Commands that print scores."""

import os
from pathlib import Path
from typing import Any

import click

import momentloc
from momentloc import models, settings
from momentloc.cli import options, output
from momentloc.cli.ask import CHANCE
from momentloc.cli.options import PATH
from momentloc.errors import require


@click.command(cls=options.Command)
@options.scorer
@options.store
@options.split
@options.iou
@click.option("--find-all", is_flag=True, help="Also score finding every occurrence of each sentence in many videos.")
@click.option("--min-confidence", type=CHANCE, metavar="P", help="As --find-all, from this confidence, such as 0.8.")
@click.option("--write-predictions", type=PATH, metavar="FILE", help="Save the answers as JSON Lines.")
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a self-contained page of charts.")
@click.option("--predictions", type=PATH, metavar="FILE", help="Score this file instead of a run.")
@options.dataset(required=False)
@options.annotations
@options.hardware
@options.as_json
def evaluate(
    predictions: Path | None, dataset: str | None, annotations: Path | None, as_json: bool, **arguments: Any
) -> None:
    """Score a run beside its baselines, or score a file of predictions."""
    options.tune_process()
    if not predictions:
        require(
            not (dataset or annotations),
            "--dataset and --annotations go with --predictions. A run is scored on its store.",
        )
        output.emit(momentloc.evaluate(**arguments), as_json, output.scorer_scores)
        return
    require(dataset, "--predictions needs --dataset.")
    for name in ("run", "zero_shot", "store", "find_all", "min_confidence", "write_predictions", "report"):
        require(
            not arguments[name], f"--{name.replace('_', '-')} is for scoring a run. Leave it out with --predictions."
        )
    result = momentloc.evaluate_predictions(
        predictions, str(dataset), annotations=annotations, split=arguments["split"], iou=arguments["iou"]
    )
    output.emit(result, as_json, output.file_scores)


@click.command(cls=options.Command)
@options.dataset()
@options.annotations
@options.split
@options.iou
@click.option(
    "--model",
    callback=options.find_local_modules,
    metavar="NAME",
    help=f"Whose candidates set the ceiling. Default: {models.DEFAULT}.",
)
@options.settings
@options.as_json
def baselines(config: Path | None, assignments: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Scores from annotations alone: the candidates' ceiling, fixed answers, the whole video."""
    values = settings.read(config, assignments, "train")
    output.emit(momentloc.baselines(**arguments, settings=values), as_json, output.baselines)


@click.command(cls=options.Command)
@click.argument("first")
@click.argument("second")
@options.store
@options.dataset(required=False)
@options.annotations
@options.split
@options.iou
@options.trusted
@options.hardware
@options.as_json
def compare(first: str, second: str, as_json: bool, **arguments: Any) -> None:
    """Test whether two systems differ, query by query.

    Each is a run, a folder of seeds' runs or a file of predictions, or several of these with commas between.
    """
    options.tune_process()
    output.emit(momentloc.compare(_paths(first), _paths(second), **arguments), as_json, output.comparison)


def _paths(side: str) -> list[str]:
    """A path that exists is one path, even if it has a comma."""
    return [side] if os.path.exists(side) else side.split(",")


@click.command(cls=options.Command)
@click.option("--queries", type=PATH, required=True, metavar="FILE", help="A video and a sentence for each.")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="JSON Lines, as QVHighlights' evaluator reads.")
@options.scorer
@options.store
@options.hardware
def predict(**arguments: Any) -> None:
    """Answer queries that have no answers."""
    options.tune_process()
    click.echo(f"Wrote {output.printable(str(momentloc.predict(**arguments)))}", err=True)


COMMANDS = (evaluate, baselines, compare, predict)
