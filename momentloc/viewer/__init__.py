"""The local web page."""

import logging
import socket
import threading
from dataclasses import asdict
from functools import cache
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.serving import BaseWSGIServer, make_server

from momentloc import Library, Locator, MomentlocError

HOST = "127.0.0.1"
MOMENTS_IN_VIDEO, MOMENTS_IN_STORE = 5, 10


def create_app(locator: Locator, library: Library) -> Flask:
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # another site must not reach us by pointing its name here
    answering, converting = threading.Lock(), threading.Lock()
    results = cache(library.results)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/library")
    def describe() -> dict[str, Any]:
        videos = [{"id": video, "duration": seconds} for video, seconds in library.durations.items()]
        return {"model": locator.model, "comparable": locator.scores_compare_across_videos, "videos": videos}

    @app.get("/api/moments")
    def moments() -> dict[str, Any]:
        sentence, video = request.args["sentence"], request.args.get("video")
        with answering:
            if not video:
                return {"moments": [asdict(moment) for moment in library.search(sentence, MOMENTS_IN_STORE)]}
            encoded = library.video(video)
            found = [asdict(moment) for moment in encoded.locate(sentence, MOMENTS_IN_VIDEO)]
            return {"moments": found, "why": encoded.explain(sentence)}

    @app.get("/api/results")
    def test_results() -> dict[str, Any]:
        with answering:
            return {"results": results()}

    @app.get("/video")
    def video() -> Response:
        # The id is only ever a key of the store's index, never part of a path.
        with converting:
            file = library.playable_file(request.args["id"])
        return send_file(file, download_name=f"video{file.suffix}", conditional=True) if file else abort(404)

    @app.errorhandler(MomentlocError)
    def explain_mistake(error: MomentlocError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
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
