"""The local web page."""

import logging
import socket

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from momentloc import Library, Locator, MomentlocError, inspect_run
from momentloc.server import adapt_routes, label_routes, player_routes, search_routes
from momentloc.server.session import Session

HOST = "127.0.0.1"
MAX_UPLOAD_BYTES = 20_000_000
POLICY = "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; frame-ancestors 'none'"


def create_app(locator: Locator, library: Library, *, device: str = "auto", precision: str = "auto") -> Flask:
    """`device` and `precision` are for the scorers that Adapt and Undo open."""
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # another site must not reach us by pointing its name here
    app.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD_BYTES
    run = library.locator.run
    is_trained = run is not None and not inspect_run(run)["verdict"]
    app.extensions["session"] = Session(library, device, precision, trained=library if is_trained else None)
    for part in search_routes, player_routes, label_routes, adapt_routes:
        app.register_blueprint(part.routes)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.before_request
    def refuse_other_origins() -> None:
        """Browsers say where a request comes from. A link from elsewhere may open the page, and nothing more."""
        foreign = request.origin not in (None, request.host_url.rstrip("/"))
        foreign |= request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if foreign and not (request.method == "GET" and request.path == "/"):
            abort(403, "Requests from other sites are refused.")

    @app.errorhandler(MomentlocError)
    def explain_mistake(error: MomentlocError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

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
