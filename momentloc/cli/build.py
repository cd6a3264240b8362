"""Commands that make and describe stores and runs."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from momentloc import settings
from momentloc.cli import options, output
from momentloc.cli.options import PATH
from momentloc.errors import require
from momentloc.progress import counted


@click.command()
@click.option("--out", type=PATH, default="work/demo", show_default=True, metavar="DIR")
@options.hardware
def demo(out: Path, device: str, precision: str) -> None:
    """Render synthetic videos, then extract, train and evaluate on them."""
    from momentloc import demo

    options.tune_process()
    output.say("The demo's data is synthetic: rendered shapes. Its scores say nothing about real footage.")
    example = demo.make_videos(out)
    for run, result in demo.train_models(out, device, precision):
        output.say(f"\n{run}")
        output.scores(result)
    output.say("\nTry it on a video that no model was trained on:")
    # The environment need not be activated, so name the program as it was started.
    start = shlex.join([sys.executable, sys.argv[0]] if sys.argv[0].endswith(".py") else sys.argv[:1])
    output.say(f"  {start} {shlex.join(['locate', str(example.video), example.sentence, '--run', str(run)])}")
    output.say(f"  {start} {shlex.join(['serve', '--run', str(run)])}")


@click.command()
@options.dataset()
@click.option("--videos", type=PATH, metavar="DIR", help="Raw videos, in any subfolders.")
@click.option("--features", type=PATH, help="Instead: an HDF5 file, or a folder of .npz or .npy files.")
@options.annotations
@click.option("--out", type=PATH, metavar="STORE", help="Default: under ./work/stores.")
@click.option("--backbone", help="vgg16, c3d, timm:NAME, i3d, slowfast or x3d. Default: the dataset's.")
@click.option("--weights", metavar="FILE|random", help="Default: the published weights, downloaded once.")
@click.option("--words", metavar="glove|FILE|hf:NAME", help="Default: glove (6B, 300-d), downloaded once.")
@click.option("--decoder", type=click.Choice(["pyav", "decord"]), help="Default: pyav.")
@click.option("--like", type=PATH, metavar="RUN", help="Use this run's backbone, clips and words.")
@click.option("--rate", type=float, help="Rows a second of --features. Default: from annotated durations.")
@click.option("--workers", type=click.IntRange(1), help="Default: one for each GPU, or for every 4 cores.")
@click.option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler.")
@click.option("--strict", is_flag=True, help="Exit 1 if any video is missing or failed.")
@options.hardware
@options.settings
def extract(strict: bool, config: Path | None, assignments: tuple[str, ...], **arguments: Any) -> None:
    """Turn videos and annotations into a store. Run it again to finish or update one."""
    values = settings.read(config, assignments, "extract")
    from momentloc import api
    from momentloc.store.reader import Store

    if arguments["features"]:  # a config file's clip settings describe how such features were made
        values = settings.read(None, assignments, "extract")
    elif (backbone := values.pop("backbone", None)) and not arguments["backbone"]:
        arguments["backbone"] = backbone
    result = Store(api.extract(**arguments, settings=values)).describe()
    output.store(result, detail=False)
    missing, failed = len(result["missing"]), len(result["failed"])
    require(
        not (strict and (missing or failed)),
        f"--strict: {counted(missing, 'video')} missing and {failed:,} failed.",
    )


@click.command()
@options.store
@click.option("--model", metavar="2d-tan|role|span", help="Default: 2d-tan.")
@click.option("--out", type=PATH, metavar="RUN", help="Default: under ./work/runs.")
@click.option("--epochs", type=click.IntRange(0))
@click.option("--seed", type=click.IntRange(0))
@click.option("--resume", is_flag=True, help="Continue --out, or the latest run.")
@click.option("--from-authors", type=PATH, metavar="FILE", help="Start from a 2D-TAN authors' checkpoint.")
@options.hardware
@options.settings
def train(config: Path | None, assignments: tuple[str, ...], **arguments: Any) -> None:
    """Fit a model to a store."""
    values = settings.read(config, assignments, "train")
    from torch import distributed

    from momentloc import api
    from momentloc.training.run import Run

    options.tune_process()
    run = Run.load(api.train(**arguments, settings=values))
    if distributed.is_available() and distributed.is_initialized():
        rank = distributed.get_rank()
        distributed.destroy_process_group()
        if rank:
            return
    output.say(f"Run {run.path}: {counted(len(run.history), 'epoch')}; validation chose epoch {run.best_epoch}")


@click.command()
@click.argument("path", type=PATH, metavar="STORE|RUN")
@click.option("--verify", is_flag=True, help="Checksum every file of a store; exit 1 on damage.")
@options.as_json
def inspect(path: Path, verify: bool, as_json: bool) -> None:
    """Describe a store or a run."""
    from momentloc.store import writer
    from momentloc.store.reader import Store

    if (path / "run.json").exists():
        from momentloc.training.run import Run

        require(not verify, f"{path} is a run; --verify checks stores.")
        output.emit(Run.load(path).describe(), as_json, output.run)
        return
    store = Store(path)
    damaged = writer.verify(path) if verify else {}
    result = store.describe(with_queries=not any(name.startswith("text-") for name in damaged))
    output.emit(result | ({"damaged": damaged} if verify else {}), as_json, output.store)
    require(
        not damaged,
        f"Missing or damaged files: {len(damaged)}. Run the same `extract` command to repair them.",
    )
    if verify:
        click.echo("Every file matches its checksum.", err=True)


COMMANDS = (demo, extract, train, inspect)
