"""Commands for many runs."""

import re
from pathlib import Path
from typing import Any

import click

import momentloc
from momentloc import settings
from momentloc.cli import options, output
from momentloc.cli.build import MODEL_HELP
from momentloc.cli.options import PATH
from momentloc.errors import require
from momentloc.progress import counted

splits = click.option("--split", multiple=True, metavar="NAME", help="Repeatable. Default: every test split.")


@click.command(cls=options.Command)
@options.store
@click.option("--model", multiple=True, callback=options.find_local_modules, metavar="NAME", help=MODEL_HELP)
@click.option("--seeds", default="0", show_default=True, metavar="0,1,2")
@click.option("--epochs", type=click.IntRange(0))
@click.option("--vary", multiple=True, metavar="KEY=A,B", help="A run for each value. Repeatable.")
@click.option("--set", "assignments", multiple=True, metavar="[MODEL.]KEY=VALUE", help="For the models that have it.")
@click.option("--config", type=PATH, multiple=True, metavar="FILE.toml", help="A run for each file. Repeatable.")
@click.option("--out", type=PATH, required=True, metavar="DIR")
@splits
@options.iou
@options.cluster
@options.hardware
def sweep(seeds: str, vary: tuple[str, ...], assignments: tuple[str, ...], **arguments: Any) -> None:
    """Train and score models x settings x seeds. Run it again to finish."""
    require(re.fullmatch(r" *\d+ *(, *\d+ *)*", seeds), f"--seeds takes whole numbers such as 0,1,2, not '{seeds}'.")
    varied = {key: _values(text) for key, text in settings.read(None, vary, "train").items()}
    values = settings.read(None, assignments, "train")
    numbers = [int(seed) for seed in seeds.split(",")]
    result = momentloc.sweep(**arguments, seeds=numbers, vary=varied, settings=values)
    if result["runs"]:
        output.table(momentloc.table(result["runs"]))
    require(not result["failed"], f"{counted(len(result['failed']), 'run')} failed; the warnings above say why.")


def _values(text: str) -> list[str]:
    """A list within brackets is one value."""
    return [value.strip() for value in re.findall(r"\s*\[[^\]]*\]|[^,]+", text)]


@click.command(cls=options.Command)
@click.argument("runs", type=PATH, nargs=-1, metavar="[DIR|RUN ...]")
@click.option("--zero-shot", is_flag=True, help="Add a row for the image-text model itself. It needs no run.")
@click.option("--export", type=PATH, metavar="FILE", help="A .csv, .md or .tex file.")
@click.option("--published", is_flag=True, help="Add the rows of the 2D-TAN and ROLE papers.")
@click.option("--metric", multiple=True, metavar="NAME", help="Only this column, such as R1@0.5. Repeatable.")
@options.store
@splits
@options.iou
@options.trusted
@options.hardware
@options.as_json
def table(runs: tuple[Path, ...], as_json: bool, **arguments: Any) -> None:
    """The mean and spread of runs over their seeds, beside the baselines."""
    options.tune_process()
    output.emit(momentloc.table(runs, **arguments), as_json, output.table)


COMMANDS = (sweep, table)
