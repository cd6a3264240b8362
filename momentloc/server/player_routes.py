"""Routes that describe one video, and send its words, its file, converted pieces of it, and stills.

A video's id is only ever looked up in the store. It never becomes part of a path.
"""

from fastapi import APIRouter, HTTPException, Request, Response

from momentloc import Library, MomentlocError
from momentloc.kinds import PHOTO
from momentloc.server.answers import FramesAnswer, LineAnswer, TranscriptAnswer, VideoAnswer
from momentloc.server.requests import Count, Seconds, VideoId
from momentloc.server.responses import SENDS_FILE, playable
from momentloc.server.session import CurrentSession

routes = APIRouter()


@routes.get("/videos/details", tags=["videos"], response_model_exclude_unset=True)
def describe_video(video: VideoId, session: CurrentSession) -> VideoAnswer:
    """Say how to play a video, and what is said in it."""
    library = session.library
    lines = _lines(library, video)
    answer = VideoAnswer(id=video, kind=library.kind_of(video), duration=library.durations.get(video, 0), lines=lines)
    try:
        media = library.media(video)
        piece_seconds = None if media.kind == PHOTO or media.plays_in_browsers else media.piece_seconds
    except MomentlocError as error:
        answer.problem = str(error)
        return answer
    answer.fps = media.fps
    answer.has_sound = media.has_sound
    answer.piece_seconds = piece_seconds
    answer.fallback_piece_seconds = media.piece_seconds
    return answer


@routes.get("/videos/frames", tags=["videos"])
def list_frame_edges(video: VideoId, number: Count, session: CurrentSession) -> FramesAnswer:
    """Say when the frames of one piece of a video start and end, whether or not the video is played in pieces."""
    edges = session.library.media(video).frame_edges(number)
    return FramesAnswer(edges=[round(seconds, 6) for seconds in edges])


@routes.get("/videos/file", tags=["videos"], **SENDS_FILE)
def send_video(video: VideoId, session: CurrentSession, request: Request) -> Response:
    """Send a whole video, recording or photo, in a format that browsers play. It takes a Range header."""
    file = session.library.playable_file(video)
    if not file:
        raise HTTPException(404, "There is no such video file.")
    return playable(file, request)


@routes.get("/videos/piece", tags=["videos"], **SENDS_FILE)
def send_piece(video: VideoId, number: Count, session: CurrentSession, request: Request) -> Response:
    """Send a few seconds of a video, as fragmented MP4. Pieces are numbered from 0."""
    return playable(session.library.media(video).piece(number), request)


@routes.get("/videos/still", tags=["videos"], **SENDS_FILE)
def send_still(video: VideoId, at: Seconds, session: CurrentSession, request: Request) -> Response:
    """Send the frame that is on show `at` some seconds into a video, as a small JPEG."""
    return playable(session.library.media(video).still(round(at, 2)), request)


@routes.get("/transcripts", tags=["transcripts"])
def read_transcript(video: VideoId, session: CurrentSession) -> TranscriptAnswer:
    """List each line that is said in a video, in order."""
    return TranscriptAnswer(video=video, lines=_lines(session.library, video))


def _lines(library: Library, video: str) -> list[LineAnswer]:
    return [LineAnswer(start=line.start, end=line.end, text=line.line or "") for line in library.transcript(video)]
