import hashlib
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from momentloc import MomentlocError, datasets
from momentloc.datasets import annotations, matching, parsing, splits

CUSTOM, CHARADES = datasets.get("custom"), datasets.get("charades")
CLEAN = 'video,start,end,sentence,split\na/b,1.5,62,"he sits, then stands",train\nc,0,3,she waves,test\n'


def read(text, name="a.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return [(q.video, q.moments, q.sentence, q.split) for q in annotations.load(CUSTOM, Path(name))]


@pytest.mark.parametrize(
    ("name", "raw", "kept"),
    [
        ("charades", {"train": 12408, "test": 3720}, {"train": 12404}),
        ("activitynet", {"train": 37421, "val": 17505, "test": 17031}, {"train": 37417}),
        ("tacos", {"train": 9790, "val": 4436, "test": 4001}, {}),
        ("didemo", {"val": 4180, "test": 4021}, {}),
        ("qvhighlights", {"train": 7218, "val": 1550, "test": 1542}, {}),
        ("charades-cd", {"train": 11071, "val": 859, "test_iid": 823, "test_ood": 3375}, None),
    ],
)
def test_official_files(data, name, raw, kept):
    dataset, folder = datasets.get(name), data / "annotations" / name
    queries = annotations.load(dataset, folder)
    assert Counter(query.split for query in queries) == raw
    assert kept is None or Counter(query.split for query in annotations.clip(queries)) == raw | kept
    for path in [folder / file for file in dataset.checksums if (name, file) != ("didemo", "train_data.json")]:
        assert hashlib.sha256(path.read_bytes()).hexdigest() == dataset.checksums[path.name]


def test_clipping_is_reported(data, caplog):
    annotations.clip(annotations.load(CHARADES, data / "annotations" / "charades"))
    assert "train: 1,805 rows clipped to their video, 4 dropped" in caplog.text
    assert "test: 562 rows clipped to their video, 0 dropped" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("she waves", "\x1b[32mshe waves\x1b[0m\0"),
        CLEAN.replace("train", "\uff34rain.").replace("1.5", "\uff11\uff0e\uff15"),
        "My clips\n\n" + CLEAN.replace("\nc,", "\n,,,,\n\nc,"),
        "Split;Video;Start (s);END;Sentence\nTrain;a\\b;1,5;01:02;he sits, then stands\nTEST;./c;0;0:00:03;she waves",
        "video\tstart\tend\tsentence\tsplit\tnote\na/b\t1.5\t62\t he sits,  then stands\ttrain\tx\n"
        "c\t0\t3\tshe waves\ttest",
    ],
)
def test_tables_as_people_save_them(text):
    assert read(text) == [("a/b", ((1.5, 62),), "he sits, then stands", "train"), ("c", ((0, 3),), "she waves", "test")]


def test_json_lines_with_several_moments():
    record = {"qid": 7, "vid": "c", "query": "waves", "relevant_windows": [[0, 2], [4, "0:06"]], "split": "validation"}
    assert read(json.dumps(record) + "\n\n", "a.jsonl") == [("c", ((0, 2), (4, 6)), "waves", "val")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", "soon"), r"a\.csv, line 2: 'soon' is not a time"),
        (CLEAN.replace("1.5", "nan"), "not a time"),
        (CLEAN.replace("62", "1:75"), "not a time"),
        (CLEAN.replace("62", '"1,234"'), "could be 1234 or 1.234"),
        (CLEAN.replace('"', ""), "more cells than headings"),
        (CLEAN.replace('stands"', "stands"), "never closed"),
        (CLEAN.replace(",test", ","), "line 3: some rows have a split"),
        (CLEAN.replace("she waves", "x" * 2001), "the limit is 2,000"),
        (CLEAN.replace("she waves", ""), "line 3: 'sentence' is missing"),
        (CLEAN.split("\n", 1)[1], "no header row"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(text, message):
    with pytest.raises(MomentlocError, match=message):
        read(text)


def test_a_malformed_charades_line_is_named():
    Path("charades_sta_test.txt").write_text("AB123 1 2##fine.\n\nAB123 1##no end.\n")
    with pytest.raises(MomentlocError, match=r"charades_sta_test.txt, line 3: expected 'VIDEO START END##"):
        annotations.load(CHARADES, Path())


@given(st.integers(0, 10**8))
def test_clock_times_equal_seconds(milliseconds):
    minutes, rest = divmod(milliseconds / 1000, 60)
    for text in f"{minutes:.0f}:{rest:06.3f}", f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:06.3f}":
        assert parsing.seconds(text) == pytest.approx(milliseconds / 1000)


@given(st.text(alphabet='ab1.:,;"\n\t ', max_size=40))
def test_any_row_is_read_or_refused_by_name(row):
    try:
        assert all(sentence for _, _, sentence, _ in read("video,start,end,sentence\n" + row))
    except MomentlocError as error:
        assert "a.csv" in str(error)


def test_splits_follow_the_video_and_survive_growth():
    small, large = (splits.by_video({f"v{n}" for n in range(count)}) for count in (200, 1000))
    assert small.items() <= large.items()
    assert all(60 < count < 130 for split, count in Counter(large.values()).items() if split != "train")
    assert sorted(splits.by_video({"a", "b", "c"}).values()) == ["test", "train", "val"]


def test_custom_ids_keep_an_extension_only_where_they_collide():
    names = ["x/a.mp4", "b.mp4", "b.mkv", "take.2.MOV"]
    files = matching.path_ids(names)
    assert list(files) == ["x/a", "b.mp4", "b.mkv", "take.2"]
    matcher = matching.VideoMatcher((file, video) for video, file in files.items())
    assert [matcher.find(name) for name in ("X/A.mp4", "b.mkv", "take.2", "c")] == ["x/a", "b.mkv", "take.2", None]
    with pytest.raises(MomentlocError, match=r"'b' could be b\.mp4, b\.mkv"):
        matcher.find("b")


def test_annotations_download_once_and_are_checked(web):
    folder, url, asked = web
    (folder / "charades_sta_test.txt").write_bytes(line := b"AB123 1 2##sits.\n")
    wrong = replace(CHARADES, url=url, checksums={"charades_sta_test.txt": "0" * 64})
    with pytest.raises(MomentlocError, match="wrong checksum"):
        annotations.load(wrong, None)
    right = replace(wrong, checksums={"charades_sta_test.txt": hashlib.sha256(line).hexdigest()})
    assert annotations.load(right, None) == annotations.load(right, None) != []
    assert len(asked) == 2
