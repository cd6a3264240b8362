"""Commands that look for moments."""

import datetime
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import momentloc
from momentloc.cli import options, output
from momentloc.cli.options import PATH
from momentloc.datasets.base import without_video_suffix
from momentloc.errors import require

if TYPE_CHECKING:
    from momentloc import Library, Moment

log = logging.getLogger(__name__)
DAY = click.DateTime(["%Y-%m-%d"])
SECONDS = click.FloatRange(0)


@dataclass(frozen=True)
class Delivery:
    """What becomes of the moments that a command finds."""

    cut: Path | None
    pad: float
    export: Path | None
    as_json: bool

    def check(self) -> None:
        from momentloc.exports import moment_files

        if self.export:
            moment_files.check(self.export)

    def deliver(self, moments: Sequence["Moment"], sentence: str, model: str) -> None:
        from momentloc.scoring import confidence

        if self.export:
            momentloc.export(moments, self.export, sentence=sentence)
        clips = momentloc.cut(moments, self.cut, sentence=sentence, pad_seconds=self.pad) if self.cut else []
        match = confidence.is_match(moments)
        if self.as_json:
            records = [asdict(moment) for moment in moments]
            for record, clip in zip(records, clips, strict=False):
                record["clip"] = str(clip)
            output.as_json({"moments": records, "match": match, "model": model})
        else:
            output.moments(moments, clips, match)


def delivery_options(command: Callable[..., None]) -> Callable[..., None]:
    formats = "A .csv, .json or .srt file, or an .edl, .xml or .otio timeline."
    for option in (
        options.as_json,
        click.option("--export", type=PATH, metavar="FILE", help=formats),
        click.option("--pad", type=SECONDS, default=0, metavar="SECONDS", help="Added to each end of a clip."),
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
def locate(
    video: Path,
    sentence: str,
    run: Path | None,
    zero_shot: bool,
    store: Path | None,
    top: int,
    device: str,
    precision: str,
    **outputs: Any,
) -> None:
    """Find the moments of a video file that a sentence describes."""
    from momentloc.retrieval import default_scorer

    (delivery := Delivery(**outputs)).check()
    options.tune_process()
    run, store, zero_shot = default_scorer.meant(run, store, zero_shot)
    if not zero_shot:
        locator = momentloc.load_run(run, device=device, precision=precision)
    elif store:
        locator = momentloc.open_library(store, device=device, precision=precision).locator
    else:
        locator = momentloc.load_zero_shot(device=device, precision=precision)
    delivery.deliver(locator.locate(video, sentence, top), sentence, locator.model)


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
    sentence: str | None,
    image: Path | None,
    top: int,
    per_video: int | None,
    folder: Path | None,
    since: datetime.datetime | None,
    until: datetime.datetime | None,
    min_seconds: float | None,
    max_seconds: float | None,
    track: str | None,
    exact: bool,
    cut: Path | None,
    pad: float,
    export: Path | None,
    as_json: bool,
    **scorer: Any,
) -> None:
    """Find the moments of a whole store that a sentence describes."""
    if (sentence is None) == (image is None):
        raise click.UsageError("Give a SENTENCE or --image FILE.")
    (delivery := Delivery(cut, pad, export, as_json)).check()
    library, where = _open_library(**scorer), momentloc.Filter(folder, since, until, min_seconds, max_seconds)
    model = library.locator.model
    if not library.locator.scores_compare_across_videos:
        log.warning("%s scores do not compare across videos, so this order is rough. Train --model span", model)
    if image:
        delivery.deliver(
            library.search_image(image, top, per_video=per_video, where=where), f"like {image.name}", model
        )
    else:
        found = library.search(str(sentence), top, per_video=per_video, where=where, track=track, exact=exact)
        delivery.deliver(found, str(sentence), model)


@click.command(cls=options.Command)
@options.scorer
@options.store
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 for any free one.")
@options.hardware
def serve(port: int, **scorer: Any) -> None:
    """Search and watch a store's videos in the browser."""
    from momentloc import server as viewer

    library = _open_library(**scorer)
    app = viewer.create_app(library.locator, library, device=scorer["device"], precision=scorer["precision"])
    server = viewer.listen(app, port)
    output.say(f"Open http://{server.host}:{server.port}/ (Ctrl-C stops it)")
    server.serve_forever()


@click.command(cls=options.Command)
@click.argument("video", metavar="VIDEO_ID")
@options.store
@click.option("--export", type=PATH, metavar="FILE", help="An .srt, .csv or .json file.")
def transcript(video: str, store: Path | None, export: Path | None) -> None:
    """Print or export what is said in one video of a store."""
    library = momentloc.open_library(store)
    lines = library.transcript(video if video in library.durations else without_video_suffix(video))
    require(lines, f"The store has no speech for {video}. Run `index --speech`, if you have not.")
    if export:
        momentloc.export(lines, export)
    else:
        output.transcript(lines)


def _open_library(run: Path | None, zero_shot: bool, store: Path | None, device: str, precision: str) -> "Library":
    from momentloc.retrieval import default_scorer

    run, store, zero_shot = default_scorer.meant(run, store, zero_shot)
    options.tune_process(for_torch=not (zero_shot or (run and momentloc.inspect_run(run)["verdict"])))
    if zero_shot:
        return momentloc.open_library(store, device=device, precision=precision)
    return momentloc.load_run(run, device=device, precision=precision).open_store(store)


COMMANDS = (locate, search, serve, transcript)
