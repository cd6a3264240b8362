import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import (
    PROGRAM,
    ROOT,
    TINY_MODELS,
    cli,
    cli_json,
    free_port,
    refusal,
    sets,
    wait_for,
    write_learnable_features,
    write_vectors,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import momentloc
from momentloc.models.tan.model import Tan
from momentloc.scoring.examples import Labelled
from momentloc.store.reader import Store
from momentloc.training.curves import CurveWriter

TAN = [*sets(TINY_MODELS["2d-tan"]), "--precision", "fp32", "--device", "cpu"]


def weights(run):
    return {k: v for k, v in load_file(Path(run, "last.safetensors")).items() if k.startswith(("model", "averaged"))}


def test_the_run_keeps_the_epoch_that_validation_chose(learnable_store):
    cli("train", "--store", learnable_store, "--out", "run", "--epochs", 4, "--seed", 3, "--set", "lr=0.1", *TAN)
    run = cli_json("inspect", "run")
    merits = [sum(v for k, v in epoch["val"].items() if not k.startswith("R5")) for epoch in run["history"]]
    assert run["best_epoch"] == merits.index(max(merits)) + 1
    assert run["training"]["seed"] == 3
    found = cli_json("evaluate", "--run", "run", "--store", learnable_store, "--split", "val", *TAN[-4:])
    assert found["metrics"] == run["history"][run["best_epoch"] - 1]["val"]
    curve = EventAccumulator("run/tensorboard").Reload().Scalars("train/loss")
    assert [point.value for point in curve] == pytest.approx([epoch["loss"] for epoch in run["history"]])
    assert "already holds a run" in refusal("train", "--store", learnable_store, "--out", "run")
    assert "may change only" in refusal(
        "train", "--store", learnable_store, "--out", "run", "--resume", "--set", "hidden=4"
    )


def test_tensorboard_reads_curves_that_continue_in_a_second_file():
    CurveWriter(Path("curves")).add(1, {"train/loss": 0.5, "val/R1@0.5": 25})
    resumed = CurveWriter(Path("curves"))
    resumed.add(2, {"train/loss": 0.25})
    resumed.add(20_000, {f"val/metric {number}": number for number in range(20)} | {"train/loss": 0.125})
    curves = EventAccumulator("curves").Reload()
    losses = {point.step: point.value for point in curves.Scalars("train/loss")}
    assert losses == {1: 0.5, 2: 0.25, 20_000: 0.125}
    assert [point.value for point in curves.Scalars("val/R1@0.5")] == [25]


def test_validation_videos_come_from_train_and_are_not_trained_on(learnable_store):
    store = Store(learnable_store)
    labelled = Labelled(store, store.text)
    train, val = labelled.for_training()
    assert val.videos and not val.videos.keys() & train.videos.keys()
    assert sorted([*train.keys, *val.keys]) == labelled.split("train").keys


def test_a_small_memory_budget_gives_the_same_run(learnable_store):
    for out, budget in ("whole", 4), ("split", 0.0003):
        cli("train", "--store", learnable_store, "--out", out, "--epochs", 1, "--set", f"memory_gb={budget}", *TAN)
    torch.testing.assert_close(weights("split"), weights("whole"), atol=2e-6, rtol=0)


def test_two_processes_make_the_same_updates_as_one(learnable_store):
    store = Store(learnable_store)
    count = len(Labelled(store, store.text).for_training()[0])
    # The last batch has one query, so one process has nothing to do in it.
    arguments = ["train", "--store", learnable_store, "--epochs", 2, "--set", f"batch={count - 1}", *TAN]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run(
        [*launch, f"--master-port={free_port()}", ROOT / "cli.py", *map(str, arguments), "--out", "two"], check=True
    )
    cli(*arguments, "--out", "one")
    torch.testing.assert_close(weights("two"), weights("one"), atol=2e-6, rtol=0)
    assert cli_json("inspect", "two")["history"][-1]["val"] == cli_json("inspect", "one")["history"][-1]["val"]


def test_a_world_size_without_a_launcher_is_refused(learnable_store, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("RANK", raising=False)
    assert "lacks RANK" in refusal("train", "--store", learnable_store, *TAN)


def test_a_run_killed_mid_epoch_resumes_to_the_same_weights(learnable_store):
    values = sets(TINY_MODELS["span"] | {"batch": 2})  # dropout and averaging both have state to lose
    arguments = ["train", "--store", learnable_store, "--model", "span", "--epochs", 2, "--device", "cpu", *values]
    with subprocess.Popen(
        [*PROGRAM, *map(str, arguments), "--out", "killed", "--set", "checkpoint_seconds=0"]
    ) as process:
        wait_for(Path("killed/last.safetensors").exists)
        process.kill()
    position = json.loads(load_file("killed/last.safetensors")["position"].numpy().tobytes())
    assert position["batches"] > 0
    cli(*arguments, "--out", "killed", "--resume", "--set", "checkpoint_seconds=300")
    cli(*arguments, "--out", "whole")
    torch.testing.assert_close(weights("killed"), weights("whole"), atol=0, rtol=0)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_its_checkpoint(learnable_store):
    arguments = "train", "--store", learnable_store, "--out", "run", *TAN
    cli(*arguments, "--epochs", 1)
    before = weights("run")
    assert "not finite in epoch 2" in refusal(*arguments, "--resume", "--epochs", 3, "--set", "lr=1e30")
    torch.testing.assert_close(weights("run"), before, atol=0, rtol=0)


def test_bare_commands_take_the_latest_and_refuse_another_recipe():
    source = write_learnable_features(Path("data"), 8)
    cli("extract", *source)
    assert "Using the latest store, work/stores/" in cli("train", "--epochs", 1, *TAN).stderr
    result = cli("evaluate", "--write-predictions", "p.jsonl")
    assert "Using the latest run, work/runs/2d-tan-" in result.stderr
    assert "custom test: 6 of 6 queries" in result.stdout
    rescored = cli_json("evaluate", "--predictions", "p.jsonl", "--dataset", "custom", "--annotations", "data")
    assert rescored["metrics"] == cli_json("evaluate")["metrics"]
    cli("extract", *source, "--words", write_vectors(Path("other.txt"), seed=1), "--out", "other")
    assert "words_sha256" in refusal("evaluate", "--store", "other")


def test_compare_reports_the_difference_of_two_runs(runs):
    result = cli_json("compare", runs["span"], runs["role"])
    assert result["first"] == cli_json("evaluate", "--run", runs["span"])["metrics"]
    assert result["difference"]["mIoU"] == pytest.approx(result["first"]["mIoU"] - result["second"]["mIoU"], abs=0.02)
    assert set(cli_json("compare", runs["span"], runs["span"])["p"].values()) == {1}


@pytest.mark.parametrize("marker", ["manifest.json", "run.json"])
def test_a_newer_format_is_refused(runs, footage_store, marker):
    shutil.copytree(footage_store if marker == "manifest.json" else runs["role"], "copy")
    path = Path("copy", marker)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    assert "Upgrade momentloc" in refusal("inspect", "copy")


def test_the_library_leaves_the_callers_random_state_alone(learnable_store):
    state = torch.get_rng_state()
    run = momentloc.train(learnable_store, epochs=1, settings=TINY_MODELS["2d-tan"])
    momentloc.evaluate(run, store=learnable_store)
    assert torch.equal(torch.get_rng_state(), state)


def test_steps_open_no_file_after_the_first(learnable_store, monkeypatch):
    import h5py

    opened, at_step, real_open, real_loss = [], [], h5py.File, Tan.loss
    monkeypatch.setattr(h5py, "File", lambda *a, **k: opened.append(a) or real_open(*a, **k))
    monkeypatch.setattr(Tan, "loss", lambda *a: at_step.append(len(opened)) or real_loss(*a))
    cli("train", "--store", learnable_store, "--epochs", 2, "--set", "loaders=1", *TAN)
    assert len(at_step) == 6
    assert set(at_step) == {2}  # the queries and the one shard


@pytest.mark.parametrize(
    ("model", "asked", "expected"), [("2d-tan", "auto", "fp32"), ("2d-tan", "bf16", "bf16"), ("ctrl", "auto", "bf16")]
)
def test_only_2d_tan_passes_over_bf16_unless_it_is_asked_for(learnable_store, monkeypatch, model, asked, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    options = {"epochs": 1, "device": "cpu", "precision": asked, "settings": TINY_MODELS[model]}
    run = momentloc.inspect(momentloc.train(learnable_store, model=model, **options))
    assert run["precision"] == run["history"][0]["precision"] == expected
