"""Commands that look for moments."""

import datetime
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import momentloc
from momentloc import kinds
from momentloc.cli import options, output
from momentloc.cli.options import CHANCE, PATH, PLACE, TRACK
from momentloc.errors import require
from momentloc.results import LIKELY, Hits

DAY = click.DateTime(["%Y-%m-%d"])
SECONDS = click.FloatRange(0)

moment_length = click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), metavar="N", help="How long each moment is to be."
)
strict = click.option("--strict", is_flag=True, help="Exit 1 if there is no match.")


def delivery_options(command: Callable[..., None]) -> Callable[..., None]:
    """What becomes of the moments that a command finds."""
    formats = "A .csv, .json or .srt file, or an .edl, .xml, .fcpxml or .otio timeline."
    padding = "Added to each end of a clip."
    for option in (
        options.as_json,
        click.option("--export", type=PATH, metavar="FILE", help=formats),
        click.option("--pad", "pad_seconds", type=SECONDS, default=0, metavar="SECONDS", help=padding),
        click.option("--cut", type=PATH, metavar="DIR", help="Save each moment as a file here."),
    ):
        command = option(command)
    return command


@click.command(cls=options.Command)
@click.argument("video", type=PATH)
@click.argument("sentence")
@options.scorer
@click.option("--store", type=PATH, metavar="STORE", help="For zero-shot: use this store's model.")
@options.top
@moment_length
@strict
@delivery_options
@options.hardware
def locate(strict: bool, as_json: bool, **arguments: Any) -> None:
    """Find the moments of a video file that a sentence describes."""
    options.tune_process()
    result = momentloc.locate(**arguments)
    output.emit(result, as_json, _print_hits)
    if strict:
        _require_match(result)


@click.command(cls=options.Command)
@click.argument("sentence", required=False)
@click.option("--image", type=PATH, metavar="FILE", help="Instead of a sentence: find what looks like this picture.")
@options.conditions
@options.scorer
@click.option("--store", type=PATH, multiple=True, metavar="STORE", help="Repeat it to search several at once.")
@options.top
@click.option("--all", "find_all", is_flag=True, help="Instead of the top moments: every likely one.")
@click.option("--min-confidence", type=CHANCE, metavar="P", help="As --all, from this confidence, such as 0.8.")
@moment_length
@strict
@click.option("--per-video", type=click.IntRange(1, 1000), metavar="N", help="At most this many moments of one video.")
@click.option("--folder", type=PLACE, metavar="DIR", help="Only videos in this folder.")
@click.option("--since", type=DAY, metavar="YYYY-MM-DD", help="Only videos recorded on or after this day.")
@click.option("--until", type=DAY, metavar="YYYY-MM-DD", help="Only videos recorded on or before this day.")
@click.option("--min-seconds", type=SECONDS, metavar="N", help="Only videos at least this long.")
@click.option("--max-seconds", type=SECONDS, metavar="N", help="Only videos at most this long.")
@click.option("--kind", type=click.Choice(kinds.KINDS), help="Only files of this kind.")
@click.option("--in", "track", type=TRACK, help="Look for the sentence in only this track. Default: all.")
@click.option("--exact", is_flag=True, help="Scan a large library whole, without its index.")
@delivery_options
@options.hardware
def search(
    folder: Path | None,
    since: datetime.datetime | None,
    until: datetime.datetime | None,
    min_seconds: float | None,
    max_seconds: float | None,
    kind: str | None,
    strict: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Find the moments of a whole store that a sentence describes."""
    has_words = arguments["sentence"] is not None or arguments["said"] or arguments["shown"]
    if bool(has_words) == (arguments["image"] is not None):
        raise click.UsageError("Give a SENTENCE or --image FILE. --said or --shown can stand for the sentence.")
    least = arguments["min_confidence"] or (LIKELY if arguments["find_all"] else None)
    if least and click.get_current_context().get_parameter_source("top") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--all and --min-confidence give every such moment. Leave out --top.")
    options.tune_process()
    where = momentloc.Filter(folder, since, until, min_seconds, max_seconds, kind=kind)
    result = momentloc.search(**arguments, where=where)
    output.emit(result, as_json, partial(_print_hits, min_confidence=least))
    if strict:
        _require_match(result)


def _require_match(result: Hits) -> None:
    require(result["match"] is not None, "These hits have no confidence, so --strict cannot tell whether any matches.")
    if not result["match"]:
        click.get_current_context().exit(1)


def _print_hits(result: Hits, min_confidence: float | None = None) -> None:
    if min_confidence and not result["moments"]:
        output.say(f"No match: no moment has a confidence of {100 * min_confidence:g}% or more.")
        return
    clips = [Path(hit.pop("clip")) for hit in result["moments"] if "clip" in hit]
    records: list[Any] = [{key: value for key, value in hit.items() if key != "store"} for hit in result["moments"]]
    output.moments([momentloc.Moment(**record) for record in records], clips, result["match"])


@click.command(cls=options.Command)
@click.argument("video", metavar="VIDEO_ID")
@options.store
@click.option("--export", type=PATH, metavar="FILE", help="An .srt, .csv or .json file.")
def transcript(video: str, store: Path | None, export: Path | None) -> None:
    """Print or export what is said in one video of a store."""
    lines = momentloc.transcript(video, store=store, export=export)
    if not export:
        output.transcript(lines)


COMMANDS = (locate, search, transcript)
