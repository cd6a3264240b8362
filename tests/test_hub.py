"""An image-text model from a loopback hub: announced, pinned, and not needed again."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import cli_json, write_image_text_model, write_video

FIRST, SECOND = "a" * 40, "b" * 40
PROGRAM = "from momentloc import cli, downloads; downloads.LARGE_BYTES = 20_000; cli.main()"


@pytest.fixture
def hub():
    """Serves the folder named after a commit. The last of `commits` is the main branch."""
    commits = [FIRST]

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            revision, name = self.path.split("?")[0].split("/")[-2:]
            path = Path(commit := commits[-1] if revision == "main" else revision, name)
            body = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if body else 404)
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest(), "Content-Length": len(body)}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server, commits
        server.shutdown()


def test_a_store_keeps_its_revision_and_works_offline(hub, scheduler):
    server, commits = hub

    def run(*arguments, cache):
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(Path(cache).absolute()),
        }
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM, *arguments], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    write_image_text_model(Path(FIRST))
    write_image_text_model(Path(SECOND), "clip")
    index = "index", "raw", "--out", "store", "--backbone", "hf:some/model", "--scheduler", scheduler
    write_video(Path("raw/a.mp4"))
    assert "GB, once: model.safetensors of some/model" in run(*index, cache="one")
    commits.append(SECOND)
    write_video(Path("raw/b.mp4"), 1)
    assert "Extracting 1 video;" in run(*index, cache="another")
    assert cli_json("inspect", "store")["recipe"]["revision"] == FIRST
    server.shutdown()
    server.server_close()
    assert "Downloading" not in run("search", "red", "--store", "store", cache="another")
