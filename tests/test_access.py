"""Tokens, signing in, and a proxy that puts the server under a path."""

import http.client
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from serving import READ_TOKEN, WRITE_TOKEN, app_of, client_of, locked_app_of, routes_of, served
from support import cli, refusal, write_video

import momentloc
from momentloc.server.access import Access

OPEN_ROUTES = {("GET", "/health"), ("GET", "/sign-in"), ("POST", "/sign-in")}
LABEL = {"video": "v0", "start": 1, "end": 2, "sentence": "a red light"}


@pytest.fixture(scope="module")
def made(scheduler, image_text_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    write_video(folder / "raw/v0.mp4")
    options = "--backbone", f"hf:{image_text_model}", "--scheduler", scheduler, "--precision", "fp32"
    cli("index", folder / "raw", "--out", folder / "store", *options)
    return folder / "store"


@pytest.fixture
def library(made):
    return momentloc.open_library(shutil.copytree(made, Path("store").absolute()))


def every_route(app):
    routes = [(method, path.replace("{file:path}", "app.js")) for method, path in routes_of(app)]
    assert {("GET", "/download/clip"), ("GET", "/api/v1/search"), ("GET", "/openapi.json"), ("GET", "/static")} < set(
        routes
    )
    return [
        *routes,
        ("GET", "/static/app.js"),
        ("HEAD", "/video"),
        ("GET", "/no/such/route"),
        ("GET", "/health/../api/state"),
    ]


@pytest.mark.parametrize("token", [None, "wrong", WRITE_TOKEN[:-1], WRITE_TOKEN + "w"])
def test_every_route_refuses_a_missing_or_wrong_token(library, token):
    app = locked_app_of(library)
    client = client_of(app, token)
    for method, path in every_route(app):
        answer = client.request(method, path, params={"id": "v0", "q": "red", "token": WRITE_TOKEN})
        if (method, path) not in OPEN_ROUTES:
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), (method, path)
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/sign-in").status_code == 200


def test_the_read_only_token_reads_every_route_and_writes_by_none(library):
    library.labels.add("v0", 1, 2, "red", "collected")
    app = locked_app_of(library)
    client = client_of(app, READ_TOKEN)
    before = {path: path.read_bytes() for path in library.path.rglob("*") if path.is_file()}
    parameters = LABEL | {"id": "v0", "number": 0, "at": 1, "format": "csv", "name": "x.csv"}
    for method, path in every_route(app):
        status = client.request(method, path, params=parameters, json=LABEL).status_code
        if method in ("GET", "HEAD", "OPTIONS"):
            assert status not in (401, 403, 500), (method, path)
        elif path not in ("/sign-in", "/sign-out"):
            assert status == 403, (method, path)
    assert {path: path.read_bytes() for path in library.path.rglob("*") if path.is_file()} == before
    assert client_of(app, WRITE_TOKEN).post("/api/v1/labels", json=LABEL).status_code == 200


def test_a_cookie_outlasts_a_restart_but_not_its_token_and_serves_no_other_site(library):
    client = client_of(locked_app_of(library))
    assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401 and not client.cookies
    answer = client.post("/sign-in?video=v0", data={"token": WRITE_TOKEN})
    cookie = answer.headers["Set-Cookie"]
    assert answer.headers["Location"] == "./?video=v0" and "HttpOnly" in cookie and WRITE_TOKEN not in cookie
    assert client.post("/api/v1/labels", json=LABEL, headers={"Origin": "http://other.example"}).status_code == 403

    headers = {"Cookie": cookie.partition(";")[0], "Host": "videos.example"}
    assert client_of(locked_app_of(library)).get("/api/v1/state", headers=headers).json()["can_write"]
    access = locked_app_of(library).state.access
    renewed = Access({right: f"new{token}" for right, token in access.tokens.items()})
    assert client_of(app_of(library, access=renewed)).get("/api/v1/state", headers=headers).status_code == 401


def test_the_form_keeps_the_address_as_text(library):
    answer = client_of(locked_app_of(library)).get("/?sentence='><b>", headers={"Accept": "text/html"})
    assert answer.status_code == 401 and 'name="token"' in answer.text and "<b>" not in answer.text


@pytest.mark.parametrize(
    ("variables", "options", "cause"),
    [
        ({}, ["--host", "0.0.0.0"], "needs a token"),
        ({"MOMENTLOC_TOKEN": " "}, ["--host", "0.0.0.0"], "needs a token"),
        ({"MOMENTLOC_TOKEN": WRITE_TOKEN, "MOMENTLOC_READ_TOKEN": WRITE_TOKEN}, [], "must differ"),
        ({"MOMENTLOC_TOKEN": f"{WRITE_TOKEN} é"}, [], "ASCII"),
        ({}, ["--prefix", "/a?b"], "--prefix"),
        ({}, ["--webhook", "http://localhost/"], "--watch"),
    ],
)
def test_an_unsafe_or_useless_start_is_refused(library, monkeypatch, variables, options, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    message = refusal("serve", "--store", library.path, *options)
    assert cause in message and WRITE_TOKEN not in message


@contextmanager
def proxy(target, strips_prefix):
    """It passes on only what is under /videos/, and names the server as the host, as nginx does by default."""
    strays = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/videos/"):
                strays.append(self.path)
                return self.send_error(404)
            server = http.client.HTTPConnection(urlsplit(target).netloc)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            server.request(
                self.command, self.path.removeprefix("/videos") if strips_prefix else self.path, body, headers
            )
            answer = server.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/videos/"
        server.shutdown()
    assert not strays


@pytest.mark.parametrize("strips_prefix", [True, False])
def test_a_browser_signs_in_once_behind_a_proxy(library, browser, strips_prefix):
    app = locked_app_of(library, prefix="" if strips_prefix else "/videos")
    with served(app) as target, proxy(target, strips_prefix) as address, browser.new_context() as context:
        page = context.new_page()

        def sign_in(token):
            page.get_by_label("token").fill(token)
            page.get_by_role("button", name="Sign in").click()

        page.goto(f"{address}?video=v0&start=1&end=2&text=red")
        sign_in("wrong")
        expect(page.get_by_role("alert")).to_contain_text("not this server's token")
        sign_in(WRITE_TOKEN)
        page.wait_for_function("() => document.getElementById('player')?.currentTime >= 1")
        page.click("#accept")
        expect(page.locator("#label-status")).to_contain_text("Saved as accepted")
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.suggested_filename == "v0_1.00-2.00_red.mp4"
        assert [cookie["path"] for cookie in context.cookies()] == ["/videos"]

        page.get_by_role("button", name="Sign out").click()
        sign_in(READ_TOKEN)
        expect(page.locator("#about")).to_contain_text("read-only")
        page.goto(f"{address}?video=v0&start=1&end=2&tab=labels")
        expect(page.locator("#labels-rows li")).to_have_count(1)
        expect(page.locator("#download")).to_be_visible()
        expect(page.locator("#accept")).to_be_hidden()
