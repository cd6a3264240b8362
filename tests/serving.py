"""A server's app in this process: for a client that needs no socket, or on loopback for a browser."""

import threading
from contextlib import contextmanager

from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from momentloc import server
from momentloc.server.access import Access, Right

WRITE_TOKEN, READ_TOKEN = "w" * 20, "r" * 20


def app_of(library, **options):
    return server.create_app(library.locator, library, **options)


def locked_app_of(library, prefix=""):
    return app_of(library, access=Access({Right.WRITE: WRITE_TOKEN, Right.READ: READ_TOKEN}, prefix))


def client_of(app, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return TestClient(app, base_url="http://localhost", headers=headers, follow_redirects=False)


def routes_of(app):
    """The method and the path of every route. A folder of files has no methods of its own."""
    routes = iter_route_contexts(app.routes)
    return sorted({(method, route.path) for route in routes for method in route.methods or ["GET"]})


@contextmanager
def served(app):
    """Yields the page's address."""
    with server.listen(app, 0) as listener:
        thread = threading.Thread(target=listener.serve_forever, daemon=True)
        thread.start()
        try:
            yield f"{listener.address}/"
        finally:
            listener.shutdown()
            thread.join()
