"""Options that several commands share."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from momentloc import addresses, models, process
from momentloc.errors import MomentlocError

log = logging.getLogger(__name__)


class _PlaceType(click.Path):
    """A path, read from the text as it was typed, since pathlib would spoil an address."""

    def __init__(self, read: Callable[[str | Path], Path]) -> None:
        super().__init__()
        self._read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value if isinstance(value, Path) else str(super().convert(value, param, ctx)))
        except MomentlocError as error:
            self.fail(str(error), param, ctx)


PATH = _PlaceType(addresses.on_disk)
PLACE = _PlaceType(addresses.parse_given)  # on disk, or at an address such as s3://bucket/videos
TRACK = click.Choice(["pictures", "speech", "text"])
CHANCE = click.FloatRange(0, 1, min_open=True)

store = click.option("--store", type=PATH, metavar="STORE", help="Default: the run's own, or the latest under ./work.")
split = click.option("--split", metavar="NAME", help="Default: test, where the dataset has one.")
annotations = click.option("--annotations", type=PATH, help="A folder of the dataset's files, or one file.")
strict = click.option("--strict", is_flag=True, help="Exit 1 if any video is missing or failed.")
keep_labels = click.option(
    "--keep-labels", multiple=True, metavar="VIDEO", help="This changed video is the same footage. Repeatable."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
device = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:1, mps, ...")
top = click.option("--top", type=click.IntRange(1, 1000), default=5, show_default=True, help="How many moments.")
iou = click.option("--iou", type=float, multiple=True, help="An IoU threshold instead of the dataset's. Repeatable.")


def dataset(required: bool = True) -> Callable[[Any], Any]:
    names = "charades, charades-cd, activitynet, tacos, didemo, qvhighlights or custom."
    return click.option("--dataset", required=required, metavar="NAME", help=names)


def hardware(command: Any) -> Any:
    precisions = click.Choice(["auto", "fp32", "bf16", "fp16", "int8"])
    command = click.option("--precision", type=precisions, default="auto", help="auto: the fastest here.")(command)
    return device(command)


def settings(command: Any) -> Any:
    command = click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Repeatable.")(command)
    return click.option("--config", type=PATH, metavar="FILE.toml", help="Settings; --set overrides them.")(command)


def find_local_modules(_: click.Context, __: click.Parameter, names: Any) -> Any:
    """So that `--model mine:Model` finds ./mine.py. An installed package of that name comes first."""
    if ":" in str(names) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return names


def _admit(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> None:
    for name in find_local_modules(context, parameter, names):
        models.admit(name)


trusted = click.option(
    "--model",
    multiple=True,
    expose_value=False,
    callback=_admit,
    metavar="MODULE:CLASS",
    help="Allow a run of your own model to import it.",
)


def scorer(command: Any) -> Any:
    command = click.option("--zero-shot", is_flag=True, help="Use no run, but the image-text model itself.")(command)
    return click.option("--run", type=PATH, metavar="RUN", help="Default: a library's adapted run, else the latest.")(
        trusted(command)
    )


def cluster(command: Any) -> Any:
    command = click.option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler.")(command)
    help_text = "Default: one for each GPU, or for every 4 cores."
    return click.option("--workers", type=click.IntRange(1), help=help_text)(command)


def conditions(command: Any) -> Any:
    for flags, metavar, help_text in (
        (("--not", "without"), "SENTENCE", "Only while this is not seen."),
        (("--shown",), "WORDS", "Only while these words are on screen."),
        (("--said",), "WORDS", "Only while these words, or this topic, are spoken."),
    ):
        command = click.option(*flags, multiple=True, metavar=metavar, help=help_text)(command)
    return command


def watching(command: Any) -> Any:
    command = click.option("--webhook", metavar="URL", help="With --watch: post each alert here.")(command)
    return click.option("--watch", is_flag=True, help="Go on taking in changes, and raising alerts.")(command)


def tune_process() -> None:
    """Make the process-wide changes that speed a command up, and that the library must not make."""
    process.reuse_freed_memory()
    process.allow_many_open_files()
    click.get_current_context().with_resource(process.flushing_denormals_in_torch())


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click keeps only the last value of a repeated option, without a word."""
        if not ctx.resilient_parsing:
            _, _, given = self.make_parser(ctx).parse_args(list(args))
            for option, times in Counter(given).items():
                takes_one_value = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
                if times > 1 and takes_one_value:
                    log.warning("%s is given %d times; only the last counts", option.opts[0], times)
        return super().parse_args(ctx, args)
