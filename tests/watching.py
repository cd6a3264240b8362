"""A watcher in a thread of this process, and a webhook that can be down."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from support import free_port, wait_for

import momentloc
from momentloc.service import background
from momentloc.store.reader import Store

QUICK = {"poll_seconds": 0.05, "remote_poll_seconds": 0.05, "settle_seconds": 0.3}
ANY_CONFIDENCE = 0.0001  # The tiny model's confidences mean nothing.


@contextmanager
def watching(monkeypatch, folder, store, settings=None, **options):
    """Yields the alerts so far. The watcher has begun by then, and is stopped as SIGTERM would stop it."""
    threads = background.Background()
    monkeypatch.setattr(background, "Background", lambda: threads)
    alerts = []
    options |= {"out": store, "watch": True, "on_alert": alerts.append, "settings": QUICK | (settings or {})}
    thread = threading.Thread(target=momentloc.index, args=[folder], kwargs=options, daemon=True)
    thread.start()
    try:
        wait_for(lambda: threads._threads or not thread.is_alive())
        assert thread.is_alive()
        yield alerts
    finally:
        threads.stop.set()
        thread.join(60)
        monkeypatch.setattr(background, "Background", type(threads))
    assert not thread.is_alive()


def lengths(store="store"):
    return {video: round(entry.rows.duration) for video, entry in Store(Path(store)).videos.items()}


def is_checked(store="store"):
    """Whether every saved search has looked at all that has arrived, and reported it."""
    table = Store(Path(store)).alert_table()
    return not (table.due() or table.unprinted())


class Receiver:
    """It is down until it is entered. `statuses` are its next answers, after which it answers 200."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/secret-path"
        self.statuses = []
        self.offered = []
        self.taken = []

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                assert self.headers["Idempotency-Key"] == alert["id"]
                status = receiver.statuses.pop(0) if receiver.statuses else 200
                receiver.offered.append(alert)
                if status == 200:
                    receiver.taken.append(alert)
                self.send_response_only(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        self.server = HTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
