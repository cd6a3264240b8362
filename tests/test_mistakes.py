"""Bad input gets a short message, and costs the user nothing."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from distributed import Client
from safetensors.torch import save_file
from support import ROOT, TINY_MODELS, cli, cli_json, random_example, refusal, write_learnable_features

import momentloc
from momentloc import datasets, models
from momentloc.hardware import Hardware
from momentloc.ingest import worker
from momentloc.models import tensors
from momentloc.training import processes
from momentloc.training.config import resolve
from momentloc.training.learner import Learner, Part

RED = "the light is red"


def test_an_output_never_replaces_an_input(runs, footage, footage_store, vectors):
    shutil.copy(footage / "annotations.csv", "ann.csv")
    os.symlink(footage / "annotations.csv", "link.jsonl")
    run = runs["span"]
    inputs = ["ann.csv", "link.jsonl", footage / "v00.mp4", vectors, run / "run.json", run / "best.safetensors"]
    for path in [
        *inputs,
        run / "encoder/vocabulary.json",
        footage_store / "manifest.json",
        footage_store / "catalogue.sqlite",
    ]:
        before = Path(path).read_bytes()
        for option in "--write-predictions", "--report":
            assert "is an input" in refusal("evaluate", "--run", run, option, path)
        assert Path(path).read_bytes() == before
    assert "a file of its own" in refusal("evaluate", "--run", run, "--report", "x", "--write-predictions", "x")
    video = momentloc.load_run(run).open_store().video("v00")
    for name in "v00.mp4", "v01.mp4":
        with pytest.raises(momentloc.MomentlocError, match="is an input"):
            video.cut(video.locate(RED)[0], footage / name)


def test_outputs_go_through_links_and_pipes_and_replace_their_own_kind(runs):
    command = "evaluate", "--run", runs["span"], "--write-predictions"
    Path("real.jsonl").write_text("old")
    os.symlink("real.jsonl", "link.jsonl")
    for _ in range(2):
        cli(*command, "link.jsonl")
    assert Path("link.jsonl").is_symlink() and len(Path("real.jsonl").read_text().splitlines()) == 6
    os.mkfifo("pipe")
    got = []
    reader = threading.Thread(target=lambda: got.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    cli(*command, "pipe")
    reader.join(30)
    assert got == [Path("real.jsonl").read_text()]


def test_a_repeated_option_is_reported(runs):
    log = cli("evaluate", "--run", runs["role"], "--run", runs["span"], "--iou", 0.3, "--iou", 0.5).stderr
    assert "--run is given 2 times; only the last counts" in log and "--iou" not in log


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "meta"], "Cannot use device 'meta'"),
        (["--seed", 2**64], "below 2^64"),
        (["--set", "hidden=100000"], "memory"),
        (["--model", "role", "--set", "mlp_size=9000000000"], "memory"),
        (["--model", "span", "--set", "hit_iou=65"], "from 0 to 1"),
        (["--out", "x" * 300], "too long"),
    ],
)
def test_impossible_trainings(learnable_store, arguments, message):
    assert message in refusal("train", "--store", learnable_store, *arguments)


def test_impossible_names_and_rates(runs):
    assert "is a folder" in refusal("evaluate", "--run", runs["span"], "--report", ".")
    assert "No such video" in refusal("locate", "v" * 300 + ".mp4", RED, "--run", runs["span"])
    with pytest.raises(momentloc.MomentlocError, match="too long"):
        momentloc.load_run("r" * 300)
    assert "--rate must be" in refusal("extract", *write_learnable_features(Path("data"), 4), "--rate", 1e-9)


def test_a_long_video_name_still_gives_a_clip(runs, footage):
    shutil.copy(footage / "v00.mp4", name := "v" * 250 + ".mp4")
    [found] = cli_json("locate", name, RED, "--run", runs["span"], "--top", 1, "--cut", "clips")["moments"]
    assert Path(found["clip"]).is_file()


def test_a_damaged_cache_is_made_again(runs, footage):
    command = "locate", footage / "v00.mp4", RED, "--run", runs["span"]
    before = cli_json(*command)
    [cached] = Path("cache/features").iterdir()
    for size in 1000, 3, 0:
        cached.write_bytes(cached.read_bytes()[:size])
        assert cli_json(*command) == before


@pytest.mark.parametrize("name", ["best.safetensors", "backbone.safetensors", "encoder/vectors.safetensors"])
@pytest.mark.parametrize("foreign", [False, True])
def test_a_damaged_or_foreign_file_in_a_run_is_named(runs, footage, name, foreign):
    shutil.copytree(runs["span"], "run")
    save_file({"other": torch.zeros(1)}, f"run/{name}") if foreign else Path("run", name).write_bytes(b"cut")
    assert name in refusal("locate", footage / "v00.mp4", RED, "--run", "run")


@pytest.mark.parametrize("videos", [2, 8])
def test_a_transposed_first_array_costs_one_video(videos):
    source = write_learnable_features(Path("data"), videos)
    with h5py.File("data/features.h5", "r+") as features:
        rows = features.pop("v0")[()]
        features["v0"] = rows[:20].T
    cli("extract", *source, "--out", "store")
    store = cli_json("inspect", "store")
    assert len(store["videos"]) == videos - 1 and "transposed" in store["failed"]["v0"]


def test_paused_workers_end_the_wait_with_the_cure(extract, scheduler, footage, monkeypatch):
    def set_status(dask_worker, name):
        dask_worker.status = type(dask_worker.status)[name]

    monkeypatch.setattr("momentloc.ingest.dispatch.PAUSED_SECONDS", 1)
    with Client(scheduler, set_as_default=False) as client:
        client.run(set_status, name="paused")
        try:
            assert "--memory-limit 0" in refusal(*extract, "--dataset", "custom", "--videos", footage)
        finally:
            client.run(set_status, name="running")


def test_each_worker_and_process_takes_its_own_gpu():
    assert [worker.own_device(*case) for case in [("auto", 5, 4), ("cuda:2", 1, 4), ("cpu", 1, 4), ("auto", 1, 0)]] == [
        "cuda:1", "cuda:2", "cpu", "auto",
    ]  # fmt: skip
    assert [processes.device_for(torch.device("cuda:1"), rank, 3).index for rank in (0, 1)] == [1, 2]
    with pytest.raises(momentloc.MomentlocError, match="needs cuda:3"):
        processes.device_for(torch.device("cuda:1"), 2, 3)


def test_lstms_leave_autocast_on_a_gpu():
    torch.set_autocast_enabled("cuda", True)
    try:
        with tensors.recurrent_precision(torch.device("cuda")):
            assert not torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_fp32_turns_tf32_off_in_both_passes_and_only_there():
    config, training = resolve("2d-tan", datasets.get("charades"), TINY_MODELS["2d-tan"])
    model, seen = models.get("2d-tan")(config, 6, 5), []
    model.head.register_forward_hook(lambda *_: seen.append(torch.backends.cudnn.allow_tf32))
    model.head.weight.register_hook(lambda _: seen.append(torch.backends.cudnn.allow_tf32))
    inputs = model.collate([random_example(0)], slice(None), np.random.default_rng(0))
    Learner(model, training, Hardware.choose("cpu", "fp32")).step([Part(inputs, 1, 0)])
    assert [*seen, torch.backends.cudnn.allow_tf32] == [False, False, True]


def test_make_chooses_a_supported_python_or_names_one():
    Path("bin").mkdir()
    shutil.copy(ROOT / "Makefile", ".")
    Path("bin/python3").write_text("#!/bin/sh\nexit 1\n")  # what the version check does on 3.10
    Path("bin/python3").chmod(0o755)
    command, only_ours = [shutil.which("make"), ".venv/bin/uv"], {"PATH": str(Path("bin").absolute())}
    assert "needs Python 3.11 to 3.14" in subprocess.run(command, env=only_ours, capture_output=True, text=True).stderr
    os.symlink(sys.executable, "bin/python3.12")
    assert "python3.12 -m venv" in subprocess.check_output([*command, "--dry-run"], env=only_ours, text=True)


def test_training_and_evaluation_import_no_video_or_language_library(learnable_store):
    code = f"""
import sys, momentloc
run = momentloc.train({str(learnable_store)!r}, epochs=1, settings={json.dumps(TINY_MODELS["2d-tan"])})
momentloc.evaluate(run, store={str(learnable_store)!r})
print({{'av', 'timm', 'torchvision', 'spacy', 'gensim', 'transformers', 'pooch'}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_tf32_is_on_in_both_passes_and_only_there():
    config, training = resolve("2d-tan", datasets.get("charades"), TINY_MODELS["2d-tan"])
    model = models.get("2d-tan")(config, 6, 5)
    matmul = torch.backends.cuda.matmul
    seen = []
    model.head.register_forward_hook(lambda *_: seen.append(matmul.allow_tf32))
    model.head.weight.register_hook(lambda _: seen.append(matmul.allow_tf32))
    inputs = model.collate([random_example(0)], slice(None), np.random.default_rng(0))
    Learner(model, training, Hardware(torch.device("cpu"), "tf32")).step([Part(inputs, 1, 0)])
    assert [*seen, matmul.allow_tf32] == [True, True, False]
    assert torch.get_float32_matmul_precision() == "highest"
