"""`--watch`: files that come, grow and go, and the space that they leave."""

import gc
import json
import os
import shutil
import signal
import subprocess
import time
import urllib.request
import weakref
from pathlib import Path

import psutil
import pytest
from libraries import HEADER, labels, write_take
from support import PROGRAM, free_port, refusal, wait_for
from watching import ANY_CONFIDENCE, Receiver, lengths, watching

import momentloc
from momentloc.ingest import dispatch, index
from momentloc.ingest.watching import tidying, watcher
from momentloc.ingest.watching.watched_folder import LeftTheStore, WatchedFolder
from momentloc.ingest.watching.witness import Witness
from momentloc.scoring.runner import ScorerRunner
from momentloc.store.reader import Store


@pytest.fixture
def watch(monkeypatch, scheduler, image_text_model):
    monkeypatch.setattr(watcher, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr(tidying, "SWEEP_SECONDS", 0.1)
    Path("raw").mkdir()
    options = {"backbone": f"hf:{image_text_model}", "scheduler": scheduler, "precision": "fp32"}
    return lambda **settings: watching(monkeypatch, "raw", "store", settings, **options)


@pytest.fixture
def embedded(monkeypatch):
    """The id of each video that has been sent to a worker."""
    sent = []
    run = dispatch.run

    def noting(track, todos, *arguments):
        sent.extend(todo.name.id for todo in todos)
        run(track, todos, *arguments)

    monkeypatch.setattr(dispatch, "run", noting)
    return sent


def shards():
    return set(Path("store/shards").iterdir())


def test_files_are_taken_once_they_stop_growing_and_hold_up_no_other(watch, embedded):
    whole = write_take("slow.mkv", 1, seconds=30).read_bytes()
    with watch(settle_seconds=1), Path("raw/slow.mkv").open("wb", buffering=0) as slow:
        write_take("raw/quick.mp4", 2)
        while not lengths():
            assert slow.tell() < len(whole) - 1
            slow.write(whole[slow.tell() :][:1])
            time.sleep(0.05)
        assert lengths() == {"quick": 8}
        slow.write(whole[slow.tell() :])
        wait_for(lambda: lengths() == {"quick": 8, "slow": 30})

        write_take("raw/quick.mp4", 3, seconds=5)
        os.rename("raw/slow.mkv", "raw/moved.mkv")
        Path("raw/annotations.csv").write_text(f"{HEADER}moved,1,2,a red light")
        wait_for(lambda: lengths() == {"quick": 5, "moved": 30} and labels() == [("moved", "a red light")])
    assert embedded == ["quick", "slow", "quick"]


def test_a_broken_file_is_tried_and_reported_once_until_it_changes(watch, embedded, caplog):
    Path("raw/bad.mp4").write_bytes(b"no video")
    with watch():
        for number in range(2):
            write_take(f"raw/{number}.mp4", number)
            wait_for(lambda number=number: str(number) in lengths())
        assert list(momentloc.inspect_store("store")["failed"]) == ["bad"]
        write_take("raw/bad.mp4", 5)
        wait_for(lambda: "bad" in lengths())
    assert embedded.count("bad") == 2 and caplog.text.count("Failed: bad") == 1


def test_deleting_every_video_frees_every_shard_but_an_unplugged_disk_frees_none(watch, embedded, caplog):
    write_take("raw/day/a.mp4", 1)
    with watch(keep_seconds=0):
        wait_for(lengths)
        library = momentloc.open_library("store")
        os.rename("raw", "unplugged")
        Path("raw").mkdir()  # its mount point
        wait_for(lambda: "Is its disk plugged in?" in caplog.text)
        assert lengths() == {"day/a": 8}
        os.replace("unplugged", "raw")

        os.remove("raw/day/a.mp4")
        wait_for(lambda: not Store(Path("store")).inventory().names)
        assert shards()  # the library has not been used since, and may still want it
        assert library.search("red") == []
        wait_for(lambda: not shards())

        write_take("raw/b.mp4", 2)  # The empty store has kept its model.
        wait_for(lambda: library.videos() == ["b"])
    assert embedded == ["day/a", "b"] and Store(Path("store")).pictures.backbone == "hf:tiny"


def test_the_rows_of_a_disk_that_is_away_or_has_just_come_back_are_kept(reindex, monkeypatch):
    for seed, name in enumerate(["kept", "deleted", "back/a", "away/b"]):
        write_take(f"raw/{name}.mp4", seed)
    reindex()
    monkeypatch.setattr(os.path, "ismount", lambda path: path.name == "away" and path.exists())
    witness = Witness()
    witness.note(map(Path, ["raw", "raw/back", "raw/away"]))
    for name in "deleted.mp4", "back", "away":
        os.rename(f"raw/{name}", name)
    reindex()
    os.rename("back", "raw/back")
    tidier = tidying.Tidier(witness, keep_seconds=0)
    tidier.after_pass(Store(Path("store")))
    tidier.tidy_if_due(Path("store"))
    assert list(Store(Path("store")).inventory().names) == ["away/b", "back/a", "kept"]


def test_a_folder_that_is_forgotten_during_a_pass_stays_forgotten(reindex, monkeypatch):
    write_take("raw/a.mp4", 1)
    reindex()
    hold_back = WatchedFolder._hold_back
    monkeypatch.setattr(WatchedFolder, "_hold_back", lambda *own: (hold_back(*own), momentloc.forget("store", "raw")))
    with pytest.raises(LeftTheStore):
        index.run(WatchedFolder(Path("raw"), must_be_known=True), index.IndexOptions(Path("store")))
    assert momentloc.inspect_store("store")["folders"] == []


def test_a_reader_keeps_only_the_files_that_it_could_want(reindex):
    for name in "abc":
        write_take(f"raw/{name}.mp4", ord(name))
        reindex()
    first = Store(Path("store"))
    rows_of_a = first.videos["a"].rows
    os.remove("raw/a.mp4")
    momentloc.prune("store")
    second = Store(Path("store"))
    rows_of_b = second.videos["b"].rows
    os.remove("raw/b.mp4")
    momentloc.prune("store")
    assert len(first.timed_rows(rows_of_a).vectors) and len(shards()) == 3

    del first
    momentloc.prune("store")
    assert len(second.timed_rows(rows_of_b).vectors) and len(shards()) == 2
    del second
    momentloc.prune("store")
    assert len(shards()) == len(list(Path("store/leases").iterdir())) == 1


def test_a_new_video_costs_an_open_library_only_that_video(reindex, monkeypatch):
    write_take("raw/a.mp4", 1)
    reindex()
    library = momentloc.open_library("store")
    library.search("red")
    library.video("a").locate("red")
    old_store = weakref.ref(library._search.store)
    os.rename("raw/a.mp4", "raw/renamed.mp4")
    write_take("raw/b.mp4", 2)
    reindex()

    encoded = []
    encode = ScorerRunner.encode
    monkeypatch.setattr(ScorerRunner, "encode", lambda own, videos: encoded.extend(videos) or encode(own, videos))
    gc.disable()  # A service may not collect for hours.
    try:
        hits = library.search("red", 10)
        assert old_store() is None
    finally:
        gc.enable()
    assert [video.id for video in encoded] == ["b"]
    assert hits == momentloc.open_library("store").search("red", 10)
    assert {hit.path for hit in hits} == {os.path.abspath(f"raw/{name}.mp4") for name in ("renamed", "b")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["nowhere", "--watch"], "No such folder"),
        ([".", "--webhook", "http://localhost/"], "Add --watch"),
        ([".", "--watch", "--webhook", "ftp://localhost/secret"], "http://"),
        ([".", "--watch", "--set", "poll_seconds=0"], "above 0"),
        ([".", "--watch", "--set", "polling=1"], "Unknown setting"),
    ],
)
def test_a_mistake_ends_the_command_at_once(options, cause):
    message = refusal("index", *options)
    assert cause in message and "secret" not in message and not Path("work").exists()


def test_a_server_watches_alerts_survives_a_kill_and_stops_on_sigterm(reindex, scheduler):
    write_take("raw/old.mp4", 1)
    reindex()
    momentloc.alert("reds", "red", store="store", min_confidence=ANY_CONFIDENCE)
    receiver, port, token = Receiver(), free_port(), "t" * 20
    Path("service.toml").write_text(f'[serve]\nwebhook = "{receiver.url}"\nsettle_seconds = 0.2\npoll_seconds = 0.1')
    command = [*PROGRAM, "serve", "--store", "store", "--watch", "--port", str(port), "--config", "service.toml"]

    def start(*options):
        environment = os.environ | {"MOMENTLOC_TOKEN": token}
        with Path("log").open("a") as log:
            return subprocess.Popen(
                [*command, "--precision", "fp32", *options], env=environment, stdout=subprocess.PIPE, stderr=log
            )

    def get(route):
        request = urllib.request.Request(f"http://127.0.0.1:{port}/api/v1/{route}")
        request.add_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request) as answer:
            return json.load(answer)

    server = start("--scheduler", scheduler)
    try:
        shutil.move(write_take("new.mp4", 2), "raw")
        printed = json.loads(server.stdout.readline())
        assert get(f"videos?match=new&token={token}")["count"] == 1
        wait_for(lambda: "cannot be reached" in str(get("indexing")["errors"]))
        server.kill()
        server.communicate()

        server = start()
        with receiver:
            wait_for(lambda: receiver.taken)
        assert receiver.taken[0] == printed and printed["video"] == "new"
        children = wait_for(psutil.Process(server.pid).children)
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
        assert psutil.wait_procs(children, 10)[1] == []
    finally:
        server.kill()
    assert not any(secret in Path("log").read_text() for secret in (token, "secret-path", "Traceback"))
