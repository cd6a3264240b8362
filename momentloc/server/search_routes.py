"""Routes that describe the library, search it, explain a hit, and score the labels."""

import datetime
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request

from momentloc import Filter, Library, Moment
from momentloc.results import LIKELY
from momentloc.retrieval.search import MAX_TOP
from momentloc.scoring import confidence
from momentloc.server import query_pictures, result_rows, typed_names
from momentloc.server.parameters import as_count, as_seconds, as_switch, optional, required
from momentloc.server.session import current_session

routes = Blueprint("search", __name__)

DEFAULT_HIT_COUNT = 12  # `/api/search` returns this many hits, unless the request gives `top` or asks for all.
MAX_LISTED_VIDEOS = 30  # `/api/videos` returns at most this many ids, unless the request gives `top`.
MOMENTS_IN_VIDEO = 5  # `/api/moments` returns this many from one video.
MOMENTS_IN_STORE = 10  # `/api/moments` returns this many from the whole store.


@routes.get("/api/state")
def describe_state() -> dict[str, Any]:
    """Summarise the library. The page asks every few seconds, and reloads what it shows when `version` changes."""
    session = current_session()
    library = session.library
    locator = library.locator
    return {
        "version": library.version,
        "model": locator.model,
        "run": locator.run.resolve().name if locator.run else None,
        "videos": len(library.durations),
        "kinds": session.count_kinds(),
        "tracks": library.tracks,
        "comparable": locator.scores_compare_across_videos,
        "has_confidence": locator.has_confidence,
        "can_adapt": library.can_adapt,
        "adapting": asdict(session.adapting),
    }


@routes.get("/api/videos")
def list_videos() -> dict[str, Any]:
    """List the first ids that pass a search's filters and contain every word of `match`, ignoring case.

    Here a `scope` may also be a part of several videos' names. The answer's `scope` is the video, if it names just one.
    """
    library = current_session().library
    words = request.args.get("match", "").casefold().split()
    top = optional("top", as_count) or MAX_LISTED_VIDEOS
    durations = library.durations

    name = optional("scope", str)
    called = typed_names.videos_called(name, durations) if name else []
    scope = called[0] if len(called) == 1 else None
    if name and not scope:
        words += name.casefold().split()

    def has_every_word(video: str) -> bool:
        return all(word in video.casefold() for word in words)

    matching = list(filter(has_every_word, library.videos(_requested_filter(library, scope))))
    shown = matching[:top]
    return {
        "videos": shown,
        "seconds": [durations.get(video) for video in shown],
        "kinds": [library.kind_of(video) for video in shown],
        "count": len(matching),
        "scope": scope,
    }


@routes.get("/api/search")
def search() -> dict[str, Any]:
    """Search by a sentence, or by an example: a moment (`like`) or an uploaded picture (`image`).

    `all` or `min_confidence` asks for every match. `top` then limits those that are returned, but not their `count`.
    """
    session = current_session()
    library = session.library
    sentence = request.args.get("sentence", "")
    min_confidence = _requested_confidence()
    asked_top = optional("top", as_count) or None
    top = asked_top or DEFAULT_HIT_COUNT
    seconds = optional("seconds", as_seconds)
    per_video = _requested_per_video()
    name = optional("scope", str)
    scope = typed_names.one_video(name, library.durations) if name else None
    where = _requested_filter(library, scope)
    track = optional("track", str)
    conditions = _requested_conditions()
    options: dict[str, Any] = {"per_video": per_video, "where": where, "seconds": seconds}

    with session.scorer_lock:
        example = _requested_example()
        if example and min_confidence is not None:
            abort(400, "Hits for a picture have no confidence. Ask for the top ones.")
        if example and conditions:
            abort(400, "A picture cannot be combined with what is said, shown or not seen. Clear those, or it.")
        if example:
            hits = library.search_image(example, top, **options)
        elif min_confidence is None:
            hits = library.search(sentence, top, track=track, **options, **conditions)
        else:
            hits = library.find_all(sentence, min_confidence, track=track, **options, **conditions)

        # If the sentence was found in speech or text, it does not matter which words the picture model lacks.
        was_said = any(hit.line and confidence.is_match([hit]) for hit in hits)
        words_matter = sentence and not (example or track in ("speech", "text") or was_said)
        unknown_words = library.locator.unknown_words(sentence) if words_matter else []
        unread_words = library.locator.unread_words(sentence) if words_matter else []

    every_word_is_unknown = bool(unknown_words) and len(unknown_words) == len(sentence.split())
    return {
        "moments": [_hit_with_file_name(hit) for hit in hits[:asked_top]],
        "count": len(hits),
        "video_count": len({hit.video for hit in hits}),
        "match": False if every_word_is_unknown else confidence.is_match(hits, min_confidence),
        "unknown": unknown_words[: len(unknown_words) - len(unread_words)],
        "unread": unread_words,
        "scope": scope,
    }


@routes.post("/api/pictures")
def upload_picture() -> dict[str, str]:
    """Keep a picture to search by."""
    return {"image": query_pictures.keep(request.get_data())}


@routes.get("/picture")
def show_picture() -> Response:
    """Send a small copy of an uploaded picture."""
    path = query_pictures.find(required("image", bytes.fromhex))
    return Response(query_pictures.thumbnail(path.read_bytes()), mimetype="image/jpeg")


@routes.get("/api/why")
def explain() -> Any:
    """Say how the scorer read a sentence, and how it scored the moments of one video."""
    session = current_session()
    with session.scorer_lock:
        video = required("video", str)
        encoded = session.library.video(video)
        sentence = required("sentence", str)
        unread_words = session.library.locator.unread_words(sentence)
        return {**encoded.explain(sentence, zoom=True), "unread": unread_words}


@routes.get("/api/results")
def list_results() -> dict[str, Any]:
    """List the scorer's answer to each labelled sentence: all of them, or `top` of them from the index `first`."""
    session = current_session()
    first = optional("first", as_count) or 0
    top = optional("top", as_count)
    with session.scorer_lock:
        version = session.library.version
        if session.results_version != version:
            session.results = result_rows.score(session.library)
            session.results_version = version

    results = session.results
    stop = first + top if top else None
    return {
        "results": result_rows.described(results[first:stop], session.library),
        "count": len(results),
        "splits": sorted({result["split"] for result in results}),
        "seen_in_training": sum(bool(result["seen_in_training"]) for result in results),
    }


@routes.get("/api/library")
def describe_library() -> dict[str, Any]:
    """Name the scorer and list every video. This route is for users' scripts; the page does not call it."""
    library = current_session().library
    videos = [{"id": video, "duration": seconds} for video, seconds in library.durations.items()]
    return {
        "model": library.locator.model,
        "comparable": library.locator.scores_compare_across_videos,
        "videos": videos,
    }


@routes.get("/api/moments")
def find_moments() -> dict[str, Any]:
    """Search the store, or one `video`. This route is for users' scripts; the page does not call it."""
    session = current_session()
    library = session.library
    sentence = request.args["sentence"]
    video = request.args.get("video")
    with session.scorer_lock:
        if not video:
            hits = library.search(sentence, MOMENTS_IN_STORE)
            return {"moments": [asdict(hit) for hit in hits]}
        encoded = library.video(video)
        hits = encoded.locate(sentence, MOMENTS_IN_VIDEO)
        return {"moments": [asdict(hit) for hit in hits], "why": encoded.explain(sentence)}


def _requested_confidence() -> float | None:
    """Return the least confidence of a search for every match, or None for a search for the best ones."""
    wants_all = optional("all", as_switch)
    min_confidence = optional("min_confidence", float)
    return LIKELY if wants_all and min_confidence is None else min_confidence


def _requested_conditions() -> dict[str, Any]:
    """Return those of `said`, `shown` and `without` that are given. Each may be given several times."""
    given = {name: list(filter(None, request.args.getlist(name))) for name in ("said", "shown", "without")}
    return {name: phrases for name, phrases in given.items() if phrases}


def _requested_per_video() -> int | None:
    per_video = optional("per_video", as_count)
    if per_video is not None and not 1 <= per_video <= MAX_TOP:
        abort(400, f"Hits per video must be from 1 to {MAX_TOP:,}.")
    return per_video


def _requested_filter(library: Library, video: str | None) -> Filter:
    folder_name = optional("folder", str)
    folder = typed_names.one_folder(folder_name, library.durations) if folder_name else None
    if video and folder and not video.startswith(f"{folder}/"):
        abort(400, f"That video is not in the folder '{folder}'. Clear one of the two filters.")
    min_seconds = optional("min_seconds", as_seconds)
    max_seconds = optional("max_seconds", as_seconds)
    since = optional("since", datetime.date.fromisoformat)
    until = optional("until", datetime.date.fromisoformat)
    return Filter(folder, since, until, min_seconds, max_seconds, video=video, kind=optional("kind", str))


def _requested_example() -> Path | Moment | None:
    """Return the moment or the picture that the hits should look like, or None for a search by sentence."""
    video = optional("like", str)
    if video:
        start = required("like_start", as_seconds)
        end = required("like_end", as_seconds)
        return Moment(video, start, end, score=0)

    # Parsing the key as hexadecimal keeps any other character out of the path.
    key = optional("image", bytes.fromhex)
    return query_pictures.find(key) if key else None


def _hit_with_file_name(hit: Moment) -> dict[str, Any]:
    file_name = Path(hit.path or hit.video).name
    return asdict(hit) | {"file": file_name}
