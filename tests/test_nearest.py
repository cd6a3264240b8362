"""The nearest-neighbour index, with its thresholds lowered so that a small library gets one."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, wait_for, write_video

import momentloc
from momentloc.encoders.text.base import embed_one
from momentloc.models.adapted import Finding, Lessons, meaning
from momentloc.models.curve import peak_vectors
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import Probe, ZeroShot
from momentloc.moments import TimedRows, unit
from momentloc.runs import adapted
from momentloc.runs.run import Run
from momentloc.store import faiss_process, nearest
from momentloc.store.reader import Store
from momentloc.store.records import Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import writing
from momentloc.tracks import picture_index, picture_index_parts

SENTENCES = ["red", "a green light", "the light is blue"]


@given(st.integers(1, 150), st.sampled_from([0.5, 1, 4]), st.integers(0, 99))
def test_a_peak_is_the_product_with_its_vector(count, step, seed):
    rng = np.random.default_rng(seed)
    rows = TimedRows.regular(rng.normal(size=(count, 5)).repeat(rng.integers(1, 4, count), 0), step).merged()
    curve = Probe(query := rng.normal(size=5)).curve(ZeroShot(None).encode([Video.of("v", 1, lambda: rows)])[0])
    assert peak_vectors(rows, np.arange(rows.step_count)) @ query == pytest.approx(curve.peaks, abs=1e-5)


def grow(path, numbers):
    """Videos of ten scenes each, in two folders. Every third has still stretches."""
    pictures = Store(path).pictures
    with writing(path, "custom", pictures) as writer:
        videos = {}
        for number in numbers:
            rng, video = np.random.default_rng(number), f"{'ab'[number % 2]}/{number}"
            rows = rng.normal(size=(10, 16)).repeat(12, 0) + rng.normal(0, 0.2 * bool(number % 3), (120, 16))
            name = Name(video, video, video, 0, f"{video}.mp4", "1:1")
            videos[name] = Features(video, TimedRows.regular(rows.astype(np.float32), 1).merged(), 120)
        writer.add_shard(write_shard(path, list(videos.values())), videos)
        picture_index_parts.update(writer)


@pytest.fixture
def store(index, tmp_path, monkeypatch):
    for module, name, value in [
        (picture_index_parts, "SMALL_ROWS", 2000), (picture_index_parts, "WAITING_ROWS", 500),
        (picture_index_parts, "PART_ROWS", 8000),
        (picture_index, "EXACT_ROWS", 2000),
        (nearest, "PROBED_SHARE", 1), (nearest, "CHANNELS_PER_CODE", 1),  # so that a miss is a fault, and not chance
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, value)
    write_video(tmp_path / "in" / "real.mp4")
    (tmp_path / "labels.csv").write_text("video,start,end,sentence,split\nreal,0,2,red,train")
    index("in", "--out", "store", "--annotations", "labels.csv")
    assert not Store(tmp_path / "store").indexed()
    grow(tmp_path / "store", range(200))
    return tmp_path / "store"


def assert_as_exact(library, **options):
    for sentence in SENTENCES:
        assert library.search(sentence, 8, **options) == library.search(sentence, 8, exact=True, **options)


def parts(store):
    """Those that hold a video which is there. A deleted video keeps its place until it is pruned."""
    opened = Store(store)
    present = {entry.name.content for entry in opened.videos.values()}
    return {indexed.shard for indexed in opened.indexed() if indexed.content in present}


def test_the_index_finds_what_a_scan_does_and_reads_little(store, monkeypatch):
    assert len(parts(store)) == 3
    library, whole_reads, read = momentloc.open_library(store), [], Store.timed_rows
    library.search("blue", 1)  # the first search also reads a sample of the videos, for the confidence
    monkeypatch.setattr(Store, "timed_rows", lambda *given: whole_reads.append(len(given) == 2) or read(*given))
    library.search("red", 3)
    assert sum(whole_reads) <= 2 * 3  # each hit's video, to find it and to judge it
    assert_as_exact(library)
    assert_as_exact(library, per_video=1)
    assert_as_exact(library, where=momentloc.Filter(folder="a"))
    assert len({hit.video for hit in library.search("red", 150, per_video=1)}) == 150


def test_the_index_follows_new_and_deleted_videos(store):
    library = momentloc.open_library(store)
    best = {library.search(sentence, 1)[0].video for sentence in SENTENCES}
    with writing(store, "custom", Store(store).pictures) as writer:
        writer.mark_absent(writer.names()[video] for video in best)
    assert not best & {hit.video for sentence in SENTENCES for hit in library.search(sentence, 20)}
    before = parts(store)
    grow(store, range(200, 203))  # too few for a part: they are scanned
    assert parts(store) == before and len(library.search("red", 1000, per_video=1)) == 204 - len(best)
    grow(store, range(203, 260))
    assert len(parts(store) & before) == 2  # the small last part was built again
    assert_as_exact(library)


def test_a_damaged_part_is_scanned_and_then_rebuilt(store, caplog):
    for shard in parts(store):
        shutil.copy(__file__, store / shard)
    assert_as_exact(momentloc.open_library(store))
    assert "Searching slowly" in caplog.text
    grow(store, [200])
    assert len(parts(store)) == 3 and not momentloc.inspect_store(store, verify=True)["damaged"]


def test_a_run_scores_only_a_shortlist(store):
    cli("train", "--store", store, "--model", "span", "--epochs", 1, "--out", "run")
    shortlist = {hit.video for hit in momentloc.open_library(store).search("red", 55, per_video=1)}
    assert {hit.video for hit in momentloc.open_library(store, "run").search("red", 20)} <= shortlist


def test_a_learnt_word_changes_the_first_video_of_an_indexed_search(store):
    """The run has learnt that "red" means the first scene of a video that zero-shot ranks far down."""
    plain = momentloc.open_library(store)
    taught = plain.search("red", 150, per_video=1, exact=True)[-1].video
    run = Run.load(Path(momentloc.adapt(store, out="taught")["run"]))
    scorer = adapted.load_scorer(run)
    words = embed_one(run.embedder().encoder, "red")
    scene = unit(Store(store).features(taught)[:12].mean(0))
    asked = meaning(scorer.as_query(words).vector, scorer.sentence_axis)
    finding = Finding(asked[None], scene[None], np.array([True]), 0 * scene, np.eye(len(scene)), np.array(0.01))
    scorer.lessons = Lessons(finding)
    adapted.save_scorer(scorer, run.path)
    replace(run, training_queries=1).save()

    library = momentloc.open_library(store, run.path)
    assert plain.search("red", 1)[0].video != taught
    assert library.search("red", 1, exact=True)[0].video == taught
    assert library.search("red", 1)[0].video == taught


@pytest.fixture
def part(tmp_path):
    """A part's path, and its vectors: each is its own nearest neighbour."""
    vectors = np.random.default_rng(0).normal(size=(300, 96)).astype(np.float32)
    return tmp_path / nearest.write(tmp_path, vectors, np.arange(300)), vectors


def best(opened, vector):
    return opened.search(vector, 1, np.ones(len(opened.steps), bool))[1].item()


def faiss_processes(parent):
    return [child for child in psutil.Process(parent).children() if has_not_ended(child) and is_faiss(child)]


def is_faiss(process):
    return str(faiss_process.SERVER) in process.cmdline()


def has_not_ended(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_threads_get_their_own_answers_and_a_lost_process_is_replaced(part):
    path, vectors = part
    opened = nearest.OpenPart(path)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(partial(best, opened), vectors)) == list(range(300))
    [process] = faiss_processes(os.getpid())
    process.kill()
    assert best(opened, vectors[7]) == 7


def test_an_interrupted_search_leaves_no_answer_for_the_next(part, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    path, vectors = part
    opened = nearest.OpenPart(path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(faiss_process.pickle, "load", interrupt)
        best(opened, vectors[1])
    assert best(opened, vectors[2]) == 2


def test_a_part_that_is_dropped_or_damaged_leaves_the_others_alone(part):
    path, vectors = part
    kept = nearest.OpenPart(path)
    dropped_key = nearest.OpenPart(path)._key
    with h5py.File("damaged.h5", "w") as file:
        file["faiss"] = np.zeros(100, np.uint8)
        file["steps"] = np.arange(3)
    with pytest.raises(ValueError, match="not a faiss index"):
        nearest.OpenPart(Path("damaged.h5"))
    with pytest.raises(faiss_process.FaissError, match="KeyError"):
        faiss_process.searcher._ask("unload", dropped_key)
    assert best(kept, vectors[3]) == 3


SCRIPT_WITH_NO_GUARD = """
import os, pathlib, sys, time
import numpy as np
from momentloc.store import faiss_process, nearest

opened = nearest.OpenPart(pathlib.Path(sys.argv[1]))
vectors = np.load("vectors.npy")
fork = os.fork()
found = [opened.search(vector, 1, np.ones(300, bool))[1].item() for vector in vectors]
if fork == 0:
    os._exit(int(found != list(range(300))))
print(found == list(range(300)), os.waitpid(fork, 0)[1], flush=True)
time.sleep(120)
"""


def test_a_plain_script_may_search_and_fork_and_its_process_ends_with_it(part):
    path, vectors = part
    np.save("vectors.npy", vectors)
    Path("script.py").write_text(SCRIPT_WITH_NO_GUARD)
    with subprocess.Popen([sys.executable, "script.py", path], stdout=subprocess.PIPE, text=True) as script:
        try:
            assert script.stdout.readline() == "True 0\n"
            [process] = faiss_processes(script.pid)
        finally:
            script.kill()
    wait_for(lambda: not has_not_ended(process), 20)
