"""What a later `adapt` does to an earlier one, and to the scorer that the viewer serves."""

import os
import shutil
from itertools import count
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from serving import client_of
from support import TINY_MODELS, cli, cli_json, refusal, wait_for, write_footage

import momentloc
from momentloc import files, server
from momentloc.retrieval import default_scorer

STORE = Path("work/stores/library")
RUN = STORE / "runs/adapted"


@pytest.fixture(autouse=True)
def library(index, isolated):
    write_footage(Path("raw"), 10, seconds=12)
    index("raw", "--out", STORE)
    rows = Path("raw/annotations.csv").read_text().splitlines()
    Path("few.csv").write_text("\n".join(rows[:4]))
    Path("most.csv").write_text("\n".join(rows[:22]))


def contents(run):
    paths = [*run.glob("[!.]*.*"), *run.glob("model/[!.]*")]
    return {str(path.relative_to(run)): path.read_bytes() for path in paths}


def run_in_use(store):
    return contents(default_scorer.meant(None, store, False).run)


@pytest.mark.parametrize("out", [RUN, "other"])
def test_no_gain_keeps_the_earlier_run_in_use(out):
    assert momentloc.adapt()["adapted"]
    earlier = contents(RUN)
    found = cli_json("search", "red")
    result = momentloc.adapt(annotations="few.csv", out=out)
    assert not result["adapted"]
    assert result["summary"].startswith("Kept the earlier adapted run: 3 labels in 1 video")
    assert result["summary"].endswith(f"{RUN} stays in use.")
    assert contents(RUN) == earlier
    assert cli_json("search", "red") == found


def test_no_gain_keeps_a_run_that_was_undone_and_replaces_a_damaged_one():
    momentloc.adapt()
    earlier = contents(RUN)
    momentloc.unadapt()
    assert "is unchanged and not in use" in momentloc.adapt(annotations="few.csv")["summary"]
    assert contents(RUN) == earlier
    assert cli_json("search", "red")["model"] == "zero-shot"
    momentloc.adapt()
    (RUN / "best.safetensors").write_text("damaged")
    assert momentloc.adapt(annotations="few.csv")["summary"].startswith("Kept zero-shot")
    assert cli_json("search", "red")["model"] == "zero-shot"


def test_a_refusal_keeps_the_earlier_run_and_a_gain_keeps_the_users_files():
    momentloc.adapt()
    (RUN / "notes.txt").write_text("mine")
    earlier = contents(RUN)
    with files.sole_writer(RUN):
        assert "Another process" in refusal("adapt")
    assert run_in_use(STORE) == earlier
    assert momentloc.adapt(annotations="most.csv")["adapted"]
    assert momentloc.inspect_run(RUN)["training_queries"] == 21
    assert (RUN / "notes.txt").read_text() == "mine"


def test_a_failure_at_any_write_leaves_the_earlier_run(monkeypatch):
    momentloc.adapt()
    earlier = contents(RUN)
    replace = os.replace
    for failing in count():
        writes = count()

        def fill_disk(source, target, writes=writes, failing=failing):
            if RUN in Path(target).parents and next(writes) == failing:
                raise OSError(28, "No space left on device")
            replace(source, target)

        monkeypatch.setattr(os, "replace", fill_disk)
        try:
            momentloc.adapt(annotations="most.csv")
        except momentloc.MomentlocError:
            assert contents(RUN) == run_in_use(STORE) == earlier
            assert not list(RUN.glob(".*/run.json"))
        else:
            break
    assert failing > 3
    assert momentloc.inspect_run(RUN)["training_queries"] == 21


def test_a_kill_at_any_write_leaves_a_whole_run_in_use(monkeypatch):
    """A copy of the store before each rename is what a kill at that point would leave."""
    momentloc.adapt()
    earlier = contents(RUN)
    replace = os.replace
    killed = []

    def copy_first(source, target):
        if RUN in Path(target).parents:
            killed.append(shutil.copytree(STORE, Path(f"killed-{len(killed)}")))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_first)
        assert momentloc.adapt(annotations="most.csv")["adapted"]
    assert len(killed) > 3
    for store in killed:
        assert run_in_use(store) == earlier
        assert cli_json("search", "red", "--store", store)["model"] == "adapted"
        assert "stays in use" in momentloc.adapt(store, annotations="few.csv")["summary"]
        assert contents(store / "runs/adapted") == earlier


def serve(monkeypatch, *options):
    """A client of the app that `serve` builds."""
    listen = MagicMock()
    monkeypatch.setattr(server, "listen", listen)
    cli("serve", "--store", STORE, *options)
    return client_of(listen.call_args.args[0])


def press_adapt(client):
    client.post("/api/adapt")
    wait_for(lambda: not client.get("/api/state").json()["adapting"]["running"])
    return client.get("/api/state").json()


def test_the_viewer_keeps_its_device_and_precision(monkeypatch):
    client = serve(monkeypatch, "--device", "cpu", "--precision", "fp32")
    opening = MagicMock(wraps=default_scorer.open_both)
    monkeypatch.setattr(default_scorer, "open_both", opening)
    assert press_adapt(client)["model"] == "adapted"
    client.post("/api/adapt/undo")
    assert client.get("/api/state").json()["model"] == "zero-shot"
    assert [call.args[-2:] for call in opening.call_args_list] == [("cpu", "fp32")] * 2


def test_the_viewer_returns_to_its_trained_run(monkeypatch):
    momentloc.train(STORE, model="span", out="mine", epochs=1, settings=TINY_MODELS["span"])
    client = serve(monkeypatch, "--run", "mine")
    assert press_adapt(client)["model"] == "adapted"
    client.post("/api/adapt/undo")
    assert client.get("/api/state").json()["run"] == "mine"
    assert cli_json("search", "red", "--store", STORE)["model"] == "zero-shot"
    delete_most_labels(client)
    state = press_adapt(client)
    assert state["run"] == "mine"
    assert state["adapting"]["verdict"]["summary"].endswith("This page keeps its scorer: span.")


@pytest.mark.parametrize(("options", "model"), [([], "adapted"), (["--zero-shot"], "zero-shot")])
def test_no_gain_in_the_viewer_keeps_its_scorer(monkeypatch, options, model):
    momentloc.adapt()
    client = serve(monkeypatch, *options)
    delete_most_labels(client)
    assert press_adapt(client)["model"] == model
    assert cli_json("search", "red")["model"] == "adapted"
    client.post("/api/adapt/undo")
    assert client.get("/api/state").json()["model"] == "zero-shot"


def delete_most_labels(client):
    ids = [label["id"] for label in client.get("/api/labels").json()["labels"]]
    client.post("/api/labels/change", json={"delete": ids[:-2]})
