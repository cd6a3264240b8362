"""A library follows its folders, and labels follow their videos."""

import gc
import os
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support import (
    TINY_MODELS,
    cli,
    cli_json,
    features_of,
    refusal,
    sets,
    write_footage,
    write_learnable_features,
    write_video,
)
from test_decoding import encode

import momentloc
from momentloc.store.reader import Store

STORE = Path("store")
NOTHING_RAN = "No video is new or changed"


@pytest.fixture
def update(index):
    """Three videos with labels and no splits, indexed. Call it to index again."""
    for name in "abc":
        write_video(Path(f"raw/{name}.mp4"), ord(name))
    rows = "".join(f"{name}.mp4,0,2,the light of {name}\n" for name in "abc")
    Path("raw/annotations.csv").write_text(f"video,start,end,sentence\n{rows}")
    index("raw", "--out", STORE)
    return lambda folder="raw", status=0: index(folder, "--out", STORE, status=status)


def found(*arguments):
    return {
        hit["video"]: hit["path"]
        for hit in cli_json("search", "red", "--top", 100, "--store", STORE, *arguments)["moments"]
    }


def labels():
    """Each usable label's video and split, by the letter of the video that it was written for."""
    return {query.sentence[-1]: (query.video, query.split) for query in Store(STORE).queries.values()}


def test_a_rename_or_a_move_keeps_features_labels_and_splits(update):
    features, splits = features_of(STORE), {letter: split for letter, (_, split) in labels().items()}
    Path("raw/sub").mkdir()
    for old, new in ("a", "zebra"), ("b", "sub/b"), ("c", "a"):
        os.rename(f"raw/{old}.mp4", f"raw/{new}.mp4")
    now = {"a": "zebra", "b": "sub/b", "c": "a"}
    for edit in "", "", "zebra.mp4,1,2,another of a\n":
        with Path("raw/annotations.csv").open("a") as file:
            file.write(edit)
        assert NOTHING_RAN in update()
        assert labels() == {letter: (video, splits[letter]) for letter, video in now.items()}
    assert found() == {video: str(Path(f"raw/{video}.mp4").absolute()) for video in now.values()}
    assert all(np.array_equal(features_of(STORE)[now[old]], rows) for old, rows in features.items())


def test_two_files_may_swap_names(update):
    for old, new in ("a", "x"), ("b", "a"), ("x", "b"):
        os.rename(f"raw/{old}.mp4", f"raw/{new}.mp4")
    assert NOTHING_RAN in update()
    assert (labels()["a"][0], labels()["b"][0]) == ("b", "a")


def test_copies_are_embedded_once_and_found_once(update):
    shutil.copy("raw/a.mp4", "raw/a2.mp4")
    write_video(Path("raw/d.mp4"), 5)
    shutil.copy("raw/d.mp4", "raw/d2.mp4")
    assert "Extracting 1 video;" in update()
    assert list(cli_json("inspect", STORE)["videos"]) == ["a", "a2", "b", "c", "d", "d2"]
    assert sorted(found()) == ["a", "b", "c", "d"]
    os.unlink("raw/a.mp4")
    assert "a2" in found()
    assert NOTHING_RAN in update() and labels()["a"][0] == "a2"


def test_a_deleted_file_leaves_the_results_and_comes_back_with_its_labels(update):
    os.rename("raw/a.mp4", "elsewhere.mp4")
    update()
    assert sorted(found()) == ["b", "c"] and len(Store(STORE).labels) == 3
    os.rename("elsewhere.mp4", "raw/back.mp4")
    assert NOTHING_RAN in update() and labels()["a"][0] == "back"


def test_only_changed_content_is_embedded_again(update):
    before = features_of(STORE)
    os.utime("raw/b.mp4", (1, 1))
    write_video(Path("raw/a.mp4"), 1, seconds=4)
    assert "Extracting 1 video;" in update()
    assert len(features_of(STORE)["a"]) == 4 and np.array_equal(features_of(STORE)["b"], before["b"])
    assert sorted(labels()) == ["b", "c"]


def test_an_unplugged_disk_deletes_nothing(update):
    os.rename("raw", "unplugged")
    assert "no store was changed" in update(status=1)
    Path("raw").mkdir()
    assert "plugged in" in update(status=1)
    assert momentloc.prune(STORE) == []
    write_video(Path("other/a.mp4"), 7)
    update("other")
    assert sorted(found()) == ["a", "b", "c", "other/a"]
    assert "Plug in its disk" in refusal("search", "red", "--store", STORE, "--top", 9, "--cut", "clips")
    os.rename("unplugged", "raw")
    assert NOTHING_RAN in update() and len(labels()) == 3


def test_a_whole_folder_may_move(index):
    write_footage(Path("a/videos"), 2)
    index("a/videos")
    os.rename("a/videos", "film")
    assert NOTHING_RAN in index("film")
    [store] = Path("work/stores").iterdir()
    assert cli_json("search", "red", "--store", store)["moments"][0]["path"].startswith(str(Path("film").absolute()))


def test_one_store_holds_several_folders_with_their_own_labels(update):
    write_footage(Path("more/raw"), 2)
    shutil.move("raw/b.mp4", "more/raw/b.mp4")
    assert "Extracting 2 videos" in update("more/raw")
    update()
    assert sorted(found()) == ["a", "c", "raw/b", "raw/v00", "raw/v01"]
    assert sorted(found("--folder", "more/raw")) == ["raw/b", "raw/v00", "raw/v01"]
    assert len(Store(STORE).queries) == 9 and labels()["b"][0] == "raw/b"


def test_sources_of_one_name_get_a_default_store_each(index, extract):
    for parent, count in ("a", 4), ("b", 8):
        write_footage(Path(parent, "videos"), count // 4)
        write_learnable_features(Path(parent), count)
    for _ in range(2):
        for parent in "ab":
            index(f"{parent}/videos")
            cli(*extract, "--dataset", "custom", "--videos", f"{parent}/videos")
            cli("extract", "--dataset", "custom", "--features", f"{parent}/features.h5", "--words", extract[-3])
    assert sorted(len(features_of(store)) for store in Path("work/stores").iterdir()) == [1, 1, 2, 2, 4, 8]


@pytest.mark.parametrize("command", ["index", "extract"])
def test_labels_are_an_addition_to_a_store(index, extract, command):
    def run():
        return index("raw") if command == "index" else cli(*extract, "--dataset", "custom", "--videos", "raw").stderr

    for n in range(4):
        write_video(Path(f"raw/v{n}.mp4"), n)
    run()
    Path("raw/annotations.csv").write_text("video,start,end,sentence\nv0,0,2,red\n")
    assert NOTHING_RAN in run()
    [store] = Path("work/stores").iterdir()
    first = [label.id for label in Store(store).marked("accepted")]
    assert (len(features_of(store)), len(first)) == (4, 1)
    Path("raw/annotations.csv").write_text("video,start,end,sentence\nv1,0,2,blue\nv0,0,2,red\n")
    assert "annotations.csv has changed" in cli("inspect", store).stderr
    assert "(1 new sentence)" in run() and "has changed" not in cli("inspect", store).stderr
    assert [label.id for label in Store(store).marked("accepted") if label.sentence == "red"] == first


def test_extract_follows_a_rename_too_and_prunes_on_request(extract):
    command = *extract, "--dataset", "custom", "--videos", write_footage(Path("raw"), 4), "--out", STORE
    cli(*command)
    before = features_of(STORE)
    os.unlink("raw/v01.mp4")
    for old, new in ("v00", "between"), ("between", "first"):
        os.rename(f"raw/{old}.mp4", f"raw/{new}.mp4")
        assert NOTHING_RAN in cli(*command).stderr
    assert list(features_of(STORE)) == ["first", "v01", "v02", "v03"] and len(Store(STORE).queries) == 12
    size = sum(path.stat().st_size for path in STORE.glob("shards/*"))
    assert "Pruned 1 video: v01" in cli("prune", STORE).stdout
    assert sum(path.stat().st_size for path in STORE.glob("shards/*")) < size
    assert all(np.array_equal(rows, before[{"first": "v00"}.get(v, v)]) for v, rows in features_of(STORE).items())
    assert cli_json("inspect", STORE, "--verify")["missing"] == ["v01"]


def test_a_reader_survives_a_writer_and_a_library_sees_what_it_adds(update):
    reader, library = Store(STORE), momentloc.open_library(STORE)
    assert len(reader.videos) == 3
    expected = features_of(STORE)["a"]
    for name in "abcd":
        write_video(Path(f"raw/{name}.mp4"), ord(name) + 50)
    update()
    assert np.array_equal(reader.features("a"), expected)
    assert {hit.video for hit in library.search("red", 50)} == set("abcd")
    del reader, library
    gc.collect()
    momentloc.prune(STORE)  # the rows of labelled footage wait for this
    assert len(list(STORE.glob("shards/*"))) == 1


def test_timecode_is_read_at_its_videos_rate(index):
    Path("raw").mkdir()
    encode("raw/pal.mov", count=500, period=Fraction(1, 25))
    encode(
        "raw/ntsc.mov",
        count=500,
        period=Fraction(1001, 30000),
        prepare=lambda s: s.metadata.update(timecode="01:00:59;00"),
    )
    rows = "pal.mov,00:00:12:00,00:00:19:12,00:00:07:12,red\nntsc.mov,01:00:59;15,01:01:01;00,00:00:01:13,blue\n"
    Path("raw/annotations.csv").write_text(f"Clip Name,In,Out,Duration,Label\n{rows}")
    for _ in range(2):
        index("raw", "--out", STORE)
        moments = [query.moments[0] for query in Store(STORE).queries.values()]
        np.testing.assert_allclose(moments, [(12, 19.48), (15 * 1.001 / 30, 58 * 1.001 / 30)])
        if Path("raw/pal.mov").exists():
            os.rename("raw/pal.mov", "raw/renamed.mov")
    Path("raw/annotations.csv").write_text("video,start,end,sentence\nrenamed,00:00:12:27,00:00:19:00,red\n")
    assert "line 2: '00:00:12:27' has frame 27" in index("raw", "--out", STORE, status=1)


def test_a_file_name_that_is_not_utf_8_is_kept(index):
    write_video(Path("raw/a.mp4"))
    os.rename(b"raw/a.mp4", b"raw/caf\xe9.mp4")
    index("raw", "--out", STORE)
    assert NOTHING_RAN in index("raw", "--out", STORE)
    assert os.path.exists(found()["caf\udce9"])


@pytest.mark.parametrize("model", TINY_MODELS)
def test_every_model_trains_on_a_library_and_answers_without_it(index, footage, model):
    index(footage, "--out", STORE)
    cli("train", "--store", STORE, "--model", model, "--out", "run", "--epochs", 1, *sets(TINY_MODELS[model]))
    assert cli_json("evaluate", "--run", "run", "--store", STORE)["queries"] == 6
    stored = momentloc.open_library(STORE, run="run", precision="fp32").video("v00").locate("red", 1)[0]
    shutil.rmtree(STORE)
    fresh = momentloc.load_run("run", precision="fp32").locate(footage / "v00.mp4", "red", 1)[0]
    assert fresh.score == pytest.approx(stored.score, abs=1e-4)
