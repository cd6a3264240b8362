"""Routes for the player. An id is only ever a key of the store, never part of a path."""

from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, send_file

from momentloc import MomentlocError
from momentloc.server.session import count, required, seconds, session

routes = Blueprint("playing", __name__)


@routes.get("/api/video")
def describe() -> dict[str, Any]:
    """With `problem`, the video is in the store and cannot be played."""
    library, video = session().library, required("id", str)
    lines = [{"start": line.start, "end": line.end, "text": line.line} for line in library.transcript(video)]
    facts = {"id": video, "duration": library.durations[video], "lines": lines}
    try:
        media = library.media(video)
        piece_seconds = None if media.plays_in_browsers else media.piece_seconds
    except MomentlocError as error:
        return facts | {"problem": str(error)}
    return facts | {
        "fps": media.fps,
        "has_sound": media.has_sound,
        "piece_seconds": piece_seconds,
        "fallback_piece_seconds": media.piece_seconds,
    }


@routes.get("/video")
def whole() -> Response:
    file = session().library.playable_file(required("id", str))
    return _send(file) if file else abort(404, "There is no such video file.")


@routes.get("/piece")
def piece() -> Response:
    return _send(session().library.media(required("id", str)).piece(required("number", count)))


@routes.get("/still")
def still() -> Response:
    return _send(session().library.media(required("id", str)).still(round(required("at", seconds), 2)))


def _send(file: Path) -> Response:
    return send_file(file, download_name=f"video{file.suffix}", conditional=True)
