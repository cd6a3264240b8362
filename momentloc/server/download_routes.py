"""Routes that download clips, transcripts, labels and the collection."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, HTTPException, Response

import momentloc
from momentloc import Library, Moment
from momentloc.errors import require
from momentloc.labels.ledger import HitFacts
from momentloc.media import clip_names
from momentloc.server.requests import Seconds, VideoId
from momentloc.server.responses import SENDS_FILE, download
from momentloc.server.session import CurrentSession, CuttingStatus, Session

routes = APIRouter()

CollectionFormat = Literal["clips", "csv", "json", "srt", "edl", "xml", "fcpxml", "otio"]


@routes.get("/clips", tags=["clips"], **SENDS_FILE)
def download_clip(
    video: VideoId, start: Seconds, end: Seconds, session: CurrentSession, sentence: str = ""
) -> Response:
    """Cut one moment out of its video, and send it as an MP4 file. The `sentence` goes into the file's name."""
    moment = _moment_with_path(session.library, video, start, end)
    return download(lambda folder: momentloc.cut([moment], folder, sentence=sentence))


@routes.get("/transcripts/export", tags=["transcripts"], **SENDS_FILE)
def download_transcript(video: VideoId, session: CurrentSession) -> Response:
    """Send what is said in a video, as SRT subtitles."""
    lines = session.library.transcript(video)
    return download(lambda folder: momentloc.export(lines, folder / "transcript.srt"))


@routes.get("/labels/export", tags=["labels"], **SENDS_FILE)
def download_labels(session: CurrentSession) -> Response:
    """Send the accepted labels as CSV."""

    def write(folder: Path) -> list[Path]:
        path = folder / "annotations.csv"
        session.library.labels.export_file(path)
        return [path]

    return download(write)


@routes.get("/collection/export", tags=["collection"], **SENDS_FILE)
def download_collection(format: CollectionFormat, session: CurrentSession) -> Response:
    """Send the collected moments as clips, or as one file. Several files come as a ZIP archive."""
    moments, sentences = _collection(session.library)
    if format == "clips":
        return download(lambda folder: momentloc.cut(moments, folder, sentence=sentences))
    return download(lambda folder: momentloc.export(moments, folder / f"collection.{format}", sentence=sentences))


@routes.get("/collection/clips", tags=["collection"], **SENDS_FILE)
def download_numbered_clips(session: CurrentSession) -> Response:
    """Send the collected moments as clips whose names begin with their place. Only one such request runs at a time."""
    moments, sentences = _collection(session.library)
    if not session.cutting_lock.acquire(blocking=False):
        message = "The collection's clips are already being cut, perhaps for another tab. Wait for that to end."
        raise HTTPException(409, message)
    try:
        return download(lambda folder: _cut_numbered(session, moments, sentences, folder))
    finally:
        session.cutting = CuttingStatus()
        session.cutting_lock.release()


@routes.get("/collection/progress", tags=["collection"])
def describe_cutting(session: CurrentSession) -> CuttingStatus:
    """Say how far `/collection/clips` has got."""
    return session.cutting


def _collection(library: Library) -> tuple[list[Moment], list[str]]:
    """Return the collected moments in their order, and the sentence of each."""
    collected = library.labels.ledger.listed(["collected"])
    require(collected, "Collect some moments first.")
    moments = []
    for label in collected:
        moment = _moment_with_path(library, label.video, *label.moments[0])
        moment = replace(moment, **asdict(label.hit or HitFacts()))
        if moment.line and moment.track != "text":  # it may have been trimmed since it was found
            moment = replace(moment, line=_said_during(library, moment) or moment.line)
        moments.append(moment)
    return moments, [label.sentence for label in collected]


def _said_during(library: Library, moment: Moment) -> str:
    """Return the lines of the transcript that the moment holds most of."""
    said = []
    for line in library.transcript(moment.video):
        shared_seconds = min(line.end, moment.end) - max(line.start, moment.start)
        if line.line and shared_seconds > (line.end - line.start) / 2:
            said.append(line.line)
    return " ".join(said)


def _cut_numbered(session: Session, moments: Sequence[Moment], sentences: Sequence[str], folder: Path) -> list[Path]:
    # A missing video is refused before any clip is cut.
    for video in {moment.video for moment in moments}:
        session.library.media(video)
    clips = []
    for number, (moment, sentence) in enumerate(zip(moments, sentences, strict=True), 1):
        session.cutting = CuttingStatus(number, len(moments))
        [clip] = momentloc.cut([moment], folder, sentence=sentence)
        clips.append(clip.rename(clip.with_stem(clip_names.numbered(clip.stem, number, len(moments)))))
    return clips


def _moment_with_path(library: Library, video: str, start: float, end: float) -> Moment:
    return Moment(video, start, end, score=0, path=library.path_of(video), kind=library.kind_of(video))
