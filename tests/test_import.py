import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import cli, cli_json, features_of, refusal

ROWS = np.random.default_rng(0).random((6, 4))


@pytest.fixture
def command(vectors):
    return "extract", "--words", vectors, "--out", "store"


def annotate(duration="12"):
    Path("annotations.csv").write_text(
        f"video,start,end,sentence,duration\na.1,0,2,red,{duration}\nb,0,2,blue,{duration}\n"
    )


@pytest.mark.parametrize(
    ("dataset", "file", "record", "key", "rows", "duration"),
    [
        ("tacos", "test.json", {"s30-d52.avi": {"fps": 30, "num_frames": 90}}, "s30-d52.avi", 6, 3),
        ("activitynet", "val_2.json", {"v_abc": {"duration": 8}}, "v_abc/c3d_features", 6, 8),
        ("charades-cd", "charades_val.json", {"AB123": {"video_duration": 1}}, "AB123", 6, 1),
        (
            "didemo",
            "val_data.json",
            [{"video": "1@N0_a.", "num_segments": 5, "annotation_id": 1, "description": "red", "times": [[0, 0]]}],
            "1@N0_a.",
            5,
            25,
        ),
    ],
)
def test_hdf5_layouts(command, dataset, file, record, key, rows, duration):
    if isinstance(record, dict):
        record = {video: entry | {"timestamps": [[0, 1]], "sentences": ["red"]} for video, entry in record.items()}
    Path(file).write_text(json.dumps(record))
    with h5py.File("f.hdf5", "w") as features:
        features.create_dataset(key, data=ROWS, compression="gzip")
    cli(*command, "--dataset", dataset, "--features", "f.hdf5")
    store = cli_json("inspect", "store")
    assert store["recipe"]["origin"] == "imported"
    assert store["videos"] == {key.split("/")[0]: {"clips": rows, "duration": duration}}
    np.testing.assert_allclose(*features_of(Path("store")).values(), ROWS[:rows], rtol=1e-6)


def test_folders_of_arrays_with_a_rate(command):
    Path("f").mkdir()
    np.savez("f/a.1.npz", features=ROWS, other=[1])
    np.save("f/b.npy", ROWS[:3].astype(np.float16))
    annotate(duration="")
    arguments = *command, "--dataset", "custom", "--features", "f", "--annotations", "annotations.csv"
    assert "--rate" in refusal(*arguments)
    cli(*arguments, "--rate", 0.5)
    assert cli_json("inspect", "store")["videos"] == {
        "a.1": {"clips": 6, "duration": 12},
        "b": {"clips": 3, "duration": 6},
    }


@pytest.mark.parametrize(
    ("bad", "reason"), [(ROWS * np.nan, "NaN"), (ROWS[:, :3], "3 channels"), (ROWS[0], "shape"), (ROWS[:0], "shape")]
)
def test_one_bad_array_costs_one_video(command, bad, reason):
    annotate()
    with h5py.File("f.h5", "w") as features:
        features["a.1"], features["b"] = ROWS, bad
    cli(*command, "--dataset", "custom", "--features", "f.h5")
    store = cli_json("inspect", "store")
    assert list(store["videos"]) == ["a.1"]
    assert reason in store["failed"]["b"]


def test_no_matching_id_shows_one_from_each_side(command):
    annotate()
    with h5py.File("f.h5", "w") as features:
        features["zebra"] = ROWS
    assert "they name 'a.1', and it has 'zebra'" in refusal(*command, "--dataset", "custom", "--features", "f.h5")
