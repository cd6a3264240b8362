"""Every dataset, under its real file and video names, through extract, train and evaluate."""

import json
from pathlib import Path

import pytest
from support import TINY_MODELS, cli, cli_json, sets, write_video

from momentloc import datasets

SENTENCE = "The light is red."
# Video n: its id in the annotations, and the file on disk.
NAMES = {
    "charades": lambda n: (f"AB{n}CD", f"AB{n}CD.mp4"),
    "charades-cd": lambda n: (f"AB{n}CD", f"Charades_v1_480/AB{n}CD.mp4"),
    "activitynet": lambda n: (
        f"v_v_cdefghij{n}",
        ["train/v_v_cdefghij{}.mp4", "v_cdefghij{}.mkv", "a/b/v_cdefghij{}.webm"][n % 3].format(n),
    ),
    "tacos": lambda n: (f"s1{n}-d26.avi", f"s1{n}-d26-cam-002.avi"),
    "didemo": lambda n: (name := f"1@N0{n}_42_ab." + ["", "3gp", "mov"][n % 3], name + ["", ".mp4"][n % 2]),
    "qvhighlights": lambda n: (f"j7rJ{n}_360.0_510.0", f"j7rJ{n}_360.0_510.0.mp4"),
    "custom": lambda n: (f"day {n}/clip", f"day {n}/clip.MOV"),
}


def annotation_text(name, ids):
    if name == "charades":
        return "".join(f"{video} 0.0 5.0##{SENTENCE}\n" for video in ids)
    if name == "custom":
        return "video,start,end,sentence\n" + "".join(f"{video},0,00:05,{SENTENCE}\n" for video in ids)
    if name == "didemo":
        record = {"description": SENTENCE, "num_segments": 2, "times": [[0, 0], [0, 0], [0, 1], [0, 0]]}
        return json.dumps([record | {"video": video, "annotation_id": 9 + n} for n, video in enumerate(ids)])
    if name == "qvhighlights":
        record = {"query": SENTENCE, "duration": 10, "relevant_windows": [[0, 4], [6, 8]]}
        return "\n".join(json.dumps(record | {"vid": video, "qid": 9 + n}) for n, video in enumerate(ids))
    record = {
        "activitynet": {"duration": 10, "timestamps": [[0, 5]]},
        "charades-cd": {"video_duration": 10, "timestamps": [[0, 5]]},
        "tacos": {"num_frames": 294, "fps": 29.4, "timestamps": [[0, 147]]},
    }[name]
    return json.dumps(dict.fromkeys(ids, record | {"sentences": [SENTENCE]}))


@pytest.mark.parametrize("name", datasets.DATASETS)
def test_dataset(name, extract):
    dataset, number = datasets.get(name), 0
    for file_names in dataset.split_files.values():
        pairs = [NAMES[name](number := number + 1) for _ in range(8 if name == "custom" else 2)]
        for _, file in pairs:
            write_video(Path("raw", file), number, seconds=10, fps=2)
        Path("raw", file_names[-1 if name == "activitynet" else 0]).write_text(
            annotation_text(name, [video for video, _ in pairs])
        )
    cli(*extract, "--dataset", name, "--videos", "raw", "--out", "work/store", "--strict")
    store = cli_json("inspect", "work/store")
    clips = {
        "charades": 60,
        "charades-cd": 60,
        "activitynet": 19,
        "tacos": 19,
        "didemo": 30,
        "qvhighlights": 5,
        "custom": 20,
    }[name]
    assert store["videos"] == {NAMES[name](n + 1)[0]: {"clips": clips, "duration": 10} for n in range(number)}
    assert sum(store["queries"].values()) == number
    expected = {f"R{rank}@{iou}" for rank in (1, 5) for iou in dataset.convention.thresholds} | {"mIoU"}
    expected |= {
        "didemo": {"Rank@1", "Rank@5"},
        "qvhighlights": {"mAP", "mAP@0.5", "mAP@0.75", "mAP-short"},
        "charades-cd": {f"d{metric}" for metric in expected - {"mIoU"}},
    }.get(name, set())
    for model, values in TINY_MODELS.items():
        cli("train", "--model", model, "--epochs", 1, *sets(values))
        result = cli_json("evaluate")
        assert (result["model"], result["queries"]) == (model, store["queries"][result["split"]])
        assert result["metrics"].keys() == expected
        assert result["prior"]["R1@0.5"] == 100  # every query has the same answer


@pytest.mark.slow
def test_real_activitynet_names_match_and_the_rest_are_one_line(data, extract):
    source = "--videos", data / "activitynet-videos", "--annotations", data / "annotations" / "activitynet"
    log = cli(*extract, "--dataset", "activitynet", *source, "--out", "store").stderr
    assert list(cli_json("inspect", "store")["videos"]) == ["v_GGSY1Qvo990", "v_ZNVhz7ctTq0"]
    assert "Warning: Annotated videos missing: 14,924 (" in log
    assert log.count("missing") == 1


def test_didemo_keeps_only_the_annotated_seconds(extract):
    write_video(Path("raw/1_a.mov"), seconds=45, fps=1)
    Path("raw/val_data.json").write_text(annotation_text("didemo", ["1_a.mov"]))
    log = cli(*extract, "--dataset", "didemo", "--videos", "raw", "--out", "store").stderr
    assert cli_json("inspect", "store")["videos"] == {"1_a.mov": {"clips": 90, "duration": 30}}
    assert "1_a.mov (30.0 s, annotated 10.0 s)" in log
