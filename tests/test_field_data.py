"""Published features, leaks between benchmarks, and the files that official evaluators read."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import TINY_MODELS, cli, cli_json, refusal, sets

from momentloc.datasets import Convention, Query
from momentloc.metrics import measures
from momentloc.store.reader import Store


def test_highlight_and_length_metrics_are_the_official_ones(data):
    source = "--dataset", "qvhighlights", "--annotations", data / "annotations/qvhighlights", "--split", "val"
    ours = cli_json("evaluate", "--predictions", data / "predictions/qvhighlights_val.jsonl", *source)["metrics"]
    official = json.loads((data / "predictions/qvhighlights_val_metrics.json").read_text())["brief"]
    names = {f"mAP-{length}": f"MR-{length}-mAP" for length in ("short", "middle", "long")}
    names |= {name.replace("-min", ""): name for name in official if name.startswith("HL")}
    assert {name: ours[name] for name in names} == pytest.approx({a: official[b] for a, b in names.items()}, abs=0.011)


def test_discounted_recall():
    query, rows = Query(0, "v", "s", ((2, 8),), 10), np.array([[3, 10, 0.9], [2, 8, 0.1]])
    scores = measures.score([rows], [query], Convention((0.5, 0.7), discounted=True))
    assert (scores["dR1@0.5"], scores["dR1@0.7"], scores["dR5@0.7"]) == (72, 0, 100)


@pytest.mark.slow
def test_a_charades_run_has_seen_most_of_charades_cd(data):
    ids = {line[:5] for file in (data / "annotations/charades").glob("*.txt") for line in file.open()}
    with h5py.File("features.h5", "w") as file:
        for video, rows in zip(sorted(ids), np.random.default_rng(0).random((len(ids), 4, 2)), strict=True):
            file[video] = rows
    for name in "charades", "charades-cd":
        source = "--features", "features.h5", "--words", data / "glove/glove.6B.300d.charades.txt"
        cli("extract", "--dataset", name, "--annotations", data / "annotations" / name, *source, "--out", name)
    cli("train", "--store", "charades", "--model", "mcn", "--epochs", 0, "--out", "run", *sets(TINY_MODELS["mcn"]))
    result = cli_json("evaluate", "--run", "run", "--store", "charades-cd", "--split", "test_ood")
    assert (result["queries"], result["seen_in_training"]) == (3375 - 3, 2633 - 3)  # three moments are empty
    table = cli_json("table", "run", "--store", "charades", "--published")
    [paper] = [row for row in table["rows"] if row["name"] == "2D-TAN Pool (Zhang et al. 2020)"]
    assert paper["marks"] == ["p", "n"] and paper["cells"]["charades test, 3,720 queries"]["R1@0.5"]["mean"] == 39.7


def test_joined_features_precomputed_words_and_predict():
    rng, records = np.random.default_rng(0), []
    for folder in "slowfast", "clip", "words", "labels":
        Path(folder).mkdir()
    for n in range(6):
        for folder, shape in ("slowfast", (10, 3)), ("clip", (11, 2)):
            np.savez(f"{folder}/v{n}.npz", features=rng.random(shape))
        np.savez(f"words/qid{n}.npz", pooler_output=rng.random(4), last_hidden_state=rng.random((3, 4)))
        records.append({"qid": n, "vid": f"v{n}", "query": f"event {n}", "duration": 20})
    answered = [json.dumps(record | {"relevant_windows": [[2, 8]]}) for record in records]
    Path("labels/highlight_train_release.jsonl").write_text("\n".join(answered[:4]))
    Path("labels/highlight_val_release.jsonl").write_text("\n".join(answered[4:]))
    source = "--dataset", "qvhighlights", "--annotations", "labels"
    cli("extract", *source, "--features", "slowfast", "--features", "clip", "--words", "words", "--out", "work/store")
    store = Store(Path("work/store"))
    joined, parts = store.features("v1"), [np.load(f"{name}/v1.npz")["features"][:10] for name in ("slowfast", "clip")]
    np.testing.assert_allclose(joined, np.hstack([x / np.linalg.norm(x, axis=1)[:, None] for x in parts]), rtol=1e-5)
    words = store.words(store.sentences(store.text)["event 2"])
    np.testing.assert_allclose(words, np.load("words/qid2.npz")["last_hidden_state"], rtol=1e-3)

    cli("train", "--model", "span", "--epochs", 1, *sets(TINY_MODELS["span"]))
    Path("asked.jsonl").write_text("\n".join(map(json.dumps, records[4:])))
    cli("predict", "--queries", "asked.jsonl", "--out", "answers.jsonl")
    lines = [json.loads(line) for line in Path("answers.jsonl").read_text().splitlines()]
    assert [(line["qid"], line["vid"], len(line["pred_saliency_scores"])) for line in lines] == [
        (4, "v4", 10),
        (5, "v5", 10),
    ]
    assert cli_json("evaluate", "--predictions", "answers.jsonl", *source)["metrics"] == cli_json("evaluate")["metrics"]
    assert "nothing can embed" in refusal("search", "something new")
    assert refusal("predict", "--queries", "asked.jsonl", "--out", "asked.jsonl")
    assert len(Path("asked.jsonl").read_text().splitlines()) == 2
