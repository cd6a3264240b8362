"""An output replaces its own earlier self, and nothing that would be lost."""

import shutil
from pathlib import Path

import pytest
from support import write_footage

import momentloc
from momentloc import MomentlocError, datasets
from momentloc.exports import protection


@pytest.fixture
def labels(index):
    """Two, made by hand."""
    write_footage(Path("raw"), 3)
    Path("raw/annotations.csv").rename("theirs.csv")
    index("raw", "--out", "store")
    labels = momentloc.open_library("store").labels
    labels.add("v00", 0, 1.5, "red")
    labels.add("v01", 1, 2, '=green, "very"')
    return labels


def sentences_in(path):
    return sorted(query.sentence for query in datasets.get("custom").read(Path(path)))


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


@pytest.mark.parametrize("path", ["labels.csv", "raw/annotations.csv"])
def test_labels_replace_their_earlier_export(labels, index, path):
    labels.export_file(path)
    red, green = labels.all()
    labels.change(delete=[green.id])
    labels.add("v00", 0, 2, "dark red", replacing=red.id)
    labels.export_file(path)
    assert sentences_in(path) == ["dark red"]

    index("raw", "--out", "store")
    labels.add("v02", 0, 2, "blue")
    labels.export_file(path)
    assert sentences_in(path) == ["blue", "dark red"]


def test_an_export_is_known_after_a_rename_and_with_no_cache(labels, index):
    labels.export_file("labels.csv")
    Path("raw/v00.mp4").rename("raw/holiday.mp4")
    index("raw", "--out", "store")
    labels.export_file("labels.csv")
    assert "holiday,0" in Path("labels.csv").read_text()
    shutil.rmtree("cache")
    labels.export_file("labels.csv")


def test_a_row_added_to_an_export_is_spared_until_the_store_has_it(labels, index):
    path = Path("raw/annotations.csv")
    labels.export_file(path)
    append(path, "v02.mp4,0:01,0:02,blue,train\n")
    with pytest.raises(MomentlocError, match="line 4 is not among the store's labels"):
        labels.export_file(path)
    assert "blue" in sentences_in(path)
    index("raw", "--out", "store")
    labels.change(delete=[label.id for label in labels.all() if label.sentence == "blue"])
    labels.export_file(path)
    assert sentences_in(path) == ['=green, "very"', "red"]


def test_an_imported_row_may_be_replaced(labels):
    labels.export_file("labels.csv")
    append("labels.csv", "v02.mp4,0:01,0:02,blue,Train\n")
    labels.import_file("labels.csv")
    labels.export_file("labels.csv")
    assert "v02,1.0,2.0,blue,train" in Path("labels.csv").read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b",red,", b",pink,"),
        (b",1.5,", b",soon,"),
        (b",red,", b",red,mine-"),
        (b",red,", b",r\xe9d,"),
        (b"split\r\n", b"split\r\n# to do\r\n"),
        (b"split\r\n", b"split,notes\r\n"),
    ],
)
def test_an_edited_export_is_spared(labels, old, new):
    path = Path("labels.csv")
    labels.export_file(path)
    edited = path.read_bytes().replace(old, new)
    path.write_bytes(edited)
    with pytest.raises(MomentlocError, match="is an input"):
        labels.export_file(path)
    assert path.read_bytes() == edited


def test_other_inputs_are_spared(labels, index):
    index("raw", "--out", "store", "--annotations", "theirs.csv")
    shutil.copytree("store", "copy")
    copied = momentloc.open_library("copy").labels
    copied.add("v02", 0, 1, "only in the copy")
    copied.export_file("copy.csv")
    for path in "theirs.csv", "copy.csv", "raw/v00.mp4", "store/manifest.json":
        before = Path(path).read_bytes()
        with pytest.raises(MomentlocError, match="is an input"):
            labels.export_file(path)
        assert Path(path).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "video,start,end,sentence\na,0,1,red\na,0,soon,green\n"),
        ("labels.json", '{"video": "a", "start": 0, "end": 1, "sentence": "red"}\n{"video": "a"}\n'),
    ],
)
def test_labels_with_a_bad_row_are_spared(name, text):
    Path(name).write_text(text)
    with pytest.raises(MomentlocError, match="is an input"):
        momentloc.export([momentloc.Moment("a", 0, 1, 0.5)], name)
    assert Path(name).read_text() == text


@pytest.mark.parametrize("folder", [".", "run/results"])
def test_every_other_output_replaces_its_own_kind(runs, footage, footage_store, folder):
    run = shutil.copytree(runs["span"], Path("run"))
    out = Path(folder)
    hits = momentloc.open_library(footage_store, run).search("red")
    for _ in range(2):
        momentloc.evaluate(run, store=footage_store, write_predictions=out / "p.jsonl", report=out / "r.html")
        momentloc.predict(footage / "annotations.csv", out / "answers.jsonl", run=run, store=footage_store)
        for suffix in "csv", "md", "tex":
            momentloc.table(run, store=footage_store, export=out / f"table.{suffix}")
        for suffix in "csv", "json", "srt", "edl", "xml", "otio":
            momentloc.export(hits, out / f"hits.{suffix}", sentence="red")
    for dataset in datasets.DATASETS:  # no reader may take these for its labels
        for name in "p.jsonl", "r.html", "answers.jsonl":
            protection.check_text_output(out / name, [], datasets.get(dataset))
