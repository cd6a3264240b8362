"""Routes that download labels, clips, the collection and transcripts."""

import re
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from flask import Blueprint, Response, abort, request, send_file

import momentloc
from momentloc import Moment
from momentloc.labels.ledger import HitFacts
from momentloc.media import clip_names
from momentloc.server.parameters import as_seconds, required
from momentloc.server.session import CuttingStatus, current_session

routes = Blueprint("downloads", __name__)

EXPORT_FORMATS = ("csv", "json", "srt", "edl", "xml", "fcpxml", "otio")
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


@routes.get("/download/labels")
def download_labels() -> Response:
    """Send the labels as CSV."""

    def write(folder: Path) -> list[Path]:
        path = folder / "annotations.csv"
        current_session().library.labels.export_file(path)
        return [path]

    return _download(write)


@routes.get("/download/clip")
def download_clip() -> Response:
    """Cut one moment out of its video, and send the clip."""
    video = required("video", str)
    start = required("start", as_seconds)
    end = required("end", as_seconds)
    sentence = request.args.get("sentence", "")
    moment = _moment_with_path(video, start, end)
    return _download(lambda folder: momentloc.cut([moment], folder, sentence=sentence))


@routes.get("/download/collection")
def download_collection() -> Response:
    """Send the collected moments as clips, or as a file in one of `EXPORT_FORMATS`."""
    file_format = required("format", str)
    if file_format not in ("clips", *EXPORT_FORMATS):
        abort(400, f"Choose clips or one of {', '.join(EXPORT_FORMATS)}.")
    moments, sentences = _collection()
    if file_format == "clips":
        return _download(lambda folder: momentloc.cut(moments, folder, sentence=sentences))
    file_name = f"collection.{file_format}"
    return _download(lambda folder: momentloc.export(moments, folder / file_name, sentence=sentences))


@routes.get("/download/numbered-clips")
def download_numbered_clips() -> Response:
    """Send the collected moments as clips whose names begin with their place. Only one such request runs at a time."""
    session = current_session()
    moments, sentences = _collection()
    if not session.cutting_lock.acquire(blocking=False):
        abort(409, "The collection's clips are already being cut, perhaps for another tab. Wait for that to end.")
    try:
        return _download(lambda folder: _cut_numbered(moments, sentences, folder))
    finally:
        session.cutting = CuttingStatus()
        session.cutting_lock.release()


@routes.get("/api/collection/progress")
def describe_cutting() -> dict[str, int]:
    """Say how far `/download/numbered-clips` has got."""
    return asdict(current_session().cutting)


@routes.get("/download/transcript")
def download_transcript() -> Response:
    """Send what is said in a video as subtitles."""
    video = required("video", str)
    lines = current_session().library.transcript(video)
    return _download(lambda folder: momentloc.export(lines, folder / "transcript.srt"))


def _collection() -> tuple[list[Moment], list[str]]:
    """Return the collected moments in their order, and the sentence of each."""
    collected = current_session().library.labels.ledger.listed(["collected"])
    if not collected:
        abort(400, "Collect some moments first.")
    moments = []
    for label in collected:
        moment = _moment_with_path(label.video, *label.moments[0])
        moment = replace(moment, **asdict(label.hit or HitFacts()))
        if moment.line and moment.track != "text":  # it may have been trimmed since it was found
            moment = replace(moment, line=_said_during(moment) or moment.line)
        moments.append(moment)
    return moments, [label.sentence for label in collected]


def _said_during(moment: Moment) -> str:
    """Return the lines of the transcript that the moment holds most of."""
    said = []
    for line in current_session().library.transcript(moment.video):
        shared_seconds = min(line.end, moment.end) - max(line.start, moment.start)
        if line.line and shared_seconds > (line.end - line.start) / 2:
            said.append(line.line)
    return " ".join(said)


def _cut_numbered(moments: Sequence[Moment], sentences: Sequence[str], folder: Path) -> list[Path]:
    # A missing video is refused before any clip is cut.
    for video in {moment.video for moment in moments}:
        current_session().library.media(video)
    clips = []
    for number, (moment, sentence) in enumerate(zip(moments, sentences, strict=True), 1):
        current_session().cutting = CuttingStatus(number, len(moments))
        [clip] = momentloc.cut([moment], folder, sentence=sentence)
        clips.append(clip.rename(clip.with_stem(clip_names.numbered(clip.stem, number, len(moments)))))
    return clips


def _moment_with_path(video: str, start: float, end: float) -> Moment:
    library = current_session().library
    return Moment(video, start, end, score=0, path=library.path_of(video), kind=library.kind_of(video))


def _download(write: Callable[[Path], Sequence[Path]]) -> Response:
    """Call `write` with a temporary folder, and send the file that it returns. Several files go as one archive."""
    with tempfile.TemporaryDirectory() as scratch:
        written = write(Path(scratch))
        if len(written) > 1:
            path = Path(scratch, "collection.zip")
            with zipfile.ZipFile(path, "w") as archive:
                for file in written:
                    archive.write(file, file.name)
        else:
            path = written[0]
        download_name = CONTROL_CHARACTER.sub(" ", path.name)
        # The folder is deleted before the response is sent, but a file that is already open can still be read.
        return send_file(path.open("rb"), as_attachment=True, download_name=download_name)
