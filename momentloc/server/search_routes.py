"""Routes that search the library, list its videos, explain a hit, and score the labels."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from momentloc import Filter, Library, Moment
from momentloc.errors import require
from momentloc.retrieval.search import MAX_TOP
from momentloc.scoring import confidence
from momentloc.server import query_pictures, result_rows, typed_names
from momentloc.server.answers import HitAnswer, ListedVideo, PictureAnswer, SearchAnswer, VideosAnswer
from momentloc.server.requests import Count, FilterQuery, PictureKey, SearchQuery, UploadedFile, VideoId, VideosQuery
from momentloc.server.responses import SENDS_FILE, TAKES_FILE
from momentloc.server.session import CurrentSession

routes = APIRouter()

DEFAULT_HIT_COUNT = 12


@routes.get("/search", tags=["search"])
def search(query: Annotated[SearchQuery, Query()], session: CurrentSession) -> SearchAnswer:
    """Find the moments that a sentence describes, or that look like a picture or another moment."""
    require(
        query.per_video is None or 1 <= query.per_video <= MAX_TOP, f"Hits per video must be from 1 to {MAX_TOP:,}."
    )
    example = _example(query)
    has_conditions = query.said or query.shown or query.without
    require(query.q or example or has_conditions, "Give q, the sentence to search for.")
    with session.scoring() as library:
        scope = typed_names.one_video(query.video, library.durations) if query.video else None
        hits = _hits(library, query, example, _filter(library, query, scope))
        # If the sentence was found in speech or text, it does not matter which words the picture model lacks.
        was_said = any(hit.line and confidence.is_match([hit]) for hit in hits)
        words_matter = query.q and not (example or query.track in ("speech", "text") or was_said)
        unknown_words = library.locator.unknown_words(query.q) if words_matter else []
        unread_words = library.locator.unread_words(query.q) if words_matter else []

    every_word_is_unknown = bool(unknown_words) and len(unknown_words) == len(query.q.split())
    return SearchAnswer(
        moments=[HitAnswer(**asdict(hit), file=Path(hit.path or hit.video).name) for hit in hits[: query.top or None]],
        count=len(hits),
        video_count=len({hit.video for hit in hits}),
        match=False if every_word_is_unknown else confidence.is_match(hits, query.least_confidence),
        unknown=unknown_words[: len(unknown_words) - len(unread_words)],
        unread=unread_words,
        scope=scope,
    )


@routes.post("/pictures", tags=["search"], **TAKES_FILE)
def upload_picture(picture: UploadedFile) -> PictureAnswer:
    """Keep a picture to search by."""
    return PictureAnswer(image=query_pictures.keep(picture))


@routes.get("/pictures", tags=["search"], **SENDS_FILE)
def show_picture(image: Annotated[PictureKey, Query()]) -> Response:
    """Send a small copy of an uploaded picture, as a JPEG."""
    path = query_pictures.find(bytes.fromhex(image))
    return Response(query_pictures.thumbnail(path.read_bytes()), media_type="image/jpeg")


@routes.get("/explanation", tags=["search"])
def explain(video: VideoId, sentence: str, session: CurrentSession) -> dict[str, Any]:
    """Say how the scorer read a sentence, and how it scored the moments of one video."""
    with session.scoring() as library:
        explanation = library.video(video).explain(sentence, zoom=True)
        return {**explanation, "unread": library.locator.unread_words(sentence)}


@routes.get("/videos", tags=["videos"])
def list_videos(query: Annotated[VideosQuery, Query()], session: CurrentSession) -> VideosAnswer:
    """List the videos, recordings and photos that pass the filters. Here `video` may be a part of several names."""
    library = session.library
    durations = library.durations
    kinds = library.kinds
    words = query.match.casefold().split()
    called = typed_names.videos_called(query.video, durations) if query.video else []
    scope = called[0] if len(called) == 1 else None
    if query.video and not scope:
        words += query.video.casefold().split()

    def is_listed(video: str) -> bool:
        """One that has arrived since the lengths were read waits for the next request."""
        return video in durations and video in kinds and all(word in video.casefold() for word in words)

    matching = list(filter(is_listed, library.videos(_filter(library, query, scope))))
    shown = matching[query.first :][: query.top]
    videos = [ListedVideo(id=video, duration=durations[video], kind=kinds[video]) for video in shown]
    return VideosAnswer(videos=videos, count=len(matching), scope=scope)


@routes.get("/results", tags=["labels"])
def list_results(session: CurrentSession, first: Count = 0, top: Count | None = None) -> dict[str, Any]:
    """List the scorer's answer to each labelled sentence, worst first."""
    with session.scoring() as library:
        version = library.version
        if session.results_version != version:
            session.results = result_rows.score(library)
            session.results_version = version
        results = session.results
    return {
        "results": result_rows.described(results[first:][: top or None], library),
        "count": len(results),
        "splits": sorted({result["split"] for result in results}),
        "seen_in_training": sum(bool(result["seen_in_training"]) for result in results),
    }


def _hits(library: Library, query: SearchQuery, example: Path | Moment | None, where: Filter) -> list[Moment]:
    top = query.top or DEFAULT_HIT_COUNT
    options: dict[str, Any] = {"per_video": query.per_video, "where": where, "seconds": query.seconds}
    conditions = {"said": query.said, "shown": query.shown, "without": query.without}
    if example:
        require(query.least_confidence is None, "Hits for a picture have no confidence. Ask for the top ones.")
        require(
            not any(conditions.values()),
            "A picture cannot be combined with what is said, shown or not seen. Clear those, or it.",
        )
        return library.search_image(example, top, **options)
    options |= {"track": query.track, **conditions}
    if query.least_confidence is None:
        return library.search(query.q, top, **options)
    return library.find_all(query.q, query.least_confidence, **options)


def _filter(library: Library, query: FilterQuery, video: str | None) -> Filter:
    folder = typed_names.one_folder(query.folder, library.durations) if query.folder else None
    is_elsewhere = video and folder and not video.startswith(f"{folder}/")
    require(not is_elsewhere, f"That video is not in the folder '{folder}'. Clear one of the two filters.")
    return Filter(folder, query.since, query.until, query.min_seconds, query.max_seconds, video, query.kind)


def _example(query: SearchQuery) -> Path | Moment | None:
    """Return the moment or the picture that the hits should look like, or None for a search by sentence."""
    if query.like:
        require(query.like_start is not None and query.like_end is not None, "Give like_start and like_end.")
        return Moment(query.like, query.like_start or 0, query.like_end or 0, score=0)
    return query_pictures.find(bytes.fromhex(query.image)) if query.image else None
