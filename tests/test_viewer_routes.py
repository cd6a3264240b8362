import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import pytest
from serving import client_of
from support import cli, write_footage

import momentloc
from momentloc import server as viewer
from momentloc.server.guard import MAX_UPLOAD_BYTES

SCRIPT = "red <script>window.broken = 1</script><img src=x onerror='window.broken = 1'>"
ODD_NAME = "<img src=x onerror=broken=1>"


@pytest.fixture(scope="module")
def store(extract, tmp_path_factory):
    """One video is in a format that browsers cannot play, and markup is in a name and a sentence."""
    folder = write_footage(tmp_path_factory.mktemp("viewer") / "raw", 3)
    with av.open(folder / f"{ODD_NAME}.avi", "w") as output:
        stream = output.add_stream("mpeg4", 5)
        stream.width, stream.height = 48, 32
        for frame in momentloc.read_frames(folder / "v00.mp4", 5):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        output.mux(stream.encode())
    with (folder / "annotations.csv").open("a") as file:
        file.write(f"\n{ODD_NAME},0,2,{SCRIPT},test")
    (folder / "secret.mp4").write_bytes((folder / "v00.mp4").read_bytes())
    cli(*extract, "--dataset", "custom", "--videos", folder, "--out", folder.parent / "store")
    return folder.parent / "store"


def app(run, store):
    locator = momentloc.load_run(run)
    return viewer.create_app(locator, locator.open_store(store))


def test_only_the_stores_videos_are_served(runs, store):
    client = client_of(app(runs["span"], store))
    part = client.get("/video?id=v00", headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, Path(store.parent, "raw/v00.mp4").read_bytes()[10:20])
    for name in "secret", "secret.mp4", "../store/manifest.json", str(store / "manifest.json"), "annotations.csv":
        assert client.get("/video", params={"id": name}).status_code == 404
    assert client.get("/static/../__init__.py").status_code == 404
    assert client.get("/api/library", headers={"Host": "other.example"}).status_code == 400
    assert "No word" in client.get("/api/moments?sentence=zebra").json()["error"]


def test_explanations_agree_with_the_answer(runs, store):
    tan, role = (
        client_of(app(runs[m], store)).get("/api/moments?sentence=red+zebra+light&video=v01").json()
        for m in ("2d-tan", "role")
    )
    assert len(tan["why"]["map"]) == 136
    best = tan["moments"][0]
    assert max(tan["why"]["map"], key=lambda row: row[2]) == pytest.approx(
        [best["start"], best["end"], best["score"]], abs=1e-4
    )
    assert [(word["token"], word["known"]) for word in role["why"]["words"]] == [
        ("red", True),
        ("zebra", False),
        ("light", True),
    ]
    assert sum(word["weight"] for word in role["why"]["words"]) == pytest.approx(1, abs=0.01)


def test_it_listens_on_loopback_only(runs, store):
    own_app = app(runs["span"], store)
    with viewer.listen(own_app, 0) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
        with pytest.raises(momentloc.MomentlocError, match="--port"):
            viewer.listen(own_app, server.port)


@pytest.fixture
def client(runs, store, tmp_path):
    return client_of(app(runs["span"], shutil.copytree(store, tmp_path / "copy")))


LABEL = {"video": "v00", "start": 1, "end": 2, "sentence": "a red light"}


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_other_origins_can_neither_write_nor_read(client, headers):
    before = client.get("/api/labels").json()
    assert client.post("/api/labels", json=LABEL, headers=headers).status_code == 403
    assert client.get("/api/labels", headers=headers).status_code == 403
    assert client.get("/", headers=headers).status_code == 200
    assert client.get("/api/labels").json() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"video": "../store/manifest.json"}, "no video"),
        ({"start": 3}, "start before it ends"),
        ({"end": "NaN"}, "Cannot read end"),
        ({"start": 60, "end": 61}, "within the 6.0 s"),
        ({"sentence": " "}, "Cannot save"),
        ({"kind": "liked"}, "kind of label"),
    ],
)
def test_a_bad_label_is_refused_and_replaces_nothing(client, change, cause):
    before = client.get("/api/labels").json()
    answer = client.post("/api/labels", json=LABEL | change | {"replacing": before["labels"][0]["id"]})
    assert answer.status_code == 400 and cause in answer.json()["error"]
    assert client.get("/api/labels").json() == before


@pytest.mark.parametrize(
    ("route", "name", "values"),
    [
        ("/api/labels/change", "delete", ["12", "", 12, True, {"1": 2}, [True], [1.5], [[1]], [1, None], ["1_0"]]),
        ("/api/labels/change", "restore", ["12", {}, [False], [-1], [10**30], [float("inf")]]),
        ("/api/labels", "replacing", [True, 1.5, [1], {}, "one"]),
        ("/api/labels", "sentence", [["red"], {"text": "red"}, 7, True, []]),
        ("/api/labels", "video", [["v00"], 0, False]),
        ("/api/labels", "kind", [["accepted"], 0, False]),
        ("/api/labels", "start", [True, False, [1], {}, 10**400]),
    ],
)
def test_a_value_of_the_wrong_type_is_named_and_changes_nothing(client, route, name, values):
    before = client.get("/api/labels").json()
    for value in values:
        body = json.dumps(LABEL | {"delete": [3], name: value})
        answer = client.post(route, content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code == 400, value
        assert answer.json()["error"].startswith(f"Cannot read {name}: expected")
        assert client.get("/api/labels").json() == before


def test_ids_and_times_may_be_digits_and_null_is_absent(client):
    answer = client.post("/api/labels/change", json={"delete": ["1", 2, 3.0], "restore": None})
    assert answer.json() == {"added": [], "deleted": [1, 2, 3]}
    assert client.post("/api/labels", json=LABEL | {"start": "0.5", "replacing": "4"}).json()["deleted"] == [4]
    assert client.get("/api/labels").json()["labels"][0]["moments"] == [[0.5, 2]]
    answer = client.post("/api/labels", json=LABEL | {"sentence": "", "kind": "collected", "replacing": None})
    assert len(answer.json()["added"]) == 1


def test_uploads_are_limited_and_name_no_path(client, tmp_path):
    assert "20 MB" in client.post("/api/pictures", content=bytes(MAX_UPLOAD_BYTES + 1)).json()["error"]
    assert "20 MB" in client.post("/api/pictures", content=iter([bytes(MAX_UPLOAD_BYTES), b"1"])).json()["error"]
    rows = b"video,start,end,sentence\nv00,1,2,new"
    assert client.post(f"/api/labels/import?name={tmp_path}/x.csv", content=rows).json()["added"]
    assert not (tmp_path / "x.csv").exists()
    assert client.get("/api/search?image=../../x").status_code == 400
    assert "No video is in" in client.get(f"/api/search?sentence=red&folder={tmp_path}").json()["error"]


def test_two_servers_lose_no_label(runs, store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy")
    apps = [app(runs["span"], copy) for _ in range(2)]

    def save(number):
        return client_of(apps[number % 2]).post("/api/labels", json=LABEL | {"sentence": f"red {number}"})

    with ThreadPoolExecutor(4) as pool:
        assert {answer.status_code for answer in pool.map(save, range(40))} == {200}
    for each in apps:
        saved = {label["sentence"] for label in client_of(each).get("/api/labels").json()["labels"]}
        assert saved >= {f"red {number}" for number in range(40)}


def test_the_cache_keeps_to_its_limit(client, tmp_path, monkeypatch):
    monkeypatch.setenv("MOMENTLOC_CACHE_GB", "0.000005")
    sizes = [len(client.get(f"/still?id=v00&at={tenths / 10}").content) for tenths in range(20)]
    assert sum(sizes) > 10_000
    assert 0 < sum(file.stat().st_size for file in (tmp_path / "cache/playable").iterdir()) <= 5000
