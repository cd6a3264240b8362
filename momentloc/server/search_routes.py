"""Routes that describe the library, search it, explain a hit, and score the labels."""

import datetime
import hashlib
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, request

from momentloc import Filter, Library, Moment, MomentlocError, files
from momentloc.media import playback
from momentloc.results import LIKELY, QueryResult
from momentloc.scoring import confidence
from momentloc.server.parameters import as_count, as_seconds, as_switch, optional, required
from momentloc.server.session import current_session

routes = Blueprint("search", __name__)

DEFAULT_HIT_COUNT = 12  # `/api/search` returns this many hits, unless the request gives `top` or asks for all.
MAX_LISTED_VIDEOS = 30  # `/api/videos` returns at most this many ids.
MOMENTS_IN_VIDEO = 5  # `/api/moments` returns this many from one video.
MOMENTS_IN_STORE = 10  # `/api/moments` returns this many from the whole store.
PICTURE_KEY_CHARACTERS = 32  # This much of an uploaded picture's hash, in hexadecimal, names it.
MAX_PICTURE_KEY_BYTES = 32  # A longer key in a request is cut short, so that it still makes a valid file name.
QUOTED_FOLDER_CHARACTERS = 80  # An error message repeats this much of a folder's name.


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
        "tracks": library.tracks,
        "comparable": locator.scores_compare_across_videos,
        "has_confidence": locator.has_confidence,
        "can_adapt": library.can_adapt,
        "adapting": asdict(session.adapting),
    }


@routes.get("/api/videos")
def list_videos() -> dict[str, Any]:
    """List the first ids that contain every word of `match`, ignoring case."""
    words = request.args.get("match", "").casefold().split()

    def has_every_word(video: str) -> bool:
        return all(word in video.casefold() for word in words)

    matching = filter(has_every_word, current_session().library.durations)
    return {"videos": list(islice(matching, MAX_LISTED_VIDEOS))}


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
    per_video = optional("per_video", as_count)
    where = _requested_filter(library)
    track = optional("track", str)

    with session.scorer_lock:
        example = _requested_example()
        if example and min_confidence is not None:
            abort(400, "Hits for a picture have no confidence. Ask for the top ones.")
        if example:
            hits = library.search_image(example, top, per_video=per_video, where=where, seconds=seconds)
        elif min_confidence is None:
            hits = library.search(sentence, top, track=track, per_video=per_video, where=where, seconds=seconds)
        else:
            hits = library.find_all(
                sentence, min_confidence, track=track, per_video=per_video, where=where, seconds=seconds
            )
        unknown_words = [] if example or track == "speech" else library.locator.unknown_words(sentence)

    # If the sentence was found in speech, it does not matter which words the picture model lacks.
    if any(hit.line and confidence.is_match([hit]) for hit in hits):
        unknown_words = []
    every_word_is_unknown = bool(unknown_words) and len(unknown_words) == len(sentence.split())
    return {
        "moments": [_hit_with_file_name(hit) for hit in hits[:asked_top]],
        "count": len(hits),
        "video_count": len({hit.video for hit in hits}),
        "match": False if every_word_is_unknown else confidence.is_match(hits, min_confidence),
        "unknown": unknown_words,
    }


@routes.post("/api/pictures")
def upload_picture() -> dict[str, str]:
    """Keep a picture in the cache under its hash, so that the address of a search can name it."""
    picture = request.get_data()
    key = hashlib.sha256(picture).hexdigest()[:PICTURE_KEY_CHARACTERS]
    path = _picture_path(key)
    files.write_bytes(path, picture)
    playback.make_room(path)
    return {"image": key}


@routes.get("/api/why")
def explain() -> Any:
    """Say how the scorer read a sentence, and how it scored the moments of one video."""
    session = current_session()
    with session.scorer_lock:
        video = required("video", str)
        encoded = session.library.video(video)
        sentence = required("sentence", str)
        return encoded.explain(sentence, zoom=True)


@routes.get("/api/results")
def list_results() -> dict[str, Any]:
    """List the scorer's answer to each held-out label: all of them, or `top` of them from the index `first`."""
    session = current_session()
    first = optional("first", as_count) or 0
    top = optional("top", as_count)
    with session.scorer_lock:
        version = session.library.version
        if session.results_version != version:
            session.results = _score_labels(session.library)
            session.results_version = version

    results = session.results
    durations = session.library.durations
    stop = first + top if top else None
    shown = [result | {"duration": durations.get(result["video"])} for result in results[first:stop]]
    return {"results": shown, "count": len(results)}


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


def _requested_filter(library: Library) -> Filter:
    folder = optional("folder", str)
    if folder:
        # The folder must begin some video's id, so that it cannot name a place on the server's disk.
        prefix = folder.rstrip("/") + "/"
        if not any(video.startswith(prefix) for video in library.durations):
            abort(400, f"No video is in the folder '{folder[:QUOTED_FOLDER_CHARACTERS]}'.")
    min_seconds = optional("min_seconds", as_seconds)
    max_seconds = optional("max_seconds", as_seconds)
    since = optional("since", datetime.date.fromisoformat)
    until = optional("until", datetime.date.fromisoformat)
    video = optional("scope", str)
    return Filter(folder, since, until, min_seconds=min_seconds, max_seconds=max_seconds, video=video)


def _requested_example() -> Path | Moment | None:
    """Return the moment or the picture that the hits should look like, or None for a search by sentence."""
    video = optional("like", str)
    if video:
        start = required("like_start", as_seconds)
        end = required("like_end", as_seconds)
        return Moment(video, start, end, score=0)

    # Parsing the key as hexadecimal keeps any other character out of the path.
    key_bytes = optional("image", bytes.fromhex)
    if not key_bytes:
        return None
    path = _picture_path(key_bytes[:MAX_PICTURE_KEY_BYTES].hex())
    if not path.exists():
        abort(400, "That picture is no longer in the cache. Drop it here again.")
    return path


def _picture_path(key: str) -> Path:
    return playback.cache_folder() / f"{key}.picture"


def _hit_with_file_name(hit: Moment) -> dict[str, Any]:
    file_name = Path(hit.path or hit.video).name
    return asdict(hit) | {"file": file_name}


def _score_labels(library: Library) -> list[QueryResult]:
    """Return the library's results. On the page, having no labels yet gives an empty list and not an error."""
    try:
        return library.results()
    except MomentlocError:
        if library.labels.all():
            raise
        return []
