"""Options that several commands share."""

import resource
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)

run = click.option("--run", type=PATH, metavar="RUN", help="Default: the latest under ./work.")
store = click.option("--store", type=PATH, metavar="STORE", help="Default: the run's own, or the latest under ./work.")
split = click.option("--split", metavar="NAME", help="Default: test, where the dataset has one.")
annotations = click.option("--annotations", type=PATH, help="A folder of the dataset's files, or one file.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
top = click.option("--top", type=click.IntRange(1, 1000), default=5, show_default=True, help="How many moments.")
iou = click.option("--iou", type=float, multiple=True, help="An IoU threshold instead of the dataset's. Repeatable.")


def dataset(required: bool = True) -> Callable[[Any], Any]:
    names = "charades, charades-cd, activitynet, tacos, didemo, qvhighlights or custom."
    return click.option("--dataset", required=required, metavar="NAME", help=names)


def hardware(command: Any) -> Any:
    precisions = click.Choice(["auto", "fp32", "bf16", "fp16"])
    command = click.option("--precision", type=precisions, default="auto", help="auto: the fastest here.")(command)
    return click.option("--device", default="auto", help="auto, cpu, cuda, cuda:1, ...")(command)


def settings(command: Any) -> Any:
    command = click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Repeatable.")(command)
    return click.option("--config", type=PATH, metavar="FILE.toml", help="Settings; --set overrides them.")(command)


def tune_process() -> None:
    """Process-wide changes that the library itself must not make."""
    import torch

    from momentloc.hardware import reuse_freed_memory

    reuse_freed_memory()
    torch.set_flush_denormal(True)  # vanishing gradients otherwise slow a CPU several times over
    with suppress(ValueError, OSError):  # more open files let every shard stay open
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000) if most > 0 else 10_000, most))
