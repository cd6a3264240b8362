"""Downloads from a loopback server that is busy at times."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants
from support import skip_without_download

from momentloc import MomentlocError, downloads

BODY = b"some weights"
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for the hub. It answers with each of `statuses` in turn, and then with the file."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status = listener.statuses.pop(0) if listener.statuses else 200
            body = BODY if status == 200 else b""
            self.send_response(status)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", SHA256)
            self.send_header("Content-Length", len(body))
            if status == 429:
                self.send_header("Retry-After", 7)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.url = f"http://127.0.0.1:{listener.server_port}"
        listener.statuses = []
        listener.pauses = []
        template = listener.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", listener.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(downloads, "sleep", listener.pauses.append)
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield listener
        listener.shutdown()


@pytest.fixture(params=["hub", "url"])
def fetch(request, server):
    if request.param == "hub":
        return lambda: downloads.from_hub("some/model", "weights", "cure")
    return lambda: downloads.download(f"{server.url}/weights", SHA256, "cure")


def test_a_busy_server_is_asked_again_when_it_says(server, fetch):
    server.statuses += [429, 503]
    assert fetch().read_bytes() == BODY
    assert server.pauses == [7, 2]


@pytest.mark.parametrize(("status", "pauses"), [(503, [1, 2, 4, 8, 16]), (404, [])])
def test_a_lasting_refusal_ends_the_download(server, fetch, status, pauses):
    server.statuses += [status] * 20
    with pytest.raises(downloads.DownloadError, match=str(status)):
        fetch()
    assert server.pauses == pauses


def outcome(action):
    try:
        with skip_without_download():
            action()
    except (pytest.skip.Exception, MomentlocError, TypeError) as error:
        return type(error)


def test_only_a_failed_download_skips_a_test(server, monkeypatch):
    server.statuses.append(404)
    assert outcome(lambda: downloads.from_hub("some/model", "weights", "cure")) is pytest.skip.Exception
    assert outcome(lambda: downloads.download(f"{server.url}/weights", "wrong checksum", "cure")) is MomentlocError
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda: None)  # as if its arguments had changed
    assert outcome(lambda: downloads.from_hub("some/model", "other", "cure")) is TypeError
