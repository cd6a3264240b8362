"""Stores and runs that earlier releases wrote still open, answer, resume and grow."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, TINY_BACKBONE, cli, cli_json, features_of, write_video

import momentloc

RELEASE = ROOT / "tests" / "released" / "f2279bd"
ANSWERS = json.loads((RELEASE / "answers.json").read_text())
RUNS = {"2d-tan": "store", "role": "store", "span": "store", "span-bert": "imported"}
SENTENCE = "the light is red"
FP32 = "--precision", "fp32", "--device", "cpu"


@pytest.fixture(autouse=True)
def released(isolated):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    for entry in json.loads(Path("store/manifest.json").read_text())["videos"].values():
        modified = int(entry["stamp"].partition(":")[2])  # git keeps no times
        os.utime(Path("footage", entry["file"]), ns=(modified, modified))


def assert_holds(found, released, place="answer"):
    """Later releases may add keys, and numbers may differ by rounding."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), place
        for ours, theirs in zip(found, released, strict=True):
            assert_holds(ours, theirs, place)
    else:
        assert found == (pytest.approx(released, abs=2e-4) if isinstance(released, float) else released), place


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("store", ["store", "imported"])
def test_a_store_opens_whole(store):
    assert_holds(cli_json("inspect", store, "--verify"), ANSWERS[store] | {"damaged": {}})


def assert_answers(run, store):
    known, place = ANSWERS[run], ("--run", run, "--store", store, *FP32)
    assert_holds(cli_json("inspect", run), known["inspect"])
    assert_holds(cli_json("evaluate", *place), known["evaluate"])
    assert_holds(cli_json("search", SENTENCE, *place), known["search"])
    library = momentloc.load_run(run, device="cpu", precision="fp32").open_store(store)
    assert_holds(library.video(next(iter(library.durations))).explain(SENTENCE), known["explain"])
    assert_holds(library.results(), known["results"])


@pytest.mark.parametrize(("run", "store"), RUNS.items())
def test_a_run_answers_as_it_did_and_reading_changes_nothing(run, store):
    before = contents(run) | contents(store)
    assert_answers(run, store)
    if store == "store":
        assert_holds(cli_json("locate", "footage/v04.mp4", SENTENCE, "--run", run, *FP32), ANSWERS[run]["locate"])
    assert contents(run) | contents(store) == before


@pytest.mark.parametrize(("run", "store"), RUNS.items())
def test_a_run_resumes_as_it_did(run, store):
    cli("train", "--store", store, "--out", run, "--resume", "--epochs", 3, *FP32)
    assert cli_json("inspect", run)["history"][2]["loss"] == pytest.approx(ANSWERS[run]["third_epoch_loss"], rel=1e-4)


def test_a_store_grows_by_the_command_that_made_it(scheduler):
    before = features_of(Path("store"))
    write_video(Path("footage/new.mp4"), 9)
    with Path("footage/annotations.csv").open("a") as file:
        file.write("\nnew,0,2,a red light,extra")
    source = "--dataset", "custom", "--videos", "footage", "--words", "features/words.txt"
    assert (
        "Extracting 1 video;"
        in cli("extract", *source, *TINY_BACKBONE, "--scheduler", scheduler, "--out", "store").stderr
    )
    after = features_of(Path("store"))
    assert len(after) == 6 and all((after[video] == rows).all() for video, rows in before.items())
    assert_holds(cli_json("evaluate", "--run", "span", "--store", "store", *FP32), ANSWERS["span"]["evaluate"])
    cli("train", "--store", "store", "--out", "span", "--resume", "--epochs", 3, *FP32)
    assert cli_json("inspect", "span")["history"][2]["loss"] == pytest.approx(
        ANSWERS["span"]["third_epoch_loss"], rel=1e-4
    )


def test_a_run_accepts_a_new_store_of_the_same_recipe():
    source = "--dataset", "custom", "--features", "features/features.h5", "--words", "hf:bert"
    cli("extract", *source, "--out", "again")
    assert_answers("span-bert", "again")


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_migration_killed_at_any_step_loses_nothing(renames):
    """It changes the folder by two renames. The process dies before the first, between them, or after both."""
    code = f"""
import os, pathlib, momentloc
done, replace = [], pathlib.Path.replace
def counted(*paths):
    if {renames} == 0:
        os._exit(9)
    done.append(replace(*paths))
    if len(done) == {renames}:
        os._exit(9)
pathlib.Path.replace = counted
momentloc.prune("store")"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    for format_ in 3 if renames == 2 else 1, 3:
        assert json.loads(Path("store/manifest.json").read_text())["format"] == format_
        assert_holds(cli_json("inspect", "store", "--verify"), ANSWERS["store"])
        assert_answers("span", "store")
        momentloc.prune("store")


def test_a_file_renamed_before_the_migration_keeps_its_features(scheduler):
    os.rename("footage/v04.mp4", "footage/last.mp4")
    source = "--dataset", "custom", "--videos", "footage", "--words", "features/words.txt", "--out", "store"
    assert "No video is new" in cli("extract", *source, *TINY_BACKBONE, "--scheduler", scheduler).stderr
    assert list(cli_json("inspect", "store")["videos"]) == ["last", "v00", "v01", "v02", "v03"]
    assert_holds(
        cli_json("evaluate", "--run", "span", "--store", "store", *FP32)["metrics"],
        ANSWERS["span"]["evaluate"]["metrics"],
    )


def test_hdr_features_of_format_1_are_made_again(scheduler, data):
    shutil.copy(data / "camera-videos" / "phone_hlg.MOV", "footage/v04.mp4")
    manifest, status = json.loads(Path("store/manifest.json").read_text()), os.stat("footage/v04.mp4")
    manifest["videos"]["v04"]["stamp"] = f"{status.st_size}:{status.st_mtime_ns}"
    Path("store/manifest.json").write_text(json.dumps(manifest))
    source = "--dataset", "custom", "--videos", "footage", "--words", "features/words.txt", "--out", "store"
    assert "Extracting 1 video;" in cli("extract", *source, *TINY_BACKBONE, "--scheduler", scheduler).stderr
    assert cli_json("inspect", "store")["hdr"] == ["v04"]
