"""Commands that put sentences to a trained run."""

import logging
from dataclasses import asdict
from pathlib import Path

import click

import momentloc
from momentloc.cli import options, output
from momentloc.cli.options import PATH

log = logging.getLogger(__name__)


@click.command()
@click.argument("video", type=PATH)
@click.argument("sentence")
@options.run
@options.top
@click.option("--cut", type=PATH, metavar="DIR", help="Save each moment as an MP4 file here.")
@options.hardware
@options.as_json
def locate(
    video: Path, sentence: str, run: Path | None, top: int, cut: Path | None, device: str, precision: str, as_json: bool
) -> None:
    """Find the moments of a video file that a sentence describes."""
    options.tune_process()
    locator = momentloc.load_run(run, device=device, precision=precision)
    moments = locator.locate(video, sentence, top)
    found = [asdict(moment) for moment in moments]
    if cut:
        encoded = locator.encode(video)
        for moment, record in zip(moments, found, strict=True):
            record["clip"] = str(cut / f"{video.stem}_{moment.start:.2f}-{moment.end:.2f}.mp4")
            encoded.cut(moment, record["clip"])
    output.emit({"moments": found}, as_json, output.moments)


@click.command()
@click.argument("sentence")
@options.run
@options.store
@options.top
@options.hardware
@options.as_json
def search(
    sentence: str, run: Path | None, store: Path | None, top: int, device: str, precision: str, as_json: bool
) -> None:
    """Find the moments of a whole store that a sentence describes."""
    options.tune_process()
    locator = momentloc.load_run(run, device=device, precision=precision)
    library = locator.open_store(store)
    if not locator.scores_compare_across_videos:
        log.warning("%s scores do not compare across videos, so this order is rough. Train --model span", locator.model)
    output.emit({"moments": [asdict(moment) for moment in library.search(sentence, top)]}, as_json, output.moments)


@click.command()
@options.run
@options.store
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 for any free one.")
@options.hardware
def serve(run: Path | None, store: Path | None, port: int, device: str, precision: str) -> None:
    """Search and watch a store's videos in the browser."""
    from momentloc import viewer

    options.tune_process()
    locator = momentloc.load_run(run, device=device, precision=precision)
    server = viewer.listen(viewer.create_app(locator, locator.open_store(store)), port)
    output.say(f"Open http://{server.host}:{server.port}/ (Ctrl-C stops it)")
    server.serve_forever()


COMMANDS = (locate, search, serve)
