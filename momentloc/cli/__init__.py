"""The command line: each command parses its options, calls one public function, and prints the result."""

import logging
import os
import sys
from typing import Any

import click

from momentloc import process
from momentloc.cli import ask, build, doctor, score, service, sweep, upkeep
from momentloc.cli.output import printable
from momentloc.errors import MomentlocError, explained


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        process.exit_quickly()
        logger = logging.getLogger("momentloc")
        level = logger.level
        handler = _ToStandardError()
        is_first_process = os.environ.get("RANK", "0") == "0"  # of those that torchrun started
        logger.setLevel(logging.INFO if is_first_process else logging.ERROR)
        logger.propagate = False
        logger.addHandler(handler)
        try:
            with explained():
                return super().invoke(ctx)
        except MomentlocError as error:
            raise click.ClickException(printable(str(error))) from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished work is kept.", err=True)
            ctx.exit(130)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)
            logger.propagate = True


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="momentloc")
def main() -> None:
    """Give it a video and a sentence, and it finds the moment."""


for group in build, score, sweep, ask, service, upkeep, doctor:
    for command in group.COMMANDS:
        main.add_command(command)
