"""`forget`, `relocate`, `index --like`, and one search of several stores."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from libraries import HEADER, NOTHING_RAN, STORE, labels, library, videos, write_take
from released import format_2, internals
from support import cli, cli_json, features_of, refusal, skip_without_download, write_image_text_model

import momentloc
from momentloc.encoders.speech import meaning
from momentloc.ingest import forget
from momentloc.media.lines import Line
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, TEXT, Rows
from momentloc.store.writer import maintaining


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(forget, "READERS_SECONDS", 0)


def write_talk(path, seed, words):
    with skip_without_download():
        meaning.pinned()
    write_take(path, seed)
    Path(path).with_suffix(".srt").write_text(f"1\n00:00:01,000 --> 00:00:03,000\n{words}\n")


def files_holding(needle):
    paths = [path for folder in (STORE, Path("cache")) for path in folder.rglob("*") if path.is_file()]
    return [path for path in paths if needle in path.read_bytes()]


def indexed_vectors():
    total = 0
    for path in STORE.glob("shards/*.h5"):
        with h5py.File(path, locking=False) as file:
            total += len(file.get("steps", []))
    return total


def test_no_file_holds_a_forgotten_videos_rows_words_or_pictures(reindex, monkeypatch):
    internals.treat_small_libraries_as_large(monkeypatch)
    write_talk("raw/private-party.mp4", 1, "Quixotic zeppelins.")
    write_talk("raw/kept.mp4", 2, "Good morning.")
    for number in range(3, 6):
        write_take(f"raw/{number}.mp4", number)
    shutil.copy("raw/private-party.mp4", "raw/copied-party.mp4")
    Path("raw/annotations.csv").write_text(f"{HEADER}private-party,1,2,blue xylophone\nkept,1,2,a red light")
    reindex("--speech")
    store = Store(STORE)
    entry = store.videos["private-party"]
    with maintaining(STORE) as writer:
        writer.put_rows([Rows(entry.name.content, TEXT, "", 0, 0, 0, 8, "")])
        writer.lines(TEXT).replace(entry.name.content, [Line(0, 1, "Jukebox")])
    still_open = library()
    still_open.labels.add("private-party", 3, 4, "green gazebo", "rejected")
    [text] = store.texts
    traces = [
        store.timed_rows(entry.rows).vectors[3].tobytes(),
        store.timed_rows(store.rows(SPEECH)[entry.name.content]).vectors[0].tobytes(),
        store.words(store.sentences(text)["blue xylophone"])[-1].tobytes(),
        still_open.media("private-party").still(2).read_bytes(),
        still_open.media("private-party").piece(0).read_bytes(),
        entry.name.content.encode(),
        *(b"-party", b"uixotic", b"eppelin", b"xylophone", b"gazebo", b"ukebox"),
    ]
    kept_rows = store.features("kept")
    kept_words = store.words(store.sentences(text)["a red light"]).copy()
    vectors_before = indexed_vectors()
    assert all(map(files_holding, traces))

    result = cli("forget", STORE, "raw/private-party.mp4")
    assert result.stdout == "Forgot 2 videos: copied-party, private-party\n" and "takes these in again" in result.stderr
    assert [trace[:20] for trace in traces if files_holding(trace)] == []
    assert indexed_vectors() == vectors_before * 4 / 5 > 0

    assert still_open.videos() == ["3", "4", "5", "kept"] and labels() == [("kept", "a red light")]
    assert [hit.video for hit in still_open.search('"good morning"', track="speech")] == ["kept"]
    store = Store(STORE)
    np.testing.assert_array_equal(store.features("kept"), kept_rows)
    np.testing.assert_array_equal(store.words(store.sentences(text)["a red light"]), kept_words)
    assert cli_json("inspect", STORE, "--verify")["damaged"] == {}


def test_a_folder_leaves_whole_but_for_footage_that_another_has(reindex):
    write_take("raw/a.mp4", 1)
    write_take("raw/old/b.mp4", 2)
    write_take("second/c.mp4", 3)
    shutil.copy("raw/a.mp4", "second/shared.mp4")
    Path("second/annotations.csv").write_text(f"{HEADER}c,1,2,blue\nshared,1,2,red")
    write_take("third/d.mp4", 4)
    for folder in "raw", "second", "third":
        reindex(folder=folder)
    shutil.rmtree("second")
    assert momentloc.forget(STORE, "second") == ["second/c", "second/shared"]
    assert momentloc.forget(STORE, "old") == ["old/b"]
    assert videos() == ["a", "third/d"] and labels() == [("a", "red")]

    write_take("fourth/e.mp4", 5)
    reindex(folder="fourth")
    assert [Path(folder).name for folder in cli_json("inspect", STORE)["folders"]] == ["raw", "third", "fourth"]
    assert library().path_of("third/d") == os.path.abspath("third/d.mp4")


def test_a_wrong_or_doubtful_name_forgets_nothing_and_an_emptied_store_keeps_its_model(reindex, scheduler):
    write_take("raw/a.mp4", 1)
    write_take("raw/a/b.mp4", 2)
    reindex()
    for target, cause in ("b.mov/x", "no folder or video"), ("a", "a video and a folder"), ("", "Name the"):
        assert cause in refusal("forget", STORE, target)
    cli("forget", STORE)
    assert videos() == ["a", "a/b"]
    assert momentloc.forget(STORE, "a.mp4") + momentloc.forget(STORE, "a/") == ["a", "a/b"]
    assert library().search("red") == []
    cli("index", "raw", "--out", STORE, "--scheduler", scheduler, "--precision", "fp32")
    assert Store(STORE).pictures.backbone == "hf:tiny" and len(videos()) == 2


def test_a_deleted_file_is_not_taken_for_another_of_a_like_name(reindex):
    for seed, path in enumerate(["raw/take.mov", "raw/take.mp4", "raw/0815.mp4", "other/0815.mp4"]):
        write_take(path, seed)
    reindex()
    reindex(folder="other")
    os.remove("raw/take.mov")
    os.remove("raw/0815.mp4")
    reindex()
    assert momentloc.forget(STORE, "raw/take.mov") + momentloc.forget(STORE, "0815.mp4") == ["take.mov", "0815"]
    assert "no folder or video" in refusal("forget", STORE, "TAKE.avi")
    assert videos() == ["other/0815", "take"]


def test_a_forget_that_was_interrupted_can_be_run_again(reindex, monkeypatch):
    write_take("raw/a.mp4", 1)
    write_take("raw/b.mp4", 2)
    reindex()
    row = features_of(STORE)["a"][0].tobytes()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(forget, "_rewrite_files", lambda writer: 1 / 0)
        momentloc.forget(STORE, "a")
    assert videos() == ["b"] and files_holding(row)
    assert momentloc.forget(STORE, "a") == ["a"] and not files_holding(row)


def test_a_released_library_forgets_a_video_and_the_run_that_learnt_from_it(monkeypatch):
    format_2.unpack(monkeypatch)
    before = momentloc.open_library("library").videos()
    assert "adapted run had learnt" in cli("forget", "library", "v00").stderr
    assert momentloc.open_library("library").videos() == [video for video in before if video != "v00"]
    assert momentloc.search("red", store="library")["model"] == "zero-shot" and not Path(format_2.ADAPTED).exists()


def test_relocating_follows_a_mount_point_and_embeds_nothing(reindex):
    write_take("old/one/a.mp4", 1)
    write_take("old/two/b.mp4", 2)
    Path("old/labels.csv").write_text(f"{HEADER}a,1,2,red")
    reindex("--annotations", "old/labels.csv", folder="old/one")
    reindex(folder="old/two")
    shutil.copytree("old", "new", copy_function=shutil.copyfile)  # with new times
    shutil.rmtree("old")
    for folder in "wrong/one", "wrong/two":
        Path(folder).mkdir(parents=True)
    for old, new, cause in ("old", "wrong", "lacks most"), ("old", "no", "There is no"), ("odd", "new", "None of"):
        assert cause in refusal("relocate", STORE, old, new)

    assert momentloc.relocate(STORE, "old", "new") == [os.path.abspath(f"new/{name}") for name in ("one", "two")]
    assert library().media("two/b").file == Path("new/two/b.mp4").absolute()
    Path("new/labels.csv").write_text(f"{HEADER}a,1,2,red\na,3,4,blue")
    assert NOTHING_RAN in reindex(folder="new/one") and labels() == [("a", "blue"), ("a", "red")]


def test_another_model_keeps_labels_lines_and_saved_searches(reindex, scheduler):
    write_talk("raw/talk.mp4", 1, "Good morning.")
    write_take("raw/skip/no.mp4", 2)
    write_take("second/b.mp4", 3)
    Path("raw/annotations.csv").write_text(f"{HEADER}talk,1,2,red\ntalk,3,4,green")
    reindex("--speech", "--exclude", "skip", "--set", "fps=2")
    cli("index", "second", "--out", STORE, "--scheduler", scheduler, "--precision", "fp32")
    old = library()
    old.labels.change(delete=[old.labels.all()[1].id])
    old.labels.add("second/b", 1, 2, "blue")
    old.labels.add("talk", 5, 6, "", "collected")
    saved = momentloc.alert("reds", "red", store=STORE)
    write_image_text_model(Path("other"), "clip")
    options = "--scheduler", scheduler, "--precision", "fp32"

    command = "index", "--like", STORE, "--backbone", "hf:other", "--out", "new", *options
    assert "line from" not in cli(*command).stderr
    new = momentloc.open_library("new")
    assert new.videos() == old.videos() and new.transcript("talk") == old.transcript("talk") != []
    assert [new.labels.all(kind) for kind in ("accepted", "collected")] == [
        old.labels.all(x) for x in ("accepted", "collected")
    ]
    assert momentloc.alert(store="new") == saved and Store(Path("new")).alert_table().due() == []
    assert new.search('"good morning"')[0].video == "talk" and len(new.results()) == len(old.results())
    cli("index", "second", "--backbone", "hf:other", "--set", "fps=2", "--out", "fresh", *options)
    np.testing.assert_allclose(features_of(Path("new"))["second/b"], features_of(Path("fresh"))["b"], atol=1e-5)

    assert NOTHING_RAN in cli(*command).stderr
    assert "another store" in refusal("index", "--like", STORE, "--out", "fresh", *options)
    assert "--out" in refusal("index", "--like", STORE, "--backbone", "hf:other")
    shutil.rmtree(STORE)
    assert cli_json("inspect", "new", "--verify")["damaged"] == {}


def test_several_stores_rank_as_one_that_held_them_all(index):
    for number in range(4):
        write_take(f"raw/{'ab'[number % 2]}/{number}.mp4", number)
    shutil.copy("raw/a/0.mp4", "raw/b/copy.mp4")
    for folder, store in ("raw", "all"), ("raw/a", "a"), ("raw/b", "b"):
        index(folder, "--out", store)

    def places(*stores, options=()):
        flags = [flag for store in stores for flag in ("--store", store)]
        return cli_json("search", "red", "--top", 6, *flags, *options)["moments"]

    together = places("a", "b")
    assert [(hit["path"], hit["start"]) for hit in together] == [(hit["path"], hit["start"]) for hit in places("all")]
    assert {hit["store"] for hit in together} == {"a", "b"}
    assert all(Path(hit["path"]).parent.name == hit["store"] for hit in together)
    confidences = [hit["confidence"] for hit in together]
    assert confidences == sorted(confidences, reverse=True)
    assert places("a", "./a") == places("a")
    assert {hit["store"] for hit in places("a", "b", options=["--folder", "raw/b"])} == {"b"}
    assert "no speech" in refusal("search", "red", "--store", "a", "--store", "b", "--in", "speech")
    assert len(cli("search", "red", "--store", "a", "--store", "b", "--cut", "clips").stdout.splitlines()) >= 5


def test_stores_of_two_models_are_ranked_by_confidence(index, scheduler):
    write_take("one/a.mp4", 1)
    write_take("two/b.mp4", 2)
    write_image_text_model(Path("other"), "clip")
    index("one", "--out", "a")
    cli("index", "two", "--backbone", "hf:other", "--out", "b", "--scheduler", scheduler, "--precision", "fp32")
    apart = [hit for store in "ab" for hit in momentloc.search("red", store=store)["moments"]]
    together = momentloc.search("red", store=["a", "b"], top=20)["moments"]
    assert [hit["confidence"] for hit in together] == sorted((hit["confidence"] for hit in apart), reverse=True)
