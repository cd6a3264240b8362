"""Commands that print scores."""

from pathlib import Path
from typing import Any

import click

from momentloc import settings
from momentloc.cli import options, output
from momentloc.cli.options import PATH
from momentloc.errors import require


@click.command()
@options.run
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
    from momentloc import api, datasets
    from momentloc.evaluation import scoring

    options.tune_process()
    if predictions:
        require(dataset, "--predictions needs --dataset.")
        for name in ("run", "store", "write_predictions", "report"):
            require(
                not arguments[name],
                f"--{name.replace('_', '-')} is for scoring a run. Leave it out with --predictions.",
            )
        result = scoring.score_file(
            predictions, datasets.get(str(dataset)), annotations, arguments["split"], arguments["iou"]
        )
    else:
        require(
            not (dataset or annotations),
            "--dataset and --annotations go with --predictions. A run is scored on its store.",
        )
        result = api.evaluate(**arguments)
    output.emit(result, as_json, output.scores)


@click.command()
@options.dataset()
@options.annotations
@options.split
@options.iou
@click.option(
    "--model",
    type=click.Choice(["2d-tan", "role"]),
    help="Whose candidates set the ceiling. Default: 2d-tan.",
)
@options.settings
@options.as_json
def baselines(
    dataset: str,
    annotations: Path | None,
    split: str | None,
    iou: tuple[float, ...],
    model: str | None,
    config: Path | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Scores from annotations alone: the candidates' ceiling, fixed answers, the whole video."""
    from momentloc import datasets, models
    from momentloc.evaluation import scoring
    from momentloc.training.config import resolve

    chosen, values = datasets.get(dataset), settings.read(config, assignments, "train")
    named = values.pop("model", "2d-tan")
    name = model or named
    require(name != "span", "span takes its candidates from a store. Choose --model 2d-tan or role.")
    candidates = models.get(name)(resolve(name, chosen, values | {"hidden": 1})[0], 1, 1).candidates
    output.emit(scoring.score_baselines(chosen, annotations, split, iou, candidates), as_json, output.scores)


@click.command()
@click.argument("first", type=PATH)
@click.argument("second", type=PATH)
@options.store
@options.split
@options.iou
@options.hardware
@options.as_json
def compare(
    first: Path,
    second: Path,
    store: Path | None,
    split: str | None,
    iou: tuple[float, ...],
    device: str,
    precision: str,
    as_json: bool,
) -> None:
    """Test whether two runs differ, query by query."""
    from momentloc.evaluation import scoring
    from momentloc.evaluation.examples import Examples, default_split
    from momentloc.hardware import Hardware
    from momentloc.training.run import Run

    options.tune_process()
    runs = [Run.load(first), Run.load(second)]
    stores = [run.open_store(store) for run in runs]
    examples = [Examples.of_split(s, split or default_split(s.manifest.annotated)) for s in stores]
    asked = [[(query.qid, query.video, query.sentence) for query in each.queries] for each in examples]
    require(
        asked[0] == asked[1],
        f"{stores[0].path} and {stores[1].path} cover different queries. Extract the same videos.",
    )
    convention, hardware = scoring.convention_of(stores[0].dataset, iou), Hardware.choose(device, precision)
    answers = [
        run.answerer(hardware).answer_examples(each, convention.depth) for run, each in zip(runs, examples, strict=True)
    ]
    output.emit(scoring.compare(examples[0].queries, convention, *answers), as_json, output.comparison)


COMMANDS = (evaluate, baselines, compare)
