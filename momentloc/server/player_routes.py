"""Routes that give the player a video's description, its frames' times, its file, converted pieces of it, and stills.

A video's id is only ever looked up in the store. It never becomes part of a path.
"""

from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, send_file

from momentloc import MomentlocError
from momentloc.kinds import PHOTO
from momentloc.server.parameters import as_count, as_seconds, required
from momentloc.server.session import current_session

routes = Blueprint("player", __name__)


@routes.get("/api/video")
def describe_video() -> dict[str, Any]:
    """Say how to play a video, and what is said in it.

    If the video is in the store but cannot be played, `problem` says why. `piece_seconds` is null if browsers can play
    the file itself. Should one fail all the same, the page falls back on pieces of `fallback_piece_seconds`.
    """
    library = current_session().library
    video = required("id", str)
    lines = [{"start": line.start, "end": line.end, "text": line.line} for line in library.transcript(video)]
    description = {"id": video, "kind": library.kind_of(video), "duration": library.durations[video], "lines": lines}
    try:
        media = library.media(video)
        piece_seconds = None if media.kind == PHOTO or media.plays_in_browsers else media.piece_seconds
    except MomentlocError as error:
        return description | {"problem": str(error)}
    return description | {
        "fps": media.fps,
        "has_sound": media.has_sound,
        "piece_seconds": piece_seconds,
        "fallback_piece_seconds": media.piece_seconds,
    }


@routes.get("/api/frames")
def list_frame_edges() -> dict[str, list[float]]:
    """Say when the frames of one piece of a video start and end, whether or not the video is played in pieces."""
    video = required("id", str)
    media = current_session().library.media(video)
    number = required("number", as_count)
    return {"edges": [round(seconds, 6) for seconds in media.frame_edges(number)]}


@routes.get("/video")
def send_video() -> Response:
    """Send a whole video, recording or photo, in a format that browsers play."""
    video = required("id", str)
    file = current_session().library.playable_file(video)
    if not file:
        abort(404, "There is no such video file.")
    return _send(file)


@routes.get("/piece")
def send_piece() -> Response:
    """Send a few seconds of a video, converted for browsers. Pieces are numbered from 0."""
    video = required("id", str)
    media = current_session().library.media(video)
    number = required("number", as_count)
    return _send(media.piece(number))


@routes.get("/still")
def send_still() -> Response:
    """Send the frame that is on show `at` some seconds into a video."""
    video = required("id", str)
    media = current_session().library.media(video)
    seconds = round(required("at", as_seconds), 2)
    return _send(media.still(seconds))


def _send(file: Path) -> Response:
    # `conditional` answers requests for a range of bytes, which a browser needs in order to seek.
    return send_file(file, download_name=f"video{file.suffix}", conditional=True)
