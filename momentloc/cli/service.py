"""Commands that keep running, for people and for other programs, and the one that gives them searches to watch for."""

from pathlib import Path
from typing import Any

import click

import momentloc
from momentloc import kinds, settings
from momentloc.cli import options, output
from momentloc.cli.options import CHANCE, PLACE, TRACK
from momentloc.results import LIKELY, SavedSearches, SavedSearchSummary


@click.command(cls=options.Command)
@options.scorer
@options.store
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs MOMENTLOC_TOKEN to be set.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 for any free one.")
@click.option("--prefix", default="", metavar="/PATH", help="The path that a proxy leaves before every route.")
@options.watching
@options.cluster
@options.hardware
@options.settings
def serve(config: Path | None, assignments: tuple[str, ...], **arguments: Any) -> None:
    """Serve a store: a page for people, and an HTTP API for programs."""

    def announce(address: str) -> None:
        # A watcher's standard output holds only alerts.
        click.echo(f"Open {address} (Ctrl-C stops it)", err=arguments["watch"])

    options.tune_process()
    momentloc.serve(**arguments, settings=settings.read(config, assignments, "serve"), on_ready=announce)


@click.command(cls=options.Command)
@click.argument("name", required=False)
@click.argument("sentence", required=False)
@options.store
@click.option("--min-confidence", type=CHANCE, default=LIKELY, show_default=True, metavar="P", help="Of a match.")
@options.conditions
@click.option("--in", "track", type=TRACK, help="Look for the sentence in only this track. Default: all.")
@click.option("--folder", type=PLACE, metavar="DIR", help="Only videos in this folder.")
@click.option("--kind", type=click.Choice(kinds.KINDS), help="Only files of this kind.")
@click.option("--delete", is_flag=True, help="Delete the saved search of this NAME.")
@options.as_json
def alert(as_json: bool, **arguments: Any) -> None:
    """Save a search under a NAME, so that --watch reports its new matches. With no NAME, list those that are saved."""
    output.emit(momentloc.alert(**arguments), as_json, _print_searches)


def _print_searches(result: SavedSearches) -> None:
    if not result["searches"]:
        output.say('No search is saved. Save one as in: momentloc alert vans "a delivery van"')
    for search in result["searches"]:
        output.say(f"{search['name']}: {_as_options(search)}")


def _as_options(search: SavedSearchSummary) -> str:
    parts = [f'"{search["sentence"]}"'] if search["sentence"] else []
    for flag, phrases in ("--said", search["said"]), ("--shown", search["shown"]), ("--not", search["without"]):
        parts += [f'{flag} "{phrase}"' for phrase in phrases]
    for flag, value in ("--in", search["track"]), ("--folder", search["folder"]), ("--kind", search["kind"]):
        if value:
            parts.append(f"{flag} {value}")
    return " ".join([*parts, f"--min-confidence {search['min_confidence']:g}"])


@click.command(cls=options.Command)
@options.scorer
@options.store
@options.hardware
def mcp(**arguments: Any) -> None:
    """Offer a store to an assistant, by the Model Context Protocol on standard input and output."""
    options.tune_process()
    momentloc.mcp(**arguments)


COMMANDS = (serve, alert, mcp)
