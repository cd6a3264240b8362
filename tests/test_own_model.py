"""The docs' model, in a package outside the checkout."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from browsing import Server
from support import LEARNERS, PROGRAM, ROOT

import momentloc

NAME = "outside.mine:MeanMatch"


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "site" / "outside").mkdir(parents=True)
    (folder / "__init__.py").write_text("open('imported', 'w').close()")
    (folder / "mine.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/your-model.md").read_text(), re.S)[1]
    )
    monkeypatch.setenv("PYTHONPATH", str(folder.parent), prepend=os.pathsep)
    return folder.parent


def run(*arguments):
    return subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True)


def test_it_trains_evaluates_searches_and_serves_and_is_never_imported_unasked(package, learnable_store):
    check = "import momentloc, outside.mine; momentloc.check_model(outside.mine.MeanMatch)"
    subprocess.run([sys.executable, "-c", check], check=True)
    assert run("train", "--store", learnable_store, "--model", NAME, "--out", "mine").returncode == 0
    Path("imported").unlink()
    scorer = "--run", "mine", "--store", learnable_store
    assert "name it with --model" in run("evaluate", *scorer).stderr
    assert momentloc.inspect_run("mine")["model"] == NAME
    assert not Path("imported").exists()
    assert json.loads(run("evaluate", *scorer, "--model", NAME, "--json").stdout)["metrics"]["R1@0.5"] > 80

    (record := package / "outside-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[momentloc.models]\nmean-match = {NAME}\n")
    found = json.loads(run("search", "the light is red", *scorer, "--json").stdout)["moments"]
    server = Server(learnable_store, "--run", "mine")
    try:
        with urllib.request.urlopen(f"{server.url}api/search?sentence=the+light+is+red&top=5") as answer:
            assert [hit["video"] for hit in json.load(answer)["moments"]] == [hit["video"] for hit in found]
    finally:
        server.kill()
    swept = run("sweep", "--store", learnable_store, "--model", "mean-match", "--epochs", 1, "--out", "sweep")
    assert swept.returncode == 0 and NAME in swept.stdout


def test_a_subclass_trains_from_python_and_the_checks_can_fail(learnable_store):
    class Summing(momentloc.model_class("ctrl")):
        def loss(self, inputs):
            return super().loss(inputs) * len(inputs["position"])

    class Blind(momentloc.model_class("ctrl")):
        def project_windows(self, features):
            return super().project_windows(0 * features)

    with pytest.raises(momentloc.MomentlocError, match="mean over batch"):
        momentloc.check_model(Summing, LEARNERS["ctrl"])
    with pytest.raises(momentloc.MomentlocError, match="very plain moments"):
        momentloc.check_model(Blind, LEARNERS["ctrl"])
    trained = momentloc.train(learnable_store, model=Blind, epochs=1, settings=LEARNERS["ctrl"])
    assert momentloc.evaluate(trained, store=learnable_store)["model"].endswith("Blind")
