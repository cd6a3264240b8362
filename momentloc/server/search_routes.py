"""Routes that search, explain and list."""

import datetime
import hashlib
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, request

from momentloc import Filter, Library, Moment, MomentlocError, files
from momentloc.media import playback
from momentloc.scoring import confidence
from momentloc.server.session import count, optional, required, seconds, session

routes = Blueprint("finding", __name__)

PAGE, LISTED = 12, 30
MOMENTS_IN_VIDEO, MOMENTS_IN_STORE = 5, 10


@routes.get("/api/state")
def state() -> dict[str, Any]:
    """The page asks every few seconds, and reloads what it shows when `version` differs."""
    library, locator = session().library, session().library.locator
    return {
        "version": library.version,
        "model": locator.model,
        "run": locator.run and locator.run.resolve().name,
        "videos": len(library.durations),
        "tracks": library.tracks,
        "comparable": locator.scores_compare_across_videos,
        "can_adapt": library.can_adapt,
        "adapting": asdict(session().adapting),
    }


@routes.get("/api/videos")
def videos() -> dict[str, Any]:
    words = request.args.get("match", "").casefold().split()
    matching = (video for video in session().library.durations if all(word in video.casefold() for word in words))
    return {"videos": list(islice(matching, LISTED))}


@routes.get("/api/search")
def search() -> dict[str, Any]:
    library, top, sentence = session().library, optional("top", count) or PAGE, request.args.get("sentence", "")
    options: dict[str, Any] = {"per_video": optional("per_video", count), "where": _filter(library)}
    with session().answering:
        if like := _example():
            found, unknown = library.search_image(like, top, **options), []
        else:
            found = library.search(sentence, top, track=optional("track", str), **options)
            unknown = [] if request.args.get("track") == "speech" else library.locator.unknown_words(sentence)
    is_nonsense = bool(unknown) and len(unknown) == len(sentence.split())
    said = any(hit.line and confidence.is_match([hit]) for hit in found)
    return {
        "moments": [asdict(hit) | {"file": Path(hit.path or hit.video).name} for hit in found],
        "match": False if is_nonsense and not said else confidence.is_match(found),
        "unknown": [] if said else unknown,
    }


def _filter(library: Library) -> Filter:
    folder = optional("folder", str)  # part of an id, never a place on disk
    if folder and not any(video.startswith(f"{folder.rstrip('/')}/") for video in library.durations):
        abort(400, f"No video is in the folder '{folder[:80]}'.")
    days = (optional(name, datetime.date.fromisoformat) for name in ("since", "until"))
    lengths = {name: optional(name, seconds) for name in ("min_seconds", "max_seconds")}
    return Filter(folder, next(days), next(days), **lengths, video=optional("scope", str))


def _example() -> Path | Moment | None:
    if video := optional("like", str):
        return Moment(video, required("like_start", seconds), required("like_end", seconds), 0)
    if not (key := optional("image", bytes.fromhex)):
        return None
    path = _picture_path(key[:32].hex())
    return path if path.exists() else abort(400, "That picture is no longer in the cache. Drop it here again.")


@routes.post("/api/pictures")
def take_picture() -> dict[str, str]:
    """It is kept under its hash, so that an address can name it."""
    key = hashlib.sha256(data := request.get_data()).hexdigest()[:32]
    files.write_bytes(path := _picture_path(key), data)
    playback.make_room(path)
    return {"image": key}


def _picture_path(key: str) -> Path:
    return playback.cache_folder() / f"{key}.picture"


@routes.get("/api/why")
def why() -> Any:
    with session().answering:
        return session().library.video(required("video", str)).explain(required("sentence", str), zoom=True)


@routes.get("/api/results")
def results() -> dict[str, Any]:
    """All of them, or `top` from `first`."""
    shared, first, top = session(), optional("first", count) or 0, optional("top", count)
    with shared.answering:
        if shared.results[0] != (version := shared.library.version):
            try:
                shared.results = version, shared.library.results()
            except MomentlocError:
                if shared.library.labels.all():
                    raise
                shared.results = version, []
    found, durations = shared.results[1], shared.library.durations
    shown = [each | {"duration": durations.get(each["video"])} for each in found[first : first + top if top else None]]
    return {"results": shown, "count": len(found)}


@routes.get("/api/library")
def describe() -> dict[str, Any]:
    """For scripts, as is the next."""
    library = session().library
    listed = [{"id": video, "duration": length} for video, length in library.durations.items()]
    return {
        "model": library.locator.model,
        "comparable": library.locator.scores_compare_across_videos,
        "videos": listed,
    }


@routes.get("/api/moments")
def moments() -> dict[str, Any]:
    library, sentence, video = session().library, request.args["sentence"], request.args.get("video")
    with session().answering:
        if not video:
            return {"moments": [asdict(moment) for moment in library.search(sentence, MOMENTS_IN_STORE)]}
        encoded = library.video(video)
        found = [asdict(moment) for moment in encoded.locate(sentence, MOMENTS_IN_VIDEO)]
        return {"moments": found, "why": encoded.explain(sentence)}
