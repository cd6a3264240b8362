"""Commands that make and describe stores and runs."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

import momentloc
from momentloc import models, settings
from momentloc.cli import options, output
from momentloc.cli.options import PATH, PLACE
from momentloc.errors import require
from momentloc.progress import counted

MODEL_HELP = f"{', '.join(models.MODELS)}, a plug-in or MODULE:CLASS. Default: {models.DEFAULT}."


@click.command(cls=options.Command)
@click.option("--out", type=PATH, default="work/demo", show_default=True, metavar="DIR")
@options.hardware
def demo(out: Path, device: str, precision: str) -> None:
    """Render synthetic videos, then extract, train and evaluate on them."""
    options.tune_process()
    output.say("The demo's data is synthetic: rendered shapes. Its scores say nothing about real footage.")
    result = momentloc.demo(out=out, device=device, precision=precision)
    for run, scores in result["scores"].items():
        output.say(f"\n{run}")
        output.scorer_scores(scores)
    # The environment need not be activated, so name the program as it was started.
    program = [sys.executable, sys.argv[0]] if sys.argv[0].endswith(".py") else sys.argv[:1]
    output.say("\nTry it on a video that no model was trained on:")
    output.say("  " + shlex.join([*program, "locate", result["video"], result["sentence"], "--run", run]))
    output.say("  " + shlex.join([*program, "serve", "--run", run]))


@click.command(cls=options.Command)
@options.dataset()
@click.option("--videos", type=PLACE, metavar="DIR|s3://...", help="Raw videos, in any subfolders.")
@click.option(
    "--features",
    type=PATH,
    multiple=True,
    help="Instead: an HDF5 file, or a folder of .npz or .npy files. Several are joined.",
)
@click.option("--annotations", type=PLACE, help="A folder of the dataset's files, or one file.")
@click.option("--out", type=PATH, metavar="STORE", help="Default: under ./work/stores.")
@click.option("--backbone", help="vgg16, c3d, timm:NAME, hf:NAME, i3d, slowfast or x3d. Default: the dataset's.")
@click.option("--weights", metavar="FILE|random", help="Default: the published weights, downloaded once.")
@click.option("--words", metavar="glove|FILE|DIR|hf:NAME", help="Default: glove (6B, 300-d), downloaded once.")
@click.option("--decoder", type=click.Choice(["pyav", "decord"]), help="Default: pyav.")
@click.option("--like", type=PATH, metavar="RUN", help="Use this run's backbone, clips and words.")
@click.option("--rate", type=float, help="Rows a second of --features. Default: from annotated durations.")
@click.option("--text-model", metavar="hf:NAME", help="The image-text model whose picture embeddings --features are.")
@options.keep_labels
@options.cluster
@options.strict
@options.hardware
@options.settings
def extract(strict: bool, config: Path | None, assignments: tuple[str, ...], **arguments: Any) -> None:
    """Turn videos and annotations into a store. Run it again to finish or update one."""
    values = settings.read(config, assignments, "extract")
    if arguments["features"]:  # a config file's clip settings describe how such features were made
        values = settings.read(None, assignments, "extract")
    else:
        backbone_in_config = values.pop("backbone", None)
        arguments["backbone"] = arguments["backbone"] or backbone_in_config
    _summarise(momentloc.extract(**arguments, settings=values), strict)


@click.command(cls=options.Command)
@click.argument("folder", type=PLACE, required=False, metavar="FOLDER|s3://...")
@click.option("--out", type=PATH, metavar="STORE", help="Default: under ./work/stores. One may hold several folders.")
@click.option("--backbone", metavar="hf:NAME", help="A SigLIP or CLIP model. Default: SigLIP 2 base, or the store's.")
@click.option("--like", type=PATH, metavar="STORE", help="Make --out from this library, with another --backbone.")
@click.option("--annotations", type=PLACE, metavar="FILE", help="Labels. Default: the folder's annotations.csv.")
@click.option("--speech", is_flag=True, help="Also index what is said, and recordings: by subtitles, else by Whisper.")
@click.option("--no-speech", is_flag=True, help="Stop indexing what is said. The lines so far stay.")
@click.option("--text", is_flag=True, help="Also index the text on screen: slides, captions and signs.")
@click.option("--no-text", is_flag=True, help="Stop indexing the text on screen. The text so far stays.")
@click.option("--photos", is_flag=True, help="Also index photos: JPEG, PNG, WebP and HEIC.")
@click.option("--no-photos", is_flag=True, help="Stop indexing photos. Those so far stay.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out these files or folders, from now on.")
@click.option("--clear-excludes", is_flag=True, help="Forget the patterns of earlier commands.")
@options.watching
@options.keep_labels
@options.cluster
@options.strict
@options.hardware
@options.settings
def index(strict: bool, config: Path | None, assignments: tuple[str, ...], **arguments: Any) -> None:
    """Make a folder of videos searchable. Run it again when the folder has changed, or give --watch."""
    if arguments["folder"] is None and not arguments["like"]:
        raise click.UsageError("Give the FOLDER to index, or --like STORE.")
    require(not (strict and arguments["watch"]), "--strict is for one run. Leave it out, or --watch.")
    store = momentloc.index(**arguments, settings=settings.read(config, assignments, "index"))
    if not arguments["watch"]:  # A watcher's standard output holds only alerts.
        _summarise(store, strict)


def _summarise(store: Path, strict: bool) -> None:
    result = momentloc.inspect_store(store)
    output.store(result, detail=False)
    missing = len(result["missing"])
    failed = len(result["failed"])
    require(
        not (strict and (missing or failed)),
        f"--strict: {counted(missing, 'video')} missing and {failed:,} failed.",
    )


@click.command(cls=options.Command)
@options.store
@click.option("--model", callback=options.find_local_modules, metavar="NAME", help=MODEL_HELP)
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

    options.tune_process()
    path = momentloc.train(**arguments, settings=values)
    if distributed.is_available() and distributed.is_initialized():
        rank = distributed.get_rank()
        distributed.destroy_process_group()
        if rank:
            return
    run = momentloc.inspect_run(path)
    output.say(f"Run {path}: {counted(len(run['history']), 'epoch')}; validation chose epoch {run['best_epoch']}")


@click.command(cls=options.Command)
@options.store
@click.option("--annotations", type=PATH, metavar="FILE", help="Learn from these, and not from the store's labels.")
@click.option("--out", type=PATH, metavar="RUN", help="Default: inside the store.")
@click.option("--undo", is_flag=True, help="Go back to zero-shot.")
@options.as_json
def adapt(store: Path | None, annotations: Path | None, out: Path | None, undo: bool, as_json: bool) -> None:
    """Improve a library's search from a few labels, if that clearly helps."""
    if undo:
        require(not (annotations or out or as_json), "--undo takes only --store.")
        momentloc.unadapt(store)
        output.say("The store is searched zero-shot.")
        return
    result = momentloc.adapt(store, annotations=annotations, out=out)
    output.emit(result, as_json, lambda found: output.say(found["summary"]))


@click.command(cls=options.Command)
@click.argument("path", type=PATH, metavar="STORE|RUN|DIR")
@click.option("--verify", is_flag=True, help="Checksum every file of a store; exit 1 on damage.")
@options.as_json
def inspect(path: Path, verify: bool, as_json: bool) -> None:
    """Describe a store or a run, or list a folder of runs."""
    result: Any = momentloc.inspect(path, verify=verify)
    if as_json:
        output.as_json(result)
    elif "runs" in result:
        output.runs(result["runs"])
    elif "history" in result:
        output.run(result)
    else:
        output.store(result)
    damaged = result.get("damaged", {})
    require(
        not damaged, f"Missing or damaged files: {len(damaged)}. Run the command that made the store to repair them."
    )
    if verify and "damaged" in result:
        click.echo("Every file matches its checksum.", err=True)


COMMANDS = (demo, index, extract, adapt, train, inspect)
