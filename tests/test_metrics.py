import json
from pathlib import Path

import numpy as np
import pytest
from support import cli, cli_json, refusal

from momentloc import moments
from momentloc.datasets import Convention, Query
from momentloc.metrics import measures, statistics


def official(data, name, split):
    return "--dataset", name, "--annotations", data / "annotations" / name, "--split", split


def test_the_convention_decides_an_iou_at_the_threshold():
    query, rows = Query(0, "v", "s", ((0, 4),)), np.array([[0, 2, 0.9], [0, 4, 0.1]])
    strict, inclusive = (measures.per_query([rows], [query], Convention((0.5,), flag)) for flag in (False, True))
    assert measures.percentages(strict) == {"R1@0.5": 0, "R5@0.5": 100, "mIoU": 50}
    assert inclusive["R1@0.5"] == 1


def test_average_precision_matches_each_truth_once():
    rows = np.array([[0, 2, 0.9], [0, 2, 0.8], [5, 8, 0.7]])
    assert measures.average_precision(rows, np.array([[0, 2], [5, 8]])) == pytest.approx((1 + 2 / 3) / 2)


def test_didemo_rule_averages_the_three_best_annotators():
    votes = np.array([[0, 5], [0, 5], [0, 10], [25, 30]])
    rows = np.array([[0.4, 5.2, 3], [0, 5, 2], [10, 15, 1], [0, 10, 0]])
    assert measures.didemo_rule(rows, votes, moments.chunk_runs(6, 5)) == pytest.approx(
        ((1 + 1 + 3) / 3, (1 + 1 + 0.5) / 3)
    )


@pytest.mark.parametrize(
    ("clips", "row"), [(16, [97.16, 93.58, 89.14]), (32, [99.10, 96.88, 94.38]), (64, [99.84, 98.94, 97.34])]
)
def test_ceiling_is_table_4(data, clips, row):
    file = data / "annotations" / "activitynet" / "test.json"
    result = cli_json("baselines", "--dataset", "activitynet", "--annotations", file, "--set", f"clips={clips}")
    assert [result["ceiling"][f"R1@{iou}"] for iou in (0.3, 0.5, 0.7)] == pytest.approx(row, abs=0.02)
    assert "prior" not in result


def test_prior_on_charades(data):
    assert cli_json("baselines", *official(data, "charades", "test"))["prior"]["R1@0.5"] == pytest.approx(
        30.7, abs=0.05
    )


def test_qvhighlights_official_scores(data):
    file = data / "predictions" / "qvhighlights_val.jsonl"
    found = cli_json("evaluate", "--predictions", file, *official(data, "qvhighlights", "val"))["metrics"]
    expected = {"R1@0.5": 53.94, "R1@0.7": 34.84, "mAP": 32.20, "mAP@0.5": 54.96, "mAP@0.75": 31.01}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.01)


def test_didemo_first_chunk(data):
    records = json.loads((data / "annotations" / "didemo" / "val_data.json").read_text())
    lines = [{"qid": r["annotation_id"], "vid": r["video"], "pred_relevant_windows": [[0, 5, 1]]} for r in records]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    found = cli_json("evaluate", "--predictions", "p.jsonl", *official(data, "didemo", "val"))["metrics"]
    assert (found["Rank@1"], found["mIoU"]) == pytest.approx((18.68, 25.22), abs=0.01)


def test_absent_predictions_are_misses_and_foreign_ones_are_refused():
    Path("charades_sta_test.txt").write_text("AAAAA 5 1##empty.\nAAAAA 0 4##one.\nBBBBB 0 4##two.\n")
    command = "evaluate", "--predictions", "p.jsonl", "--dataset", "charades", "--annotations", "."
    Path("p.jsonl").write_text('{"qid": "1", "vid": "AAAAA", "pred_relevant_windows": [[0, 4, 1]]}')
    result = cli(*command, "--json")
    assert json.loads(result.stdout)["metrics"]["mIoU"] == 50
    assert "No prediction for 1 of 2 queries" in result.stderr
    Path("p.jsonl").write_text('{"qid": 1, "vid": "BBBBB", "pred_relevant_windows": [[0, 4, 1]]}')
    assert "qid 1 is about AAAAA" in refusal(*command)


def test_intervals_resample_videos_not_queries():
    hits = np.arange(400.0) % 2
    alone = statistics.intervals({"m": hits}, [str(n) for n in range(400)])["m"]
    repeated = statistics.intervals({"m": hits.repeat(9)}, [str(n // 9) for n in range(3600)])["m"]
    assert alone == repeated == pytest.approx([50 - 4.9, 50 + 4.9], abs=0.5)


def test_paired_test_gives_the_exact_sign_probability():
    differences = {"wins": np.ones(10), "ties": np.zeros(10)}
    found = statistics.paired_p_values(differences, [str(n // 2) for n in range(10)])
    assert found == pytest.approx({"wins": 2 / 2**5, "ties": 1}, abs=0.008)


@pytest.mark.parametrize("videos", [1, 9, 10])
def test_an_interval_from_a_few_videos_comes_with_a_warning(videos, caplog):
    statistics.intervals({"m": np.ones(30)}, [str(n % videos) for n in range(30)])
    assert ("too narrow" in caplog.text) == (videos < 10)


def test_predictions_follow_their_sentences_when_the_rows_are_sorted():
    rows = ["a,0,2,one,test", "a,4,6,two,test", "a,8,9,three,test"]
    lines = [
        {"qid": n, "vid": "a", "query": f"{text.title()}.", "pred_relevant_windows": [[int(start), int(end), 1]]}
        for n, (_, start, end, text, _) in enumerate(row.split(",") for row in rows)
    ]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    command = "evaluate", "--predictions", "p.jsonl", "--dataset", "custom", "--annotations", "a.csv"
    Path("a.csv").write_text("\n".join(["video,start,end,sentence,split", *rows[::-1]]))
    assert cli_json(*command)["metrics"]["mIoU"] == 100
    assert "matched 2 predictions by video and sentence" in cli(*command).stderr
    Path("a.csv").write_text(Path("a.csv").read_text().replace("two", "other"))
    assert "line 2: qid 1 is 'other', not 'Two.'" in refusal(*command)
