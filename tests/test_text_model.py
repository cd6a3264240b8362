"""Imported features that are an image-text model's picture embeddings."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from support import cli, cli_json, refusal, write_video

from momentloc import moments
from momentloc.encoders import phrase_bank
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.text.base import embed_one
from momentloc.encoders.text.tower import TextTower
from momentloc.recipes import Imported, Recipe
from momentloc.store.reader import Store

IMPORT = "extract", "--dataset", "custom", "--features", "rows.h5", "--annotations", "labels.csv", "--out", "store"


@pytest.fixture
def text_model(image_text_model):
    """Writes five videos of 40 s. Each shows "red light" for 8 s, and its opposite for the rest."""
    tower = TextTower(ModelFiles.find(f"hf:{image_text_model}"))
    embedder = Embedder(Recipe(Imported("rows", 0, 1, tower.model.record())), Path(), model_folder=image_text_model)
    red = moments.unit(embed_one(tower, "red light")[-1]) - phrase_bank.load(embedder).background
    lines = ["video,start,end,sentence,duration"]
    with h5py.File("rows.h5", "w") as file:
        for number in range(5):
            rows = np.tile(-red, (40, 1))
            rows[4 + 5 * number : 12 + 5 * number] = red
            file[f"v{number}"] = rows
            lines.append(f"v{number},{4 + 5 * number},{12 + 5 * number},red light,40")
    Path("labels.csv").write_text("\n".join(lines))
    return "--text-model", f"hf:{image_text_model}"


def test_zero_shot_searches_and_scores_the_rows(text_model):
    cli(*IMPORT, *text_model)
    found = cli_json("search", "red light", "--store", "store", "--per-video", 1)
    assert found["model"] == "zero-shot"
    for hit in found["moments"]:
        start = 4 + 5 * int(hit["video"][1])
        assert moments.iou(np.array([hit["start"], hit["end"]]), np.array([start, start + 8])) > 0.7
    assert cli_json("evaluate", "--store", "store", "--zero-shot")["metrics"]["mIoU"] > 70


def test_a_trained_model_gets_its_words(text_model):
    cli(*IMPORT, *text_model)
    cli("train", "--store", "store", "--model", "span", "--epochs", 1, "--set", "hidden=8", "--out", "run")
    assert cli_json("inspect", "run")["recipe"]["words"] == "hf:tiny"
    assert cli_json("search", "red light", "--run", "run", "--store", "store")["moments"]


def test_the_model_may_be_named_after_the_import(text_model, vectors):
    cli(*IMPORT, "--words", vectors)
    assert "extract --text-model" in refusal("search", "red light", "--store", "store", "--zero-shot")
    before = Store(Path("store")).features("v0")
    cli(*IMPORT, *text_model)
    assert cli_json("search", "red light", "--store", "store", "--zero-shot")["moments"]
    np.testing.assert_array_equal(Store(Path("store")).features("v0"), before)


def test_rows_of_another_width_and_raw_videos_are_refused(text_model):
    cli(*IMPORT, *text_model)
    write_video(Path("raw/a.mp4"))
    assert "imported features" in refusal("locate", "raw/a.mp4", "red light", "--store", "store")
    assert "is for --features" in refusal("extract", "--dataset", "custom", "--videos", "raw", *text_model)
    with h5py.File("rows.h5", "w") as file:
        file["v0"] = np.ones((40, 3))
    assert "3" in refusal(*IMPORT[:-1], "other", *text_model)
    assert not Path("other").exists()
