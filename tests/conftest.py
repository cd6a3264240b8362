import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import bucket
import psutil
import pytest
from distributed import Client
from hypothesis import settings
from playwright.sync_api import sync_playwright
from support import (
    TINY_BACKBONE,
    TINY_MODELS,
    cli,
    free_port,
    sets,
    write_footage,
    write_image_text_model,
    write_learnable_features,
    write_vectors,
)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOMENTLOC_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def converted_whisper(isolated, tmp_path, tmp_path_factory):
    """Tests that ask for this share one conversion of each model, which takes longer than most of them."""
    shared = tmp_path_factory.getbasetemp() / "whisper"
    shared.mkdir(exist_ok=True)
    (tmp_path / "cache").mkdir(exist_ok=True)
    (tmp_path / "cache" / "whisper").symlink_to(shared)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("MOMENTLOC_TEST_DATA"):
        pytest.skip("MOMENTLOC_TEST_DATA is not set; the reference data may not be redistributed")
    return Path(os.environ["MOMENTLOC_TEST_DATA"])


@pytest.fixture(scope="session")
def s3_port():
    """Where this process and its workers look for S3. A test that wants it starts the server."""
    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in bucket.variables(port).items():
            patch.setenv(name, value)
        yield port


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory, s3_port):
    """`dask scheduler` and `dask worker`, started apart as on a cluster."""
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = ["scheduler", "--port", str(port)], ["worker", address, "--nthreads", "1", "--memory-limit", "0"]
    folder = tmp_path_factory.mktemp("dask")
    search_path = [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(__file__).with_name("toys"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}
    environment["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # as docs/extraction.md advises
    with (folder / "log").open("w") as log:
        started = [
            subprocess.Popen([*dask, *command, *local], cwd=folder, env=environment, stderr=log) for command in commands
        ]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(1, 120)
        yield address
    finally:
        for process in started:
            for member in [*psutil.Process(process.pid).children(), process]:
                member.kill()
            process.wait()


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    return write_vectors(tmp_path_factory.mktemp("words") / "words.txt")


@pytest.fixture(scope="session")
def extract(scheduler, vectors):
    """`extract` with a tiny backbone on the shared workers."""
    return ["extract", *TINY_BACKBONE, "--words", vectors, "--scheduler", scheduler]


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    return write_footage(tmp_path_factory.mktemp("footage"), 8)


@pytest.fixture(scope="session")
def footage_store(footage, extract, tmp_path_factory):
    store = tmp_path_factory.mktemp("made") / "store"
    cli(*extract, "--dataset", "custom", "--videos", footage, "--out", store)
    return store


@pytest.fixture(scope="session")
def runs(footage_store):
    for model, values in TINY_MODELS.items():
        cli(
            "train",
            "--store",
            footage_store,
            "--model",
            model,
            "--out",
            footage_store.parent / model,
            "--epochs",
            2,
            *sets(values),
        )
    return {model: footage_store.parent / model for model in TINY_MODELS}


@pytest.fixture(scope="session")
def learnable_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnable")
    cli("extract", *write_learnable_features(folder), "--out", folder / "store")
    return folder / "store"


@pytest.fixture
def web(tmp_path):
    """A loopback server: its folder, its address, and the paths asked of it."""
    folder, asked = tmp_path / "web", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/", asked
        server.shutdown()


@pytest.fixture(scope="session")
def image_text_model(tmp_path_factory):
    write_image_text_model(folder := tmp_path_factory.mktemp("models") / "tiny")
    return folder


@pytest.fixture
def index(scheduler, image_text_model):
    """`index` with a tiny model on the shared workers. Returns what it logged."""
    options = "--backbone", f"hf:{image_text_model}", "--scheduler", scheduler, "--precision", "fp32"
    return lambda *arguments, status=0: cli("index", *options, *arguments, status=status).stderr


@pytest.fixture
def reindex(index):
    """Index a folder, `raw` unless named, into the store `store`."""
    return lambda *options, folder="raw", status=0: index(folder, "--out", "store", *options, status=status)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
