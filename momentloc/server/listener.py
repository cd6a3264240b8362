"""uvicorn, on a socket of our own: it would otherwise print a failure to listen, and exit."""

import socket
import threading
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from momentloc.errors import MomentlocError, first_line

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 5  # that requests have to finish, once the server is told to stop


class HttpListener:
    def __init__(self, app: ASGIApp, listening: socket.socket) -> None:
        self.socket = listening
        self.host, self.port = listening.getsockname()[:2]
        # Requests are not logged, since a careless client may put its token in an address.
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", lifespan="off", timeout_graceful_shutdown=GRACE_SECONDS
        )
        self._server = uvicorn.Server(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    @property
    def address(self) -> str:
        """One that a browser on this machine can open."""
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def serve_forever(self, until: threading.Event | None = None) -> None:
        """In the main thread, SIGTERM and Ctrl-C end it. They are then raised again."""
        if until:  # The signal may come before uvicorn listens for it.
            threading.Thread(target=self._shut_down_on, args=(until,), daemon=True).start()
        self._server.run([self.socket])

    def shutdown(self) -> None:
        self._server.should_exit = True

    def _shut_down_on(self, event: threading.Event) -> None:
        event.wait()
        self.shutdown()


def listen(app: ASGIApp, port: int, host: str = LOOPBACK) -> HttpListener:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        reason = first_line(error).partition(" (while")[0]
        raise MomentlocError(f"Cannot listen on {host}, port {port}: {reason}. Check --host and --port.") from error
    # asyncio sets this only on its own sockets. Without it, each answer's body waits 40 ms behind its headers.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return HttpListener(app, listening)
