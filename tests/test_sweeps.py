import csv
import json
import shutil
import statistics
import subprocess
from pathlib import Path

import psutil
import pytest
from support import PROGRAM, ROOT, cli, cli_json, refusal, wait_for

import momentloc
from momentloc import datasets
from momentloc.experiments.sweeps import table_formats
from momentloc.experiments.sweeps import trials as planning

SWEEP = [
    *("sweep", "--model", "mcn", "--model", "role", "--seeds", "0,1", "--epochs", "3", "--vary", "ablation=none,eq"),
    *("--set", "hidden=8", "--set", "mlp_size=16", "--set", "attention_size=8", "--set", "mcn.lr=0.01"),
    *("--precision", "fp32"),
]
NAMES = ["mcn", "role ablation=eq", "role ablation=none"]


@pytest.fixture(scope="module")
def swept(learnable_store, scheduler, tmp_path_factory):
    cli(*SWEEP, "--store", learnable_store, "--scheduler", scheduler, "--out", out := tmp_path_factory.mktemp("sweep"))
    return out


def test_a_table_has_the_mean_and_spread_of_each_set_up(swept, learnable_store):
    table = cli_json("table", swept)
    assert [row["name"] for row in table["rows"]] == [*NAMES, "prior (no video)", "whole video"]
    scores = [momentloc.evaluate(swept / f"mcn/seed{n}", store=learnable_store, precision="fp32") for n in (0, 1)]
    values, [cells] = [each["metrics"]["mIoU"] for each in scores], table["rows"][0]["cells"].values()
    assert cells["mIoU"] == pytest.approx(
        {"mean": statistics.mean(values), "spread": statistics.stdev(values)}, abs=0.01
    )
    listed = cli_json("inspect", swept)["runs"]
    assert [(run["name"], run["seed"]) for run in listed] == [(name, seed) for name in NAMES for seed in (0, 1)]
    assert "--set=lr=0.01" in momentloc.inspect_run(swept / "mcn/seed0")["command"]
    assert momentloc.inspect_run(listed[-1]["path"])["training"]["lr"] != 0.01

    both = cli_json("table", swept / "mcn", "--store", learnable_store, "--split", "test", "--split", "train")
    assert list(both["columns"]) == ["custom test, 30 queries", "custom train, 90 queries"]
    assert both["rows"][0]["marks"] == ["*"]
    compared = cli_json(
        "compare", swept / "mcn", swept / "role_ablation=eq", "--store", learnable_store, "--precision", "fp32"
    )
    assert (compared["runs"], compared["first"]["mIoU"]) == ([2, 2], pytest.approx(cells["mIoU"]["mean"], abs=0.01))
    assert "mixes" in refusal("compare", swept, swept / "mcn")


@pytest.mark.slow
def test_a_sweep_that_is_killed_and_rerun_gives_the_same_table(swept, learnable_store, scheduler):
    command = [*SWEEP, "--store", learnable_store, "--out", "again"]
    process = psutil.Popen([*PROGRAM, *command, "--workers", "1"], stderr=subprocess.DEVNULL)
    wait_for(lambda: len(list(Path("again").glob("*/*/last.safetensors"))) >= 2)
    for member in [*process.children(recursive=True), process]:
        member.kill()
    process.wait()
    assert len(list(Path("again").glob("*/*/scores.json"))) < 6
    assert "done before" in cli(*command, "--scheduler", scheduler).stderr
    assert cli_json("table", "again") == cli_json("table", swept)


def test_a_failed_run_does_not_stop_the_rest(learnable_store, scheduler):
    sweep = "sweep", "--store", learnable_store, "--scheduler", scheduler, "--model", "ctrl", "--out", "out"
    result = cli(*sweep, "--epochs", 2, "--set", "hidden=4", "--vary", "lr=1e30,0.01", status=1)
    assert "lr=1e30/seed0 failed" in result.stderr and "1 run failed" in result.stderr
    assert [row["seeds"] for row in cli_json("table", "out")["rows"]] == [1, 0, 0]
    assert "hiden" in refusal(*sweep, "--set", "hiden=4")
    assert "--seeds" in refusal(*sweep, "--seeds", "0-2")


def test_names_stay_text_in_every_format(swept):
    table, name = momentloc.table(swept), r"=a_b & 5% \input{x} | [c] <i> ~^#$"
    table["rows"][0]["name"] = name
    rows = list(csv.reader(table_formats.comma_separated(table).splitlines()))
    [cells] = table["rows"][0]["cells"].values()
    assert rows[1][:3] == [f"'{name}", "2", str(next(iter(cells.values()))["mean"])]
    assert len({line.replace(r"\|", "").count("|") for line in table_formats.markdown(table).splitlines()}) == 1
    latex = table_formats.latex(table)
    assert r"a\_b \& 5\% \textbackslash{}input\{x\}" in latex
    cli("table", swept, "--export", "table.tex")
    assert Path("table.tex").read_text() == table_formats.latex(momentloc.table(swept))
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(
            rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{latex}\end{{document}}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdin=subprocess.DEVNULL)


def test_a_run_knows_its_videos_by_content(runs, footage, footage_store, extract):
    assert cli_json("evaluate", "--run", runs["span"], "--store", footage_store)["seen_in_training"] == 0
    Path("other").mkdir()
    for old, new in ("v00", "renamed"), ("v07", "v01"):
        shutil.copy(footage / f"{old}.mp4", f"other/{new}.mp4")
    Path("other/annotations.csv").write_text("video,start,end,sentence,split\nrenamed,0,2,red,test\nv01,0,6,red,test")
    cli(*extract, "--dataset", "custom", "--videos", "other", "--out", "store")
    result = cli("evaluate", "--run", runs["span"], "--store", "store", "--json", "--write-predictions", "out.jsonl")
    assert "1 of 2 queries are on videos that trained" in result.stderr
    scores, lines = json.loads(result.stdout), Path("out.jsonl").read_text().splitlines()
    start, end, _ = json.loads(lines[1])["pred_relevant_windows"][0]
    assert (scores["seen_in_training"], scores["unseen"]["mIoU"]) == (
        1,
        pytest.approx(100 * (end - start) / 6, abs=0.1),
    )
    shutil.copytree(runs["span"], "older", ignore=shutil.ignore_patterns("videos.json"))
    assert cli_json("evaluate", "--run", "older", "--store", "store")["seen_in_training"] is None


def test_a_config_file_is_for_the_model_that_it_names():
    configs = [ROOT / f"configs/2d-tan/tacos-{kind}.toml" for kind in ("pool", "conv")]
    trials = planning.plan(["2d-tan", "mcn", "role"], configs, {}, {}, [0], datasets.get("tacos"), Path())
    assert {trial.path.parent.name: trial.settings.get("nms") for trial in trials} == {
        "2d-tan_tacos-pool": None, "2d-tan_tacos-conv": 0.5, "mcn": None, "role": None,
    }  # fmt: skip
