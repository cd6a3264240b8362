"""The viewer: a local web page, and the routes behind it."""

import logging
import socket
from collections.abc import Callable

from flask import Flask, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from momentloc.api.arguments import AnyPath
from momentloc.api.scorers import open_library
from momentloc.errors import MomentlocError, explained, require
from momentloc.labels.ledger import ConflictError
from momentloc.retrieval.library import Library, Locator
from momentloc.server import adapt_routes, download_routes, label_routes, player_routes, search_routes
from momentloc.server.session import Session

HOST = "127.0.0.1"
MAX_UPLOAD_BYTES = 20_000_000
POLICY = "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; frame-ancestors 'none'"


@explained()
def serve(
    *,
    store: AnyPath | None = None,
    run: AnyPath | None = None,
    zero_shot: bool = False,
    port: int = 8000,
    device: str = "auto",
    precision: str = "auto",
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve the viewer on this machine, until the process is interrupted.

    Args:
        store: By default, the run's own, or else the latest under ./work.
        run: By default, the store's default scorer.
        zero_shot: Whether to use no run, but the image-text model itself.
        port: 0 takes any free one.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16", or "int8" for the backbone.
        on_ready: Is called with the page's address once it can be opened.
    """
    require(not (run and zero_shot), "Give --run or --zero-shot, not both.")
    library = open_library(store, run, default_scorer=not zero_shot, device=device, precision=precision)
    server = listen(create_app(library.locator, library, device=device, precision=precision), port)
    if on_ready:
        on_ready(f"http://{server.host}:{server.port}/")
    server.serve_forever()


def create_app(locator: Locator, library: Library, *, device: str = "auto", precision: str = "auto") -> Flask:
    """`device` and `precision` are for the scorers that Adapt and Undo open."""
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # another site must not reach us by pointing its name here
    app.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD_BYTES
    is_trained = library.locator.model not in ("zero-shot", "adapted")
    app.extensions["session"] = Session(library, device, precision, trained=library if is_trained else None)
    for part in search_routes, player_routes, label_routes, download_routes, adapt_routes:
        app.register_blueprint(part.routes)

    @app.get("/")
    @app.get("/static/index.html")  # released programs may ask for the page by this name
    def page() -> str:
        return render_template("page.html")

    @app.before_request
    def refuse_other_origins() -> None:
        """Browsers say where a request comes from. A link from elsewhere may open the page, and nothing more."""
        has_other_origin = request.origin not in (None, request.host_url.rstrip("/"))
        is_from_other_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        opens_page = request.method == "GET" and request.path == "/"
        if (has_other_origin or is_from_other_site) and not opens_page:
            abort(403, "Requests from other sites are refused.")

    @app.errorhandler(MomentlocError)
    def explain_mistake(error: MomentlocError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409 if isinstance(error, ConflictError) else 400

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[dict[str, str], int]:
        too_large = f"The file is over {MAX_UPLOAD_BYTES // 10**6} MB, the limit."
        return {"error": too_large if error.code == 413 else str(error.description)}, error.code or 500

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = POLICY
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    return app


def listen(app: Flask, port: int) -> BaseWSGIServer:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        with socket.create_server((HOST, port)) as listener:  # werkzeug itself would print and exit
            return make_server(HOST, listener.getsockname()[1], app, threaded=True, fd=listener.fileno())
    except OSError as error:
        raise MomentlocError(f"Port {port} is in use or not allowed. Choose another with --port.") from error
