"""Confidence and finding every occurrence, on imported rows whose right answers are known."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from support import cli, cli_json, refusal

import momentloc
from momentloc.encoders import phrase_bank
from momentloc.encoders.phrase_bank import PhraseBank
from momentloc.encoders.text.tower import TextTower
from momentloc.moments import unit
from momentloc.scoring.confidence import Scale, Yardstick

AXES = np.eye(16, dtype=np.float32)
WORDS = {"red": AXES[0], "green": AXES[1], "blue": AXES[2], "zxqv": AXES[15], "text": AXES[15]}
BANK = PhraseBank(names=np.concatenate([AXES[4:14], -AXES[4:14]]), sentences=AXES[14:15], nonsense=AXES[15:])
RED_STARTS = range(20, 2000, 40)  # 50 times in each of three videos


@pytest.fixture(autouse=True)
def store(isolated, image_text_model, monkeypatch):
    """Each word means one axis. Red recurs in three videos, green fills a fourth, and blue is nowhere."""

    def embed(_, sentences):
        rows = [np.full(3 if sentence == "zxqv" else 2, number) for number, sentence in enumerate(sentences)]
        return np.array([WORDS[sentence] for sentence in sentences]), rows

    monkeypatch.setattr(TextTower, "embed", embed)
    monkeypatch.setattr(TextTower, "dim", 16)
    monkeypatch.setattr(phrase_bank, "load", lambda _: BANK)
    rng = np.random.default_rng(0)
    lines = ["video,start,end,sentence,duration"]
    with h5py.File("rows.h5", "w") as file:
        for video in "a", "b", "c", "lawn":
            rows = AXES[15] + rng.normal(0, 0.02, (2000, 16)) * (np.arange(16) > 3)
            if video == "lawn":
                rows += rng.normal(0.1, 0.002, (2000, 1)) * WORDS["green"]
                lines.append("lawn,0,2000,green,2000")
            else:
                for start in RED_STARTS:
                    rows[start : start + 6] += 0.15 * WORDS["red"] + 0.3 * AXES[3]
                    lines.append(f"{video},{start},{start + 6},red,2000")
            file[video] = rows
    Path("labels.csv").write_text("\n".join(lines))
    features = "--features", "rows.h5", "--annotations", "labels.csv"
    cli("extract", "--dataset", "custom", *features, "--text-model", f"hf:{image_text_model}")


def test_all_gives_every_occurrence_and_nothing_else():
    found = cli_json("search", "red", "--all")["moments"]
    assert sorted((hit["video"], hit["start"] + 0.5) for hit in found) == [(v, s) for v in "abc" for s in RED_STARTS]
    confidences = [hit["confidence"] for hit in found]
    assert confidences == sorted(confidences, reverse=True)
    assert not any(hit["throughout"] for hit in found)


def test_a_higher_threshold_and_the_filters_give_a_part_of_them():
    library = momentloc.open_library()
    every = library.find_all("red")
    middle = every[75].confidence
    assert library.find_all("red", middle) == [hit for hit in every if hit.confidence >= middle]
    assert len(cli_json("search", "red", "--all", "--per-video", 2)["moments"]) == 6
    assert len(library.find_all("red", where=momentloc.Filter(video="b"))) == 50
    assert every[:5] == library.search("red")
    assert [hit.confidence for hit in every[:5]] == [hit.confidence for hit in library.search("red")]


def test_strict_exits_1_only_with_no_match():
    cli("search", "red", "--strict")
    cli("search", "blue")
    assert cli("search", "blue", "--strict", status=1).stdout.startswith("No match")
    assert "50% or more" in cli("search", "blue", "--all", "--strict", status=1).stdout
    assert cli_json("search", "blue", "--all") == {"moments": [], "match": False, "model": "zero-shot"}
    assert "No match" not in cli("search", "blue", "--min-confidence", 0.01, "--per-video", 1, "--strict").stdout


def test_nonsense_does_not_match_though_every_frame_scores_high_for_it():
    [hit] = momentloc.search("zxqv", top=1)["moments"]
    assert hit["score"] > 0.9 and hit["confidence"] == 0
    assert "nonsense" in cli("search", "zxqv").stderr
    assert momentloc.search("text", top=1)["match"]  # as vague, but one token


def test_hits_that_touch_are_one_occurrence():
    library = momentloc.open_library()
    pieces = library.search("green", 1000, where=momentloc.Filter(video="lawn"))
    joined = library.find_all("green")
    assert len(joined) < len(pieces)
    assert sum(hit.end - hit.start for hit in joined) == pytest.approx(sum(hit.end - hit.start for hit in pieces))
    assert not {hit.start for hit in joined} & {hit.end for hit in joined}


def test_a_word_that_fits_a_whole_video_says_so():
    assert "lawn  (fits most of the video)" in cli("search", "green", "--top", 1).stdout
    assert "fits most" not in cli("search", "red").stdout + cli("search", "blue").stdout


@pytest.mark.parametrize("seconds", [2, 6, 11.5])
def test_seconds_sets_the_length(seconds):
    for hit in cli_json("search", "red", "--seconds", seconds)["moments"]:
        assert hit["end"] - hit["start"] == pytest.approx(seconds)
        assert (hit["start"] + hit["end"]) / 2 % 40 == pytest.approx(22.5, abs=2)


def test_a_trained_run_has_the_models_confidence_and_takes_a_length():
    cli("train", "--model", "span", "--epochs", 0, "--set", "hidden=8", "--out", "run")
    library = momentloc.open_library(run="run", store=next(Path("work/stores").iterdir()))
    for hit in library.search("red", 10, seconds=4):
        shows_red = hit.video != "lawn" and any(start < hit.end and hit.start < start + 6 for start in RED_STARTS)
        assert hit.end - hit.start == pytest.approx(4)
        assert shows_red or hit.confidence < 0.9
    assert library.find_all("blue") == []


def test_mistakes_are_named(learnable_store):
    assert "Leave out --top" in cli("search", "red", "--all", "--top", 3, status=2).stderr
    assert "range" in cli("search", "red", "--min-confidence", 80, status=2).stderr
    assert "above 0" in refusal("search", "red", "--min-confidence", "nan")
    assert "above 0" in refusal("search", "red", "--seconds", "inf")
    assert "no confidence" in refusal("search", "--image", "a.png", "--all")
    cli("train", "--store", learnable_store, "--model", "span", "--epochs", 0, "--set", "hidden=8", "--out", "run")
    for flag in "--all", "--strict":
        assert "no confidence" in refusal("search", "red", "--run", "run", "--store", learnable_store, flag)


def test_confidence_does_not_depend_on_a_models_scale_and_more_footage_needs_a_higher_score():
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.01, (5000, 16)) * (np.arange(16) < 15)

    def confidence(frame_count, scale):
        yardstick = Yardstick.measure(BANK, unit(AXES[15] + scale * noise[:frame_count]))
        return Scale(yardstick, wordiness=0, best_score=0.025 * scale).confidence(0.025 * scale)

    assert confidence(100, 1) == pytest.approx(confidence(100, 3), abs=0.01)
    assert confidence(10, 1) > 0.5 > confidence(5000, 1)
