"""The versioned routes, as another program uses them."""

import io
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import av
import pytest
from libraries import write_take
from serving import WRITE_TOKEN, app_of, client_of, locked_app_of, routes_of, served
from support import cli, write_video

import momentloc
from momentloc.store.activity import Activity
from momentloc.store.writer import maintaining

LABEL = {"video": "v0", "start": 1, "end": 2.5, "sentence": "a red light"}


@pytest.fixture(scope="module")
def made(scheduler, image_text_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    for number in range(3):
        write_video(folder / f"raw/v{number}.mp4", number)
    write_take(folder / "raw/trips/day one.mp4", 1)
    (folder / "raw/broken.mp4").write_bytes(b"no video")
    options = "--backbone", f"hf:{image_text_model}", "--scheduler", scheduler, "--precision", "fp32"
    cli("index", folder / "raw", "--out", folder / "store", *options)
    return folder / "store"


@pytest.fixture
def library(made):
    return momentloc.open_library(shutil.copytree(made, Path("store").absolute()))


@pytest.fixture
def client(library):
    return client_of(app_of(library))


def test_a_search_gives_the_librarys_hits(library, client):
    expected = library.search("red", 3, where=momentloc.Filter(max_seconds=7))
    answer = client.get("/api/v1/search", params={"q": "red", "top": 3, "max_seconds": 7, "folder": ""}).json()
    assert [(hit["video"], hit["start"], hit["confidence"]) for hit in answer["moments"]] == [
        (hit.video, hit.start, hit.confidence) for hit in expected
    ]
    assert answer == client.get("/api/search?sentence=red&top=3&max_seconds=7&unknown=1").json()
    assert client.get("/api/v1/search?q=red&video=day one.mp4").json()["scope"] == "trips/day one"


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "Give q"),
        ("sentence=red", "takes no 'sentence'"),
        ("q=red&top=many", 'Cannot read top: expected a valid integer, not "many".'),
        ("q=red&top=-1", "Cannot read top"),
        ("q=red&top=1001", "from 1 to 1000"),
        ("q=red&seconds=inf", "Cannot read seconds"),
        ("q=red&since=yesterday", "Cannot read since"),
        ("q=red&min_confidence=nan", "min_confidence"),
        ("q=red&track=speech", "has no speech"),
        ("like=v0", "like_start"),
    ],
)
def test_a_bad_search_is_refused_in_a_sentence(client, query, cause):
    answer = client.get(f"/api/v1/search?{query}")
    assert answer.status_code == 400 and cause in answer.json()["error"]


def test_videos_come_in_pages(client):
    pages = [client.get(f"/api/v1/videos?first={first}&top=3").json() for first in (0, 3)]
    assert [[video["id"] for video in page["videos"]] for page in pages] == [["trips/day one", "v0", "v1"], ["v2"]]
    assert pages[1] == {"videos": [{"id": "v2", "duration": 6, "kind": "video"}], "count": 4, "scope": None}
    assert client.get("/api/v1/transcripts?video=v0").json() == {"video": "v0", "lines": []}


def test_a_name_that_is_not_utf8_spoils_no_answer(index):
    write_video(Path(os.fsdecode(b"odd/caf\xe9.mp4")))
    Path(os.fsdecode(b"odd/b\xe9d.mp4")).write_bytes(b"no video")
    index("odd", "--out", "odd-store")
    client = client_of(app_of(momentloc.open_library("odd-store")))
    assert client.get("/api/v1/videos").json()["videos"][0]["id"] == "caf\udce9"
    assert client.get("/api/v1/search?q=red").json()["moments"][0]["file"] == "caf\udce9.mp4"
    assert len(client.get("/api/v1/indexing").json()["failed"]) == 1


def test_a_download_keeps_an_odd_name_as_text(client):
    header = client.get("/api/v1/clips", params=LABEL | {"sentence": 'é"\r\nX: 1'}).headers["Content-Disposition"]
    assert header == "attachment; filename=\"v0_1.00-2.50__-X-1.mp4\"; filename*=UTF-8''v0_1.00-2.50_%C3%A9-X-1.mp4"


def test_the_progress_of_another_writer_shows_until_it_ends(library, client):
    with maintaining(library.path) as writer:
        writer.report(Activity("pictures", 3, 8))
        during = client.get("/api/v1/indexing").json()
    after = client.get("/api/v1/indexing").json()
    assert [during[key] for key in ("is_indexing", "track", "done", "total")] == [True, "pictures", 3, 8]
    assert [after[key] for key in ("is_indexing", "videos", "is_watching")] == [False, 4, False]
    assert list(after["failed"]) == ["broken"]
    (library.path / ".activity").write_text('{"track": "pictures"}')  # as a kill leaves it
    assert not client.get("/api/v1/indexing").json()["is_indexing"]


def test_saved_searches_are_those_of_the_command(library, client):
    saved = client.post("/api/v1/saved-searches", json={"name": "reds", "sentence": "red", "without": ["blue"]}).json()
    assert saved == momentloc.alert(store=library.path) and saved["searches"][0]["without"] == ["blue"]
    refused = client.post(
        "/api/v1/saved-searches", json={"name": "x", "sentence": "red", "webhook": "http://localhost"}
    )
    assert "takes no 'webhook'" in refused.json()["error"]
    assert client.delete("/api/v1/saved-searches?name=reds").json() == {"searches": []}
    assert client.get("/api/v1/alerts").json() == {"alerts": []}


def test_the_document_has_every_versioned_route_and_the_manual_names_them(library, client):
    documented = {
        (method.upper(), path) for path, own in client.get("/openapi.json").json()["paths"].items() for method in own
    }
    versioned = {route for route in routes_of(app_of(library)) if route[1].startswith("/api/v1/")}
    assert documented == versioned | {("GET", "/health")}
    manual = (Path(__file__).parents[1] / "docs/api.md").read_text()
    assert [route for route in versioned if f"`{route[0]} {route[1].removeprefix('/api/v1')}" not in manual] == []


def test_a_generated_client_searches_labels_and_downloads_a_clip(library, monkeypatch):
    app = locked_app_of(library)
    Path("openapi.json").write_bytes(client_of(app, WRITE_TOKEN).get("/openapi.json").content)
    Path("generator.json").write_text('{"post_hooks": []}')
    generator = [sys.executable, "-m", "openapi_python_client", "generate", "--path", "openapi.json", "--meta", "none"]
    subprocess.run(
        [*generator, "--config", "generator.json", "--output-path", "generated", "--fail-on-warning"], check=True
    )
    monkeypatch.syspath_prepend(os.getcwd())

    def call(operation, **arguments):
        return import_module(f"generated.api.{operation}").sync(client=client, **arguments)

    with served(app) as address, import_module("generated").AuthenticatedClient(address, WRITE_TOKEN) as client:
        hit = call("search.search", q="red", top=1).moments[0]
        new_label = import_module("generated.models").NewLabel(hit.video, hit.start, hit.end, sentence="red")
        saved = call("labels.add_label", body=new_label)
        listed = call("labels.list_labels").labels
        clip = call("clips.download_clip", video=hit.video, start=1, end=3).payload.read()
        refused = call("search.search", q="red", folder="nowhere")
    assert (hit.video, hit.start) == (library.search("red")[0].video, library.search("red")[0].start)
    assert [label.id for label in listed] == [saved.id] == [label.id for label in library.labels.all()]
    with av.open(io.BytesIO(clip)) as video:
        assert video.duration / av.time_base == pytest.approx(2, abs=0.01)
    assert "No video is in" in refused.error
