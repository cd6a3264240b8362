import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, TINY_MODELS, cli, cli_json, learn, refusal, sets, skip_without_download, write_video

import momentloc
from momentloc import downloads, moments, synthetic_demo
from momentloc.encoders.text.base import embed_one
from momentloc.hardware import Hardware
from momentloc.models.scorer import Video
from momentloc.runs.run import Run
from momentloc.scoring.runner import ScorerRunner

RED = "the light is red"


def rows(result):
    return [[moment["start"], moment["end"], moment["score"]] for moment in result["moments"]]


def parts_at_a_tie(found, expected):
    """Rounding may swap two spans of equal score, and NMS then keeps others. Up to there, all must agree."""
    for ours, theirs in zip(found, expected, strict=False):
        if ours != pytest.approx(theirs, abs=1e-4):
            assert ours[2] == pytest.approx(theirs[2], rel=1e-5)
            return True
    assert len(found) == len(expected)
    return False


@pytest.mark.parametrize("model", TINY_MODELS)
def test_locate_gives_what_evaluate_does_from_a_moved_run(model, runs, footage, tmp_path_factory):
    cli("evaluate", "--run", runs[model], "--write-predictions", "p.jsonl", "--precision", "fp32")
    shutil.copytree(runs[model], "moved")
    home = str(tmp_path_factory.getbasetemp()).encode()
    assert not [path for path in Path("moved").rglob("*") if path.is_file() and home in path.read_bytes()]
    ties = 0
    for line in Path("p.jsonl").read_text().splitlines():
        record = json.loads(line)
        video = footage / f"{record['vid']}.mp4"
        found = cli_json("locate", video, record["query"], "--run", "moved", "--top", 10, "--precision", "fp32")
        ties += parts_at_a_tie(rows(found), record["pred_relevant_windows"])
    assert ties <= 1  # of six queries; right scores at wrong times would part in all of them


def test_features_are_cached_until_the_file_changes(runs):
    write_video(Path("a.mp4"))
    command = "locate", "a.mp4", RED, "--run", runs["span"]
    assert ["Extracting" in cli(*command).stderr for _ in range(2)] == [True, False]
    write_video(Path("a.mp4"), seed=1)
    assert "Extracting" in cli(*command).stderr


def test_locate_cuts_clips(runs, footage):
    [moment] = cli_json("locate", footage / "v00.mp4", RED, "--run", runs["2d-tan"], "--top", 1, "--cut", "clips")[
        "moments"
    ]
    assert len(list(momentloc.read_frames(moment["clip"], 5))) / 5 == pytest.approx(
        moment["end"] - moment["start"], abs=0.2
    )


def test_sentences_and_videos_that_cannot_be_answered(runs, footage, learnable_store):
    run, video = ("--run", runs["role"]), footage / "v00.mp4"
    assert "Unknown words carry no meaning: zebra" in cli("locate", video, "red zebra", *run).stderr
    assert "No word of 'zebra!' is known" in refusal("locate", video, "zebra!", *run)
    assert "the limit is 2,000" in refusal("locate", video, "red " * 600, *run)
    assert "No such video" in refusal("locate", "gone.mp4", RED, *run)
    assert "not a readable video" in refusal("locate", footage / "annotations.csv", RED, *run)
    cli("train", "--store", learnable_store, "--out", "imported", "--epochs", 0, *sets(TINY_MODELS["2d-tan"]))
    assert "comes from imported features" in refusal("locate", video, RED, "--run", "imported")


@pytest.mark.parametrize("model", ["2d-tan", "role"])
def test_a_long_video_is_answered_in_windows_with_absolute_times(model, learnable_store):
    run = Run.load(learn(learnable_store, model))
    features = 0.2 * torch.randn(600, 6, generator=torch.Generator().manual_seed(0))
    features[:, 1] += 2
    features[426:432, :2] += torch.tensor([2, -2])
    runner = ScorerRunner.of_run(run, Hardware.choose("cpu", "fp32"))
    [windows] = runner.encode([Video("v", 600, lambda: features)])
    assert [start for start, _ in windows] == list(range(0, 577, 12))
    [found] = runner.answer([windows], [embed_one(run.embedder().encoder, RED)], 1)
    assert moments.iou(found[0, :2], np.array([426, 432])) > 0.5


def test_search_ranks_a_store_indexed_without_annotations(runs, scheduler):
    for n in range(3):
        write_video(Path(f"raw/day {n}/clip.mp4"), 20 + n)
    cli(
        "extract",
        "--dataset",
        "custom",
        "--videos",
        "raw",
        "--like",
        runs["span"],
        "--out",
        "index",
        "--scheduler",
        scheduler,
        "--precision",
        "fp32",
    )
    found = cli("search", RED, "--run", runs["span"], "--store", "index", "--top", 4, "--json", "--precision", "fp32")
    locator = momentloc.load_run(runs["span"], precision="fp32")
    each = [(m.score, f"day {n}/clip") for n in range(3) for m in locator.locate(f"raw/day {n}/clip.mp4", RED)]
    assert [(m["score"], m["video"]) for m in json.loads(found.stdout)["moments"]] == [
        (pytest.approx(score, abs=1e-5), video) for score, video in sorted(each, reverse=True)[:4]
    ]
    assert "do not compare" not in found.stderr
    assert "do not compare across videos" in cli("search", RED, "--run", runs["role"], "--store", "index").stderr
    assert "has no queries" in refusal("train", "--store", "index")


def test_the_report_is_one_file_with_the_scores(runs):
    result = cli_json("evaluate", "--run", runs["span"], "--report", "out/report.html")
    page = Path("out/report.html").read_text()
    assert f"<b>{result['metrics']['mIoU']:.2f}</b>" in page
    assert page.count('role="img"') == 5
    assert not re.search(r"https?:|<script|src=|nan", page)


@pytest.mark.slow
def test_the_readme_example_runs(footage):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    with skip_without_download():
        for name in re.findall(r"(?:timm:|hf:)([^\"]+)", example):
            downloads.from_hub(name if "/" in name else f"timm/{name}", "config.json", "")
    shutil.copytree(footage, "footage")
    write_video(Path("new.mp4"))
    Path("example.py").write_text(example)
    printed = subprocess.run([sys.executable, "example.py"], check=True, capture_output=True, text=True).stdout
    assert printed.count("Moment(video='new'") == 2


def test_importing_the_package_and_its_commands_is_light():
    code = "import sys, momentloc.cli; print({'torch', 'av', 'spacy', 'distributed', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_demo_ends_with_commands_that_work(monkeypatch, scheduler, vectors):
    monkeypatch.setattr(synthetic_demo, "VIDEOS", {"train": 3, "val": 1, "test": 1})
    monkeypatch.setattr(
        synthetic_demo, "MODELS", {name: values | {"epochs": 1} for name, values in synthetic_demo.MODELS.items()}
    )
    tiny = {"backbone": "timm:test_resnet", "weights": "random", "words": vectors, "scheduler": scheduler}
    monkeypatch.setattr(synthetic_demo, "EXTRACT", synthetic_demo.EXTRACT | tiny)
    printed = cli("demo").stdout
    assert "synthetic" in printed and printed.count("custom test: 4 of 4 queries") == len(synthetic_demo.MODELS)
    video, sentence, run = re.search(r"locate (\S+) '(.*)' --run (\S+)", printed).groups()
    assert len(cli_json("locate", video, sentence, "--run", run)["moments"]) == 5
    assert printed.endswith(f"serve --run {run}\n")


def test_demo_sentences_tell_repeats_apart():
    rng = np.random.default_rng(0)
    plans = [synthetic_demo.plan_events(rng) for _ in range(30)]
    for events in plans:
        sentences = synthetic_demo.describe(events)
        assert len(set(sentences)) == 4
        assert sum("first" in s for s in sentences[:2]) == ("again" in sentences[-1])
        edges = [
            0,
            *(edge for event in events for edge in (event.start_seconds, event.end_seconds)),
            synthetic_demo.SECONDS,
        ]
        assert edges == sorted(edges)
    assert any("again" in synthetic_demo.describe(events)[-1] for events in plans)
