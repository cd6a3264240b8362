"""A run never loses its best weights, keeps its own encoders, and says when it cannot be trusted."""

import json
import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import (
    LEARNERS,
    ROOT,
    TINY_MODELS,
    WORDS,
    cli,
    cli_json,
    refusal,
    sets,
    skip_without_download,
    write_learnable_features,
    write_vectors,
)

import momentloc
from momentloc import files

TAN = [*sets(TINY_MODELS["2d-tan"]), "--precision", "fp32"]
BERT = ROOT / "tests" / "released" / "f2279bd" / "bert"


@pytest.fixture
def source():
    arguments = write_learnable_features(Path("data"), 12)
    cli("extract", *arguments, "--out", "store")
    return [*arguments, "--out", "store"]


def train(*arguments, status=0):
    return cli("train", "--store", "store", *TAN, *arguments, status=status)


def score(run, *arguments):
    return cli_json("evaluate", "--run", run, "--store", "store", "--precision", "fp32", *arguments)["metrics"]


def write_authors_checkpoint(path):
    torch.manual_seed(0)
    layers = {
        "frame_layer.vis_conv": torch.nn.Conv1d(6, 8, 1),
        "fusion_layer.textual_encoder": torch.nn.LSTM(8, 8),
        "fusion_layer.tex_linear": torch.nn.Linear(8, 8),
        "fusion_layer.vis_conv": torch.nn.Conv2d(8, 8, 1),
        "map_layer.convs.0": torch.nn.Conv2d(8, 8, 3),
        "pred_layer": torch.nn.Conv2d(8, 1, 1),
    }
    torch.save({f"{name}.{key}": x for name, layer in layers.items() for key, x in layer.state_dict().items()}, path)
    return path


@pytest.mark.parametrize("fault", ["deleted", "truncated", "exploded"])
def test_a_resume_without_a_usable_last_checkpoint_starts_from_the_best(learnable_store, fault):
    shutil.copytree(learnable_store, "store")
    settings = sets(LEARNERS["span"] | {"lr": 1e-2})
    cli("train", "--store", "store", "--model", "span", "--out", "run", *settings)
    before, last = cli_json("inspect", "run"), Path("run/last.safetensors")
    if fault == "exploded":
        save_file(
            {k: x * np.nan if k.startswith(("model", "averaged")) else x for k, x in load_file(last).items()}, last
        )
    else:
        last.unlink() if fault == "deleted" else last.write_bytes(b"cut")
    cli("train", "--store", "store", "--out", "run", "--resume", "--epochs", 13, "--set", "lr=1e-6")
    after = cli_json("inspect", "run")
    assert after["history"][:12] == before["history"]
    assert after["history"][12]["val"]["mIoU"] == pytest.approx(
        before["history"][before["best_epoch"] - 1]["val"]["mIoU"], abs=3
    )
    assert score("run")["R1@0.5"] > 80


def test_a_resume_keeps_imported_weights_until_an_epoch_beats_them(source):
    cli(
        "train",
        "--store",
        "store",
        "--out",
        "run",
        "--from-authors",
        write_authors_checkpoint("theirs.pkl"),
        "--epochs",
        0,
    )
    imported = Path("run/best.safetensors").read_bytes()
    assert cli_json("inspect", "run")["imported_from"]["name"] == "theirs.pkl"
    assert "untrained" not in cli("evaluate", "--run", "run", "--store", "store").stderr
    cli("train", "--store", "store", "--out", "run", "--resume", "--epochs", 1, "--set", "lr=1e-12")
    assert Path("run/best.safetensors").read_bytes() == imported
    latest = load_file("run/last.safetensors")["model.head.weight"]
    torch.testing.assert_close(latest, load_file("run/best.safetensors")["head.weight"])


def test_a_diverged_run_resumes_from_its_best_weights(source):
    train("--out", "run", "--epochs", 1, "--set", "batch=4")
    best = load_file("run/best.safetensors")["head.weight"]
    train("--out", "run", "--resume", "--epochs", 2, "--set", "lr=1e30", "--set", "checkpoint_seconds=0", status=1)
    train("--out", "run", "--resume", "--set", "lr=1e-9")
    torch.testing.assert_close(load_file("run/last.safetensors")["model.head.weight"], best)


@pytest.mark.parametrize(
    ("dataset", "tokens"),
    [
        ("tacos", [("the", True), ("light,", False), ("red.", False)]),
        ("charades-cd", [("the", True), ("light,", False), ("red", True)]),
    ],
)
def test_the_authors_checkpoint_gets_the_authors_tokens(vectors, dataset, tokens):
    entry = {"fps": 1, "num_frames": 6, "video_duration": 6, "timestamps": [[0, 2]], "sentences": ["the light, red."]}
    Path("test.json" if dataset == "tacos" else "charades_test_ood.json").write_text(json.dumps({"a": entry}))
    with h5py.File("f.h5", "w") as features:
        features["a"] = np.random.default_rng(0).random((6, 6))
    cli("extract", "--dataset", dataset, "--features", "f.h5", "--words", vectors, "--out", "store")
    checkpoint = write_authors_checkpoint("theirs.pkl")
    cli("train", "--store", "store", "--out", "run", "--from-authors", checkpoint, "--epochs", 0, "--set", "clips=4")
    video = momentloc.load_run("run", precision="fp32").open_store("store").video("a")
    assert [(word["token"], word["known"]) for word in video.explain("the light, red.")["words"]] == tokens
    score("run", "--write-predictions", "p.jsonl")
    evaluated = json.loads(Path("p.jsonl").read_text())["pred_relevant_windows"][0][2]
    assert evaluated == video.locate("the light, red.")[0].score != video.locate("the light red")[0].score


def test_a_failed_runs_folder_is_reused_without_its_encoder(source):
    train("--out", "run", "--set", "lr=1e30", "--set", "batch=2", status=1)
    cli("extract", *source, "--words", f"hf:{BERT}")
    train("--out", "run", "--epochs", 1)
    assert not Path("run/encoder/vocabulary.json").exists()
    score("run", "--write-predictions", "p.jsonl")
    line = json.loads(Path("p.jsonl").read_text().splitlines()[0])
    [found] = (
        momentloc.load_run("run", precision="fp32").open_store("store").video(line["vid"]).locate(line["query"], 1)
    )
    assert found.score == pytest.approx(line["pred_relevant_windows"][0][2], abs=1e-6)


def test_another_tokenizer_makes_another_recipe(source):
    shutil.copytree(BERT, "bert")
    cli("extract", *source, "--words", "hf:bert")
    train("--out", "run", "--epochs", 1)
    tokenizer = json.loads(Path("bert/tokenizer.json").read_text())
    words = tokenizer["model"]["vocab"]
    words["red"], words["blue"] = words["blue"], words["red"]
    Path("bert/tokenizer.json").write_text(json.dumps(tokenizer))
    cli("extract", *source, "--words", "hf:bert", "--out", "other")
    assert "tokenizer_sha256" in refusal("evaluate", "--run", "run", "--store", "other")


def test_a_hub_encoder_is_pinned_and_one_new_label_embeds_one_sentence(source):
    name = "hf:sentence-transformers/all-MiniLM-L6-v2"
    with skip_without_download():
        momentloc.extract("custom", features="data/features.h5", words=name, out="store")
    assert len(cli_json("inspect", "store")["recipe"]["words_revision"]) == 40
    with Path("data/annotations.csv").open("a") as file:
        file.write("\nv1,0,1,a dog barks,train,24")
    assert "(1 new sentence)" in cli("extract", *source, "--words", name).stderr


def test_like_does_not_pass_a_trimmed_vocabulary_for_its_file(source, monkeypatch):
    monkeypatch.setattr("momentloc.encoders.text.word_vectors.COMMON_WORDS", 1)
    words = write_vectors(Path("data/words.txt"), seed=2)
    cli("extract", *source)
    train("--out", "run", "--epochs", 1)
    with Path("data/annotations.csv").open("a") as file:
        file.write(f"\nv0,0,1,{WORDS[1]} light,test,24")  # the only label with this word
    cli("extract", *source[:4], "--like", "run", "--out", "alike")
    assert cli_json("inspect", "alike")["unknown_word_share"] > 0
    assert cli_json("evaluate", "--run", "run", "--store", "alike")["queries"] == 10
    cli("extract", *source)
    train("--out", "wider", "--epochs", 1)
    assert "words_sha256" in refusal("evaluate", "--run", "wider", "--store", "alike")
    cli("extract", *source[:4], "--words", words, "--out", "alike")
    assert cli_json("inspect", "alike")["unknown_word_share"] == 0


def test_a_resume_keeps_its_own_encoder_and_refuses_replaced_features(source, monkeypatch):
    train("--out", "run", "--epochs", 1)
    vocabulary = Path("run/encoder/vocabulary.json").read_text()
    monkeypatch.setattr("momentloc.encoders.text.word_vectors.COMMON_WORDS", 1)
    cli("extract", *source, "--out", "trimmed")
    train("--out", "run", "--resume", "--epochs", 2, "--store", "trimmed")
    assert Path("run/encoder/vocabulary.json").read_text() == vocabulary
    with h5py.File("data/features.h5", "r+") as features:
        features["v1"][0] += 1
    cli("extract", *source)
    assert "features of the training videos" in train("--out", "run", "--resume", "--epochs", 3, status=1).stderr


def test_other_words_leave_a_stores_runs_working(source):
    train("--out", "first", "--epochs", 1)
    before = score("first")
    cli("extract", *source, "--words", write_vectors(Path("other.txt"), seed=1))
    train("--out", "second", "--epochs", 1)
    assert score("first") == before
    assert [cli_json("inspect", run)["recipe"]["words"] for run in ("first", "second")] == ["words.txt", "other.txt"]


def test_a_failed_or_untrained_run_does_not_hide_the_good_one(source):
    train("--out", "work/good", "--epochs", 1)
    train("--out", "work/failed", "--set", "lr=1e30", "--set", "batch=2", status=1)
    assert "untrained" in train("--out", "work/empty", "--epochs", 0).stderr
    log = cli("evaluate", "--store", "store").stderr
    assert "Using the latest run, work/good" in log and "work/empty, work/failed" in log
    assert "untrained" in cli("search", "red", "--run", "work/empty", "--store", "store").stderr


def test_useless_runs_say_so(source):
    log = train("--out", "wild", "--epochs", 2, "--set", "lr=10").stderr
    assert "no better on validation than the prior" in log and "very few labels: 24" in log
    assert "no better" in cli("evaluate", "--run", "wild", "--store", "store").stderr
    assert "not finite" in train("--out", "overflowed", "--epochs", 1, "--set", "lr=1e30", status=1).stderr
    save_file({k: x * np.nan for k, x in load_file("wild/best.safetensors").items()}, "wild/best.safetensors")
    assert "not finite" in refusal("search", "red", "--run", "wild", "--store", "store")


def test_a_resume_records_its_precision_and_may_repeat_a_setting_left_to_the_data(source):
    command = "train", "--store", "store", "--model", "span", "--out", "run", "--resume", *sets(TINY_MODELS["span"])
    cli(*command, "--set", "steps=0", "--epochs", 1, "--precision", "bf16")
    cli(*command, "--set", "steps=0", "--epochs", 2, "--precision", "fp32")
    run = cli_json("inspect", "run")
    assert [run["precision"], *(epoch["precision"] for epoch in run["history"])] == ["fp32", "bf16", "fp32"]


def test_trainings_started_together_get_a_folder_each(source, monkeypatch):
    others, lock = [], files.sole_writer

    def second_starts_first(folder):
        monkeypatch.setattr("momentloc.files.sole_writer", lock)
        others.append(momentloc.train("store", epochs=0, settings=TINY_MODELS["2d-tan"]))
        return lock(folder)

    monkeypatch.setattr("time.strftime", lambda *_: "now")
    monkeypatch.setattr("momentloc.files.sole_writer", second_starts_first)
    first = momentloc.train("store", epochs=0, settings=TINY_MODELS["2d-tan"])
    assert len({first, *others}) == 2


def test_weights_are_as_readable_as_other_files(source):
    before = os.umask(0o022)
    try:
        train("--out", "run", "--epochs", 1)
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("run").glob("*.safetensors")} == {0o644}
