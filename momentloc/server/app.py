"""Put the routes, the guard and the handling of mistakes together."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from momentloc.addresses import Unreachable
from momentloc.errors import MomentlocError
from momentloc.labels.ledger import ConflictError
from momentloc.retrieval.library import Library, Locator
from momentloc.server import (
    adapt_routes,
    download_routes,
    label_routes,
    page_routes,
    player_routes,
    search_routes,
    service_routes,
    unversioned_routes,
)
from momentloc.server.access import Access
from momentloc.server.answers import RefusalAnswer
from momentloc.server.guard import TOO_LARGE, Guard
from momentloc.server.responses import AsciiJson, refusal
from momentloc.server.session import Session

API = "/api/v1"
QUOTED_CHARACTERS = 40  # An error message repeats this much of a bad value.
VERSIONED = search_routes, player_routes, download_routes, label_routes, adapt_routes, service_routes


def create_app(
    locator: Locator, library: Library, *, device: str = "auto", precision: str = "auto", access: Access | None = None
) -> FastAPI:
    """`device` and `precision` are for the scorers that Adapt and Undo open."""
    app = FastAPI(
        title="momentloc",
        summary="Give it a video and a sentence, and it finds the moment. Times are in seconds.",
        version=version("momentloc"),
        servers=[{"url": "."}],  # wherever a proxy has put it
        docs_url=None,  # FastAPI's pages would load their scripts from the network.
        redoc_url=None,
        redirect_slashes=False,  # A redirect would lose a proxy's prefix.
        default_response_class=AsciiJson,
        generate_unique_id_function=lambda route: route.name,
    )
    is_trained = locator.model not in ("zero-shot", "adapted")
    app.state.session = Session(library, device, precision, trained=library if is_trained else None)
    app.state.access = access or Access()
    app.add_middleware(Guard, access=app.state.access)

    for part in VERSIONED:
        app.include_router(part.routes, prefix=API, responses={"4XX": {"model": RefusalAnswer}})
    app.include_router(unversioned_routes.routes, include_in_schema=False)
    app.include_router(page_routes.routes)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    _declare_tokens(app)

    app.add_exception_handler(MomentlocError, _explain_mistake)
    app.add_exception_handler(HTTPException, _explain_refusal)
    app.add_exception_handler(RequestValidationError, _explain_bad_value)
    app.add_exception_handler(Exception, _explain_fault)
    return app


def _declare_tokens(app: FastAPI) -> None:
    """The guard checks them before any route, so FastAPI does not know of them."""
    generate = app.openapi

    def with_tokens() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        document["paths"]["/health"]["get"]["security"] = []
        return document

    app.openapi = with_tokens  # type: ignore[method-assign]


def _explain_mistake(_: Request, error: Exception) -> Response:
    statuses: dict[type, int] = {ConflictError: 409, Unreachable: 502}
    return refusal(statuses.get(type(error), 400), str(error))


def _explain_refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    answer = refusal(error.status_code, TOO_LARGE if error.status_code == 413 else error.detail)
    answer.headers.update(error.headers or {})
    return answer


def _explain_bad_value(_: Request, error: Exception) -> Response:
    """As one sentence about the first mistake, like every other refusal."""
    assert isinstance(error, RequestValidationError)
    mistake = error.errors()[0]
    name = next((part for part in mistake["loc"][1:] if isinstance(part, str)), None)
    if name is None:
        return refusal(400, "Expected a JSON object, sent as application/json.")
    if mistake["type"] == "missing":
        return refusal(400, f"Give {name}.")
    if mistake["type"] == "extra_forbidden":
        return refusal(400, f"This route takes no '{name[:QUOTED_CHARACTERS]}'. /openapi.json lists what it takes.")
    expected = mistake["msg"].removeprefix("Input should be ").partition(", unable")[0]
    quoted = json.dumps(mistake["input"], default=str)[:QUOTED_CHARACTERS]
    return refusal(400, f"Cannot read {name}: expected {expected}, not {quoted}.")


def _explain_fault(_: Request, error: Exception) -> Response:
    return refusal(500, f"The server failed with {type(error).__name__}. Its log has the details.")
