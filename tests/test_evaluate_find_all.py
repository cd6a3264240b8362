"""`evaluate --find-all`, against answers that were worked out on paper."""

import json
from pathlib import Path

import pytest
from known_rows import LABELS, LONG_SENTENCE, extract_known_rows
from released import format_2
from support import cli, cli_json, refusal

import momentloc
from momentloc import Moment
from momentloc.encoders.text.tower import TextTower
from momentloc.metrics import occurrences
from momentloc.metrics.occurrences import HitKind

RIGHT, REPEAT, FALSE_ALARM = HitKind.RIGHT, HitKind.REPEAT, HitKind.FALSE_ALARM


@pytest.fixture
def store(image_text_model, monkeypatch):
    return extract_known_rows(image_text_model, monkeypatch)


def test_each_moment_is_found_once_and_a_repeat_counts_neither_way():
    labelled = {"a": [(0, 10), (20, 30)], "b": [(5, 6), (50, 60)]}
    spans = [("a", 9, 12), ("c", 0, 10), ("a", 0, 5), ("a", 10, 20), ("b", 0, 40), ("a", 8, 21)]
    kinds = occurrences.classify([Moment(*span, score=0) for span in spans], labelled)
    assert kinds == [RIGHT, FALSE_ALARM, REPEAT, FALSE_ALARM, RIGHT, RIGHT]
    assert occurrences.average_precision(kinds, 4) == 52.5  # (1/1 + 2/4 + 3/5 + 0) / 4
    assert occurrences.at_threshold(kinds, 4, searched_hours=0.5) == {
        "found": 3, "false_alarms": 2, "precision": 60, "recall": 75, "false_alarms_per_hour": 4,
    }  # fmt: skip


def test_a_hit_on_two_moments_finds_the_one_that_it_fits_best():
    hits = [Moment("a", 8, 30, score=1), Moment("a", 25, 28, score=0)]
    assert occurrences.classify(hits, {"a": [(0, 10), (20, 30)]}) == [RIGHT, REPEAT]


def test_with_no_hit_there_is_no_precision():
    assert occurrences.average_precision([], 2) == 0
    assert occurrences.at_threshold([], 2, searched_hours=1)["precision"] is None


def test_the_scores_of_known_rows(store):
    result = cli_json("evaluate", "--find-all")
    scores = result.pop("find_all")
    assert result == cli_json("evaluate")
    # Of the 15-minute videos, the two of the test split and the unlabelled one count.
    assert (scores["videos"], scores["hours"], scores["seen_in_training"]) == (3, 0.75, 0)

    # Red's hits, best first: right, the unlabelled video's, right, right. Its fourth label shows nothing.
    red, green = scores["sentences"]
    assert (red["sentence"], red["moments"]) == ("red", 4)
    assert red["at_threshold"] == {
        "found": 3, "false_alarms": 1, "precision": 75, "recall": 75, "false_alarms_per_hour": 1.3333,
    }  # fmt: skip
    assert red["average_precision"] == 60.42  # (1/1 + 2/3 + 3/4 + 0) / 4
    assert (green["average_precision"], green["at_threshold"]["precision"]) == (100, 100)
    assert scores["average_precision"] == 80.21
    assert scores["at_threshold"] == {
        "found": 4, "false_alarms": 1, "precision": 80, "recall": 80, "false_alarms_per_hour": 0.6667,
    }  # fmt: skip
    lines = [line.split() for line in cli("evaluate", "--find-all").stdout.splitlines()]
    assert ["red", "4", "60.42", "75.00", "75.00", "1.33"] in lines


def test_the_threshold_passes_the_hits_of_search_all(image_text_model, monkeypatch):
    extract_known_rows(image_text_model, monkeypatch, [*LABELS[:-1], "taught,100,106,red,test"])
    hits = momentloc.open_library().find_all("red")
    counts = []
    for threshold in hits[0].confidence, hits[-1].confidence:
        passed = momentloc.evaluate(min_confidence=threshold)["find_all"]["sentences"][0]["at_threshold"]
        counts.append(passed["found"] + passed["false_alarms"])
    assert counts == [1, len(hits)]


def test_stored_sentences_are_not_embedded_again(store, monkeypatch):
    monkeypatch.delattr(TextTower, "embed")
    assert momentloc.evaluate(find_all=True)["find_all"]["at_threshold"]["found"] == 4


@pytest.mark.parametrize("words", ["the model's", "static"])
def test_a_trained_run_has_a_threshold_and_warns_of_its_videos(words, image_text_model, vectors, monkeypatch):
    options = ["--words", vectors] if words == "static" else []
    labels = [*LABELS, "spare,100,106,red,train"]
    store = extract_known_rows(image_text_model, monkeypatch, labels, *options)
    cli("train", "--model", "span", "--epochs", 0, "--set", "hidden=8", "--out", "run")
    result = cli("evaluate", "--run", "run", "--store", store, "--split", "val", "--find-all", "--json")
    scores = json.loads(result.stdout)["find_all"]
    assert (scores["videos"], scores["seen_in_training"], scores["min_confidence"]) == (1, 1, 0.5)
    assert scores["at_threshold"]["recall"] == 100 * scores["at_threshold"]["found"]
    assert scores["average_precision"] > 0
    assert "1 of the 1 video to search trained the run" in result.stderr


def test_an_adapted_run_is_scored_as_itself_and_warns_of_its_videos(monkeypatch):
    format_2.unpack(monkeypatch)
    command = "evaluate", "--store", "library", "--split", "train", "--find-all"
    result = cli(*command, "--json")
    adapted = json.loads(result.stdout)["find_all"]
    zero_shot = cli_json(*command, "--zero-shot")["find_all"]
    assert adapted["seen_in_training"] > zero_shot["seen_in_training"] == 0
    assert adapted["sentences"] != zero_shot["sentences"]
    assert "videos to search trained the run" in result.stderr


def test_without_a_confidence_there_is_only_average_precision(learnable_store):
    cli("train", "--store", learnable_store, "--model", "span", "--epochs", 0, "--set", "hidden=8", "--out", "run")
    command = "evaluate", "--run", "run", "--store", learnable_store, "--find-all"
    scores = cli_json(*command)["find_all"]
    assert (scores["min_confidence"], scores["at_threshold"]) == (None, None)
    assert 0 < scores["average_precision"] <= 100
    printed = cli(*command).stdout
    assert "only AP" in printed and "recall" not in printed


def test_the_text_lists_a_dozen_sentences_and_json_all(image_text_model, monkeypatch):
    more = [f"first,{number},{number + 1},{LONG_SENTENCE} {number},test" for number in range(13)]
    extract_known_rows(image_text_model, monkeypatch, LABELS + more)
    assert len(cli_json("evaluate", "--find-all")["find_all"]["sentences"]) == 15
    printed = cli("evaluate", "--find-all").stdout
    assert "and 3 more" in printed
    assert printed.count(f"{LONG_SENTENCE[:37]}...") == 11


def test_mistakes_are_named():
    assert "above 0" in refusal("evaluate", "--min-confidence", "nan")
    assert "range" in cli("evaluate", "--min-confidence", 80, status=2).stderr
    Path("answers.jsonl").touch()
    assert "--find-all is for" in refusal(
        "evaluate", "--find-all", "--predictions", "answers.jsonl", "--dataset", "custom"
    )
