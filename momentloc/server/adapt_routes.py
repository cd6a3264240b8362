"""Routes that adapt the scorer to the store's labels, undo that, and suggest what to label next."""

import logging
import threading
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, HTTPException

import momentloc
from momentloc.labels.adaptation.gains import LEAST_LABELS, LEAST_VIDEOS
from momentloc.progress import counted
from momentloc.results import Adaptation
from momentloc.server.answers import SuggestionAnswer, SuggestionsAnswer
from momentloc.server.session import AdaptingStatus, CurrentSession, Session

routes = APIRouter(tags=["adapting"])
log = logging.getLogger(__name__)

SUGGESTION_COUNT = 12  # The page offers this many moments to label next.


@routes.post("/adapt")
def start_adapting(session: CurrentSession) -> dict[str, Any]:
    """Start learning from the labels, in the background. `/state` has its progress."""
    with session.scorer_lock:
        _require_not_adapting(session)
        session.adapting = AdaptingStatus(running=True, progress="Starting")
    threading.Thread(target=_adapt, args=(session,), daemon=True).start()
    return {}


@routes.post("/adapt/undo")
def undo_adapting(session: CurrentSession) -> dict[str, Any]:
    """Go back to the trained run that the server was started with, or else to zero-shot."""
    with session.scorer_lock:
        _require_not_adapting(session)
        library = session.trained or session.open_with(None)
        momentloc.unadapt(library.path)
        session.library = library
        session.adapting = AdaptingStatus()
    return {}


@routes.get("/suggestions")
def suggest_labels(session: CurrentSession) -> SuggestionsAnswer:
    """List the moments to label next, each with its sentence."""
    with session.scoring() as library:
        suggestions = library.suggest(SUGGESTION_COUNT)
    moments = [SuggestionAnswer(**asdict(hit), sentence=sentence) for sentence, hit in suggestions]
    return SuggestionsAnswer(moments=moments)


def _require_not_adapting(session: Session) -> None:
    if session.adapting.running:
        raise HTTPException(409, "Learning is under way. Wait for it to end.")


def _adapt(session: Session) -> None:
    """Adapt, serve the new scorer if it was kept, and leave the outcome in `session.adapting`."""
    package_log = logging.getLogger("momentloc")
    progress_handler = _ProgressHandler(session.adapting)
    package_log.addHandler(progress_handler)
    try:
        verdict = momentloc.adapt(session.library.path)
        if verdict["adapted"]:
            session.library = session.open_with(verdict["run"])
        else:
            # The summary speaks of the store's default scorer, and `serve` may have been given another.
            verdict["summary"] += f" This page keeps its scorer: {session.library.locator.model}."
        session.adapting = AdaptingStatus(verdict=verdict, message=_in_plain_words(verdict))
    except Exception as error:  # Whatever went wrong, the page must stop waiting.
        log.warning("Adapting failed: %s", error)
        session.adapting = AdaptingStatus(error=str(error))
    finally:
        package_log.removeHandler(progress_handler)


def _in_plain_words(verdict: Adaptation) -> str:
    """The summary's first and last lines name scorers and folders, which mean nothing on the page."""
    amount = f"{counted(verdict['labels'], 'accepted label')} in {counted(verdict['videos'], 'video')}"
    if verdict["boundaries"] is None:
        needed = f"{LEAST_LABELS} accepted labels in {LEAST_VIDEOS} videos"
        return f"Search is unchanged. Learning needs {needed}, and it could use {amount}."
    if verdict["adapted"]:
        headline = f"Learnt from {amount}. Search now uses what was learnt."
    else:
        headline = f"Search is unchanged: {amount} gave no clear gain. Label moments that it missed, in more videos."
    details = verdict["summary"].splitlines()[1:-1]
    return "\n".join([headline, *details])


class _ProgressHandler(logging.Handler):
    """Copies to the status each message that is logged by the thread that created the handler."""

    def __init__(self, status: AdaptingStatus) -> None:
        super().__init__()
        self.status = status
        self.thread_id = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread_id:
            self.status.progress = record.getMessage()
