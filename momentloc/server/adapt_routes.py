"""Routes that learn from the labels, and undo that."""

import logging
import threading
from typing import Any

from flask import Blueprint, abort

import momentloc
from momentloc.server.session import Adapting, Session, session

routes = Blueprint("adapting", __name__)
log = logging.getLogger(__name__)

SUGGESTED = 12


class _Progress(logging.Handler):
    """Shows what one thread logs."""

    def __init__(self, adapting: Adapting) -> None:
        super().__init__()
        self.adapting, self.thread = adapting, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.adapting.progress = record.getMessage()


@routes.post("/api/adapt")
def adapt() -> dict[str, Any]:
    shared = session()
    with shared.answering:
        _require_idle(shared)
        shared.adapting = Adapting(running=True, progress="Starting")
    threading.Thread(target=_adapt, args=(shared,), daemon=True).start()
    return {}


def _adapt(shared: Session) -> None:
    logger, handler = logging.getLogger("momentloc"), _Progress(shared.adapting)
    logger.addHandler(handler)
    try:
        verdict = momentloc.adapt(shared.library.path)
        if verdict["adapted"]:
            shared.library = shared.open_with(verdict["run"])
        else:
            # The summary speaks of the store's default scorer, and `serve` may have been given another.
            verdict["summary"] += f" This page keeps its scorer: {shared.library.locator.model}."
        shared.adapting = Adapting(verdict=verdict)
    except Exception as error:  # whatever it is, the page must stop waiting
        log.warning("Adapting failed: %s", error)
        shared.adapting = Adapting(error=str(error))
    finally:
        logger.removeHandler(handler)


@routes.post("/api/adapt/undo")
def undo() -> dict[str, Any]:
    shared = session()
    with shared.answering:
        _require_idle(shared)
        library = shared.trained or shared.open_with(None)
        momentloc.unadapt(library.path)
        shared.library = library
        shared.adapting = Adapting()
    return {}


@routes.get("/api/suggestions")
def suggestions() -> dict[str, Any]:
    with session().answering:
        found = session().library.suggest(SUGGESTED)
    return {"moments": [vars(hit) | {"sentence": sentence} for sentence, hit in found]}


def _require_idle(shared: Session) -> None:
    if shared.adapting.running:
        abort(409, "Adapting is under way.")
