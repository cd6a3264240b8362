"""Commands that look for moments."""

import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import momentloc
from momentloc.cli import options, output
from momentloc.cli.options import PATH
from momentloc.results import Hits

DAY = click.DateTime(["%Y-%m-%d"])
SECONDS = click.FloatRange(0)


def delivery_options(command: Callable[..., None]) -> Callable[..., None]:
    """What becomes of the moments that a command finds."""
    formats = "A .csv, .json or .srt file, or an .edl, .xml or .otio timeline."
    padding = "Added to each end of a clip."
    for option in (
        options.as_json,
        click.option("--export", type=PATH, metavar="FILE", help=formats),
        click.option("--pad", "pad_seconds", type=SECONDS, default=0, metavar="SECONDS", help=padding),
        click.option("--cut", type=PATH, metavar="DIR", help="Save each moment as an MP4 file here."),
    ):
        command = option(command)
    return command


@click.command(cls=options.Command)
@click.argument("video", type=PATH)
@click.argument("sentence")
@options.scorer
@click.option("--store", type=PATH, metavar="STORE", help="For zero-shot: use this store's model.")
@options.top
@delivery_options
@options.hardware
def locate(as_json: bool, **arguments: Any) -> None:
    """Find the moments of a video file that a sentence describes."""
    options.tune_process()
    output.emit(momentloc.locate(**arguments), as_json, _print_hits)


@click.command(cls=options.Command)
@click.argument("sentence", required=False)
@click.option("--image", type=PATH, metavar="FILE", help="Instead of a sentence: find what looks like this picture.")
@options.scorer
@options.store
@options.top
@click.option("--per-video", type=click.IntRange(1, 1000), metavar="N", help="At most this many moments of one video.")
@click.option("--folder", type=PATH, metavar="DIR", help="Only videos in this folder.")
@click.option("--since", type=DAY, metavar="YYYY-MM-DD", help="Only videos recorded on or after this day.")
@click.option("--until", type=DAY, metavar="YYYY-MM-DD", help="Only videos recorded on or before this day.")
@click.option("--min-seconds", type=SECONDS, metavar="N", help="Only videos at least this long.")
@click.option("--max-seconds", type=SECONDS, metavar="N", help="Only videos at most this long.")
@click.option("--in", "track", type=click.Choice(["pictures", "speech"]), help="Only this track. Default: both.")
@click.option("--exact", is_flag=True, help="Scan a large library whole, without its index.")
@delivery_options
@options.hardware
def search(
    folder: Path | None,
    since: datetime.datetime | None,
    until: datetime.datetime | None,
    min_seconds: float | None,
    max_seconds: float | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Find the moments of a whole store that a sentence describes."""
    if (arguments["sentence"] is None) == (arguments["image"] is None):
        raise click.UsageError("Give a SENTENCE or --image FILE.")
    options.tune_process()
    where = momentloc.Filter(folder, since, until, min_seconds, max_seconds)
    output.emit(momentloc.search(**arguments, where=where), as_json, _print_hits)


def _print_hits(result: Hits) -> None:
    clips = [Path(hit.pop("clip")) for hit in result["moments"] if "clip" in hit]
    records: list[Any] = list(result["moments"])
    output.moments([momentloc.Moment(**record) for record in records], clips, result["match"])


@click.command(cls=options.Command)
@options.scorer
@options.store
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 for any free one.")
@options.hardware
def serve(**arguments: Any) -> None:
    """Search and watch a store's videos in the browser."""
    options.tune_process()
    momentloc.serve(**arguments, on_ready=lambda address: output.say(f"Open {address} (Ctrl-C stops it)"))


@click.command(cls=options.Command)
@click.argument("video", metavar="VIDEO_ID")
@options.store
@click.option("--export", type=PATH, metavar="FILE", help="An .srt, .csv or .json file.")
def transcript(video: str, store: Path | None, export: Path | None) -> None:
    """Print or export what is said in one video of a store."""
    lines = momentloc.transcript(video, store=store, export=export)
    if not export:
        output.transcript(lines)


COMMANDS = (locate, search, serve, transcript)
