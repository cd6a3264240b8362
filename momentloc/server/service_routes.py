"""Routes that describe the library and its indexing, and keep its saved searches."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request

from momentloc.server.access import Right
from momentloc.server.answers import AlertsAnswer, IndexingAnswer, SavedSearchesAnswer, StateAnswer
from momentloc.server.requests import Count, SearchToSave
from momentloc.server.session import CurrentSession
from momentloc.service import indexing_state, saved_searches
from momentloc.service.saved_searches import SavedSearch

routes = APIRouter()


@routes.get("/state", tags=["service"])
def describe_state(session: CurrentSession, request: Request) -> StateAnswer:
    """Summarise the library. The page asks every few seconds, and reloads what it shows when `version` changes."""
    library = session.library
    locator = library.locator
    version = library.version  # first, so that a change meanwhile shows in the next answer
    kinds = Counter(library.kinds.values())
    return StateAnswer(
        version=version,
        model=locator.model,
        run=locator.run.resolve().name if locator.run else None,
        videos=kinds.total(),
        kinds=kinds,
        tracks=library.tracks,
        comparable=locator.scores_compare_across_videos,
        has_confidence=locator.has_confidence,
        can_adapt=library.can_adapt,
        adapting=asdict(session.adapting),
        can_write=request.state.right is Right.WRITE,
        needs_token=bool(request.app.state.access.tokens),
    )


@routes.get("/indexing", tags=["service"])
def describe_indexing(session: CurrentSession) -> IndexingAnswer:
    """Say how far indexing has got, whether this server's watcher or another process is doing it."""
    watching = session.watching
    return IndexingAnswer(
        **asdict(indexing_state.of(session.library.path)),
        videos=len(session.library.durations),
        is_watching=watching is not None,
        waiting=watching.waiting_files if watching else 0,
        errors=watching.errors if watching else [],
    )


@routes.get("/saved-searches", tags=["alerts"])
def list_saved_searches(session: CurrentSession) -> SavedSearchesAnswer:
    """List the searches from which a watcher raises alerts."""
    return SavedSearchesAnswer.model_validate({"searches": saved_searches.listed(session.library.path)})


@routes.post("/saved-searches", tags=["alerts"])
def save_search(search: SearchToSave, session: CurrentSession) -> SavedSearchesAnswer:
    """Save a search, which then looks at all footage that arrives. The answer lists every saved search."""
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in search}
    saved_searches.save(session.library.path, SavedSearch(**fields))
    return list_saved_searches(session)


@routes.delete("/saved-searches", tags=["alerts"])
def delete_saved_search(name: str, session: CurrentSession) -> SavedSearchesAnswer:
    """Delete a saved search. The answer lists those that are left."""
    saved_searches.delete(session.library.path, name)
    return list_saved_searches(session)


@routes.get("/alerts", tags=["alerts"])
def list_alerts(session: CurrentSession, top: Count = 100) -> AlertsAnswer:
    """List the latest alerts on the footage that the store has."""
    return AlertsAnswer.model_validate({"alerts": saved_searches.newest_alerts(session.library.path, top)})
