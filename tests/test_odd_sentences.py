"""Sentences with a NUL or a lone surrogate, on their way in and in stores that already hold them."""

import json
from pathlib import Path

import pytest
from serving import client_of
from support import TINY_MODELS, write_footage

import momentloc
from momentloc import server
from momentloc.datasets import parsing

ODD = ["the\x00light is red", "the light \ud83d is red", "the light\udce9is red"]
RED = "the light is red"


@pytest.fixture
def store(index):
    write_footage(Path("raw"), 6)
    index("raw", "--out", "store")
    return Path("store")


def viewer_of(library):
    return client_of(server.create_app(library.locator, library))


def test_only_what_is_not_text_is_dropped():
    assert [parsing.sentence(text) for text in ODD] == [RED] * 3
    assert parsing.sentence("café 赤い 🙂") == "café 赤い 🙂"
    with pytest.raises(ValueError, match="empty"):
        parsing.sentence("\x00\ud800")


def test_every_way_in_saves_plain_text(store, index):
    library = momentloc.open_library(store)
    client = viewer_of(library)
    for number, sentence in enumerate(ODD):
        label = {"video": "v05", "start": number, "end": 5.5, "sentence": sentence}
        library.labels.add(**label | {"video": "v02"})
        body = json.dumps(label | {"video": "v03"})  # with escapes, which alone can carry a lone surrogate
        assert client.post("/api/labels", content=body, headers={"Content-Type": "application/json"}).status_code == 200
        assert client.post("/api/labels/import?name=x.jsonl", content=json.dumps(label)).status_code == 200
    assert [label.sentence for label in library.labels.all()[18:]] == [RED] * 9
    Path("odd.jsonl").write_text(json.dumps({"video": "v00", "start": 0, "end": 1, "sentence": ODD[1]}))
    index("raw", "--out", "other", "--annotations", "odd.jsonl")
    assert [label.sentence for label in momentloc.open_library("other").labels.all()] == [RED]


def test_a_store_that_holds_them_still_works(store, monkeypatch):
    library = momentloc.open_library(store)
    with monkeypatch.context() as patch:
        patch.setattr(parsing, "sentence", str)  # so that they are saved as they are
        for sentence in [*ODD, RED, "\ud800"]:
            library.labels.add("v00", 1, 3, sentence)
            library.labels.add("v05", 1, 3, sentence)
            library.labels.add("v01", 1, 3, sentence, "rejected")
            library.labels.add("v01", 1, 3, sentence, "collected")
    client = viewer_of(library)

    results = client.get("/api/results").json()["results"]
    answers = [each["prediction"] for each in results if [1, 3] in each["truth"] and "red" in each["sentence"]]
    assert answers == [answers[0]] * 4
    assert momentloc.adapt(store)["labels"] == 22
    assert (
        momentloc.evaluate(store=store, zero_shot=True, write_predictions="p.jsonl", report="r.html")["queries"] == 11
    )
    run = momentloc.train(store, model="span", out="run", epochs=1, settings=TINY_MODELS["span"])
    assert momentloc.evaluate(run, store=store)["queries"] == 11

    for kind in "csv", "json", "srt", "edl", "xml", "otio", "clips":
        assert client.get(f"/download/collection?format={kind}").status_code == 200
    for _ in range(2):
        library.labels.export_file("labels.csv")
    assert len(Path("labels.csv").read_text().splitlines()) == 1 + 28
