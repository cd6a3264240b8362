"""Commands that print scores."""

from pathlib import Path
from typing import Any

import click

import momentloc
from momentloc import models, settings
from momentloc.cli import options, output
from momentloc.cli.options import PATH
from momentloc.errors import require


@click.command(cls=options.Command)
@options.scorer
@options.store
@options.split
@options.iou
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
    for name in ("run", "zero_shot", "store", "write_predictions", "report"):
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
@click.option("--model", metavar="NAME", help=f"Whose candidates set the ceiling. Default: {models.DEFAULT}.")
@options.settings
@options.as_json
def baselines(config: Path | None, assignments: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Scores from annotations alone: the candidates' ceiling, fixed answers, the whole video."""
    values = settings.read(config, assignments, "train")
    output.emit(momentloc.baselines(**arguments, settings=values), as_json, output.baselines)


@click.command(cls=options.Command)
@click.argument("first", type=PATH)
@click.argument("second", type=PATH)
@options.store
@options.split
@options.iou
@options.hardware
@options.as_json
def compare(as_json: bool, **arguments: Any) -> None:
    """Test whether two runs differ, query by query."""
    options.tune_process()
    output.emit(momentloc.compare(**arguments), as_json, output.comparison)


COMMANDS = (evaluate, baselines, compare)
