"""The routes from before `/api/v1`, which released programs use. Nearly all are another name for one of today's."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict

from momentloc.server import adapt_routes, download_routes, label_routes, player_routes, search_routes, service_routes
from momentloc.server.answers import FramesAnswer, SearchAnswer, VideoAnswer
from momentloc.server.requests import Count, SearchQuery, Seconds, VideosQuery
from momentloc.server.session import CurrentSession

routes = APIRouter()

MOMENTS_IN_VIDEO = 5  # `/api/moments` returns this many from one video.
MOMENTS_IN_STORE = 10  # `/api/moments` returns this many from the whole store.


class UnversionedSearchQuery(SearchQuery):
    model_config = ConfigDict(extra="ignore")

    sentence: str = ""
    scope: str | None = None


class UnversionedVideosQuery(VideosQuery):
    scope: str | None = None


def search(query: Annotated[UnversionedSearchQuery, Query()], session: CurrentSession) -> SearchAnswer:
    return search_routes.search(
        query.model_copy(update={"q": query.sentence or query.q, "video": query.scope}), session
    )


def list_videos(query: Annotated[UnversionedVideosQuery, Query()], session: CurrentSession) -> dict[str, Any]:
    """With a list for each field."""
    changes = {"video": query.scope, "top": query.top or VideosQuery().top}
    answer = search_routes.list_videos(query.model_copy(update=changes), session)
    return {
        "videos": [video.id for video in answer.videos],
        "seconds": [video.duration for video in answer.videos],
        "kinds": [video.kind for video in answer.videos],
        "count": answer.count,
        "scope": answer.scope,
    }


def describe_library(session: CurrentSession) -> dict[str, Any]:
    """Name the scorer and list every video."""
    library = session.library
    return {
        "model": library.locator.model,
        "comparable": library.locator.scores_compare_across_videos,
        "videos": [{"id": video, "duration": seconds} for video, seconds in library.durations.items()],
    }


def find_moments(sentence: str, session: CurrentSession, video: str | None = None) -> dict[str, Any]:
    """Search the store, or one video."""
    with session.scoring() as library:
        if not video:
            return {"moments": [asdict(hit) for hit in library.search(sentence, MOMENTS_IN_STORE)]}
        encoded = library.video(video)
        hits = encoded.locate(sentence, MOMENTS_IN_VIDEO)
        return {"moments": [asdict(hit) for hit in hits], "why": encoded.explain(sentence)}


# These five called the video `id`.


def describe_video(id: str, session: CurrentSession) -> VideoAnswer:
    return player_routes.describe_video(id, session)


def list_frame_edges(id: str, number: Count, session: CurrentSession) -> FramesAnswer:
    return player_routes.list_frame_edges(id, number, session)


def send_video(id: str, session: CurrentSession, request: Request) -> Response:
    return player_routes.send_video(id, session, request)


def send_piece(id: str, number: Count, session: CurrentSession, request: Request) -> Response:
    return player_routes.send_piece(id, number, session, request)


def send_still(id: str, at: Seconds, session: CurrentSession, request: Request) -> Response:
    return player_routes.send_still(id, at, session, request)


def list_methods(request: Request) -> Response:
    path = request.scope["path"]
    methods = ["OPTIONS"]
    if path not in POSTS or path in GETS:
        methods += ["GET", "HEAD"]
    if path in POSTS:
        methods.append("POST")
    return Response(headers={"Allow": ", ".join(methods)})


GETS: dict[str, Any] = {
    "/api/state": service_routes.describe_state,
    "/api/search": search,
    "/api/moments": find_moments,
    "/api/library": describe_library,
    "/api/videos": list_videos,
    "/api/video": describe_video,
    "/api/frames": list_frame_edges,
    "/api/why": search_routes.explain,
    "/api/results": search_routes.list_results,
    "/api/suggestions": adapt_routes.suggest_labels,
    "/api/labels": label_routes.list_labels,
    "/api/collection/progress": download_routes.describe_cutting,
    "/picture": search_routes.show_picture,
    "/video": send_video,
    "/piece": send_piece,
    "/still": send_still,
    "/download/clip": download_routes.download_clip,
    "/download/transcript": download_routes.download_transcript,
    "/download/labels": download_routes.download_labels,
    "/download/collection": download_routes.download_collection,
    "/download/numbered-clips": download_routes.download_numbered_clips,
}
POSTS: dict[str, Any] = {
    "/api/pictures": search_routes.upload_picture,
    "/api/labels": label_routes.add_label,
    "/api/labels/change": label_routes.change_labels,
    "/api/labels/import": label_routes.import_labels,
    "/api/collection/move": label_routes.move_collected,
    "/api/collection/clear": label_routes.clear_collection,
    "/api/adapt": adapt_routes.start_adapting,
    "/api/adapt/undo": adapt_routes.undo_adapting,
}

for method, endpoints in ("GET", GETS), ("POST", POSTS):
    for path, endpoint in endpoints.items():
        routes.add_api_route(path, endpoint, methods=[method], response_model_exclude_unset=True)
for path in {**GETS, **POSTS}.keys() | {"/", "/static/{file:path}"}:
    routes.add_api_route(path, list_methods, methods=["OPTIONS"])
