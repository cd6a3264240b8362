"""Zero-shot and adapted runs in a table."""

import shutil
from pathlib import Path

import pytest
from known_rows import extract_known_rows
from released import format_2
from support import cli, cli_json, refusal

import momentloc

BASELINES = ["prior (no video)", "whole video"]


@pytest.fixture
def store(image_text_model, monkeypatch):
    return extract_known_rows(image_text_model, monkeypatch)


def names(table):
    return [row["name"] for row in table["rows"]]


def mean_iou(row):
    [cells] = row["cells"].values()
    return cells["mIoU"]


def test_zero_shot_needs_no_run(store):
    table = cli_json("table", "--zero-shot", "--export", "table.tex")
    assert names(table) == ["zero-shot", *BASELINES]
    assert mean_iou(table["rows"][0]) == {"mean": momentloc.evaluate()["metrics"]["mIoU"], "spread": None}
    assert table == momentloc.table(zero_shot=True, store=store)
    assert "{zero-shot} & 1 &" in Path("table.tex").read_text()
    assert "--zero-shot" in refusal("table")


def test_a_run_that_learnt_nothing_says_so_and_finds_the_store_that_holds_it(store):
    cli("adapt")
    shutil.move(store, "elsewhere")
    assert names(cli_json("table", "elsewhere")) == ["adapted (kept zero-shot)", *BASELINES]
    adapted, zero_shot, *_ = cli_json("table", "elsewhere", "--zero-shot")["rows"]
    assert adapted["cells"] == zero_shot["cells"]


def test_an_adapted_run_is_marked_on_the_videos_that_taught_it(monkeypatch):
    format_2.unpack(monkeypatch)
    adapted, zero_shot, *_ = cli_json("table", "library", "--zero-shot", "--split", "train")["rows"]
    assert (adapted["name"], adapted["marks"]) == ("adapted", ["*"])
    assert (zero_shot["name"], zero_shot["marks"]) == ("zero-shot", [])
    assert mean_iou(adapted) != mean_iou(zero_shot)


def test_the_zero_shot_of_two_stores_is_not_averaged(store, image_text_model):
    for name in "one", "other":
        features = "--features", "rows.h5", "--annotations", "labels.csv"
        cli("extract", "--dataset", "custom", *features, "--text-model", f"hf:{image_text_model}", "--out", name)
        cli("adapt", "--store", name)
    table = cli_json("table", "one", "other", "--zero-shot")
    rows = [row for row in table["rows"] if row["name"].startswith("zero-shot store=")]
    assert [row["seeds"] for row in rows] == [1, 1]


def test_zero_shot_joins_a_sweep_on_the_split_that_it_saved(store, scheduler):
    settings = "--model", "span", "--epochs", 0, "--set", "hidden=8"
    cli("sweep", *settings, "--split", "train", "--scheduler", scheduler, "--out", "work/swept")
    table = cli_json("table", "work/swept", "--zero-shot")
    assert list(table["columns"]) == ["custom train, 1 query"]
    assert names(table)[:2] == ["span", "zero-shot"]


def test_other_features_have_no_zero_shot(learnable_store):
    cli("train", "--store", learnable_store, "--model", "span", "--epochs", 0, "--set", "hidden=8", "--out", "run")
    assert "only a trained run" in refusal("table", "--zero-shot", "--store", learnable_store)
    assert "Leave out --zero-shot" in refusal("table", "run", "--zero-shot", "--store", learnable_store)
