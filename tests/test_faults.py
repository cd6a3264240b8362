"""Each fault is really caused, and must end in the features of an undisturbed run."""

import gc
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client
from distributed.spans import Span
from support import (
    PROGRAM,
    TINY_BACKBONE,
    assert_same_features,
    cli,
    cli_json,
    features_of,
    free_port,
    refusal,
    wait_for,
    write_vectors,
    write_video,
)

import momentloc
from momentloc.ingest import cluster
from momentloc.ingest.compute import Compute
from momentloc.store.reader import Store
from momentloc.store.summary import describe

HERE = "--dataset", "custom", "--videos", "raw", "--out", "store"
ONE_VIDEO_A_SHARD = "--set", "shard_seconds=0", "--set", "decoders=1"
GATE = Path("raw/v05.mp4")


@pytest.fixture
def expected(footage, footage_store):
    shutil.copytree(footage, "raw")
    return features_of(footage_store)


@pytest.fixture
def open_gate(expected):
    """One video is a pipe that no one writes to, so its decoder hangs until this is called."""
    GATE.rename("real.mp4")
    os.mkfifo(GATE)
    return lambda: Path("real.mp4").replace(GATE)


def manifest():
    """What the store's catalogue says."""
    store = Store(Path("store"))
    videos = {video: vars(entry.name) | vars(entry.rows) for video, entry in store.videos.items()}
    return describe(store) | {"videos": videos, "texts": store.texts, "labels": store.labels}


def saved_videos():
    with suppress(momentloc.MomentlocError):  # it is not there yet
        return len(manifest()["videos"])
    return 0


def decoder_at_gate():
    """Opening the pipe's other end works only once a decoder is waiting at it."""
    with suppress(OSError):
        pipe = os.open(GATE, os.O_WRONLY | os.O_NONBLOCK)
        return pipe, wait_for(
            lambda: next((p for p in psutil.Process().children(recursive=True) if holds_gate(p)), None)
        )


def holds_gate(process):
    with suppress(OSError):
        return any(link.readlink() == GATE.absolute() for link in Path(f"/proc/{process.pid}/fd").iterdir())


@contextmanager
def local_extraction(vectors, workers):
    command = [
        *PROGRAM,
        "extract",
        *TINY_BACKBONE,
        "--words",
        str(vectors),
        *HERE,
        *ONE_VIDEO_A_SHARD,
        "--workers",
        str(workers),
    ]
    # A shell starts background jobs with Ctrl-C ignored, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with Path("log").open("w") as log, subprocess.Popen(command, stderr=log, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_hung_decoder_costs_one_video(extract, expected, open_gate):
    cli(*extract, *HERE, "--set", "stall_seconds=1.5")
    assert manifest()["failed"] == {"v05": "the decoder gave no frame for 1.5 s, in 2 attempts"}
    assert saved_videos() == 7
    assert not decoder_at_gate()
    open_gate()
    assert "Extracting 1 video;" in cli(*extract, *HERE, "--strict").stderr
    assert_same_features(Path("store"), expected)


@pytest.mark.parametrize("crashes", [1, 2])
def test_a_crashed_decoder_is_retried_once(extract, expected, open_gate, crashes):
    def crash():
        for count in range(crashes):
            pipe, decoder = wait_for(decoder_at_gate)
            if count == crashes - 1:
                open_gate()
            decoder.send_signal(signal.SIGSEGV)
            wait_for(lambda process=decoder: not process.is_running())
            os.close(pipe)

    with ThreadPoolExecutor() as pool:
        crasher = pool.submit(crash)
        cli(*extract, *HERE)
        crasher.result()
    assert manifest()["failed"] == (
        {} if crashes == 1 else {"v05": "the decoder crashed (exit code -11), in 2 attempts"}
    )
    cli(*extract, *HERE)
    assert_same_features(Path("store"), expected)


@pytest.mark.parametrize("interruption", [pytest.param(signal.SIGKILL, marks=pytest.mark.slow), signal.SIGINT])
def test_an_interrupted_command_keeps_its_work(extract, vectors, expected, open_gate, interruption):
    with local_extraction(vectors, workers=1) as process:
        wait_for(lambda: saved_videos() == 5)
        family = psutil.Process(process.pid).children(recursive=True)
        listening = [
            c for p in [psutil.Process(process.pid), *family] for c in p.net_connections() if c.status == "LISTEN"
        ]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        assert "Another process is writing" in refusal(*extract, *HERE)
        (os.killpg if interruption == signal.SIGINT else os.kill)(process.pid, interruption)
        assert process.wait(60) == (130 if interruption == signal.SIGINT else -9)
        wait_for(lambda: all(gone(member) for member in family), 60)
    assert "Traceback" not in Path("log").read_text()
    assert len(cli_json("inspect", "store", "--verify")["videos"]) == 5
    open_gate()
    assert "Extracting 3 videos" in cli(*extract, *HERE).stderr
    assert_same_features(Path("store"), expected)


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.slow
def test_a_lost_worker_is_replaced(vectors, expected, open_gate):
    with local_extraction(vectors, workers=2) as process:
        pipe, decoder = wait_for(decoder_at_gate)
        open_gate()
        decoder.parent().kill()
        assert process.wait(180) == 0
        os.close(pipe)
    assert_same_features(Path("store"), expected)


def test_a_full_disk_loses_nothing(extract, expected):
    Path("store").mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", "store"]).returncode
    ):
        pytest.skip("mounting a small disk needs root")
    try:
        GATE.rename("real.mp4")
        cli(*extract, *HERE)
        Path("real.mp4").rename(GATE)
        for spare_bytes in range(0, 60_000, 8192):  # runs out at a different write each time
            Path("store/.filler").write_bytes(b"")
            Path("store/.filler").write_bytes(bytes(shutil.disk_usage("store").free - spare_bytes))
            try:
                momentloc.extract(
                    "custom",
                    videos="raw",
                    out="store",
                    backbone="timm:test_resnet",
                    weights="random",
                    words=extract[-3],
                    scheduler=extract[-1],
                    precision="fp32",
                    settings={"image_size": 32},
                )
            except momentloc.MomentlocError as error:
                assert "No space left" in str(error)
                assert len(cli_json("inspect", "store", "--verify")["videos"]) == 7
            else:
                break
        assert spare_bytes > 16_000
        assert_same_features(Path("store"), expected)
    finally:
        subprocess.run(["umount", "--lazy", "store"], check=True)


def test_a_rerun_does_only_what_changed(extract, expected):
    cli(*extract, *HERE)
    before = manifest()
    log = cli(*extract, *HERE).stderr
    assert "No video is new or changed" in log and "Embedded" not in log
    assert manifest() == before

    with Path("raw/annotations.csv").open("a") as file:
        file.write("\nv00,0,1,a purple light,train")
    for words in extract[-3], write_vectors(Path("other.txt"), seed=1):
        log = cli(*extract, *HERE, "--words", words).stderr
        assert "Embedded 25 queries" in log and "1.01% of words are unknown (purple)" in log
        assert manifest()["videos"] == before["videos"]
    assert len(list(Path("store").glob("text-*"))) == 2  # one for each file of words

    shutil.copy("raw/v01.mp4", "raw/v02.mp4")
    Path("raw/v03.mp4").unlink()  # its features stay
    assert "Extracting 1 video;" in cli(*extract, *HERE).stderr
    assert_same_features(Path("store"), expected | {"v02": expected["v01"]})

    assert "another recipe: fps (2 against 3)" in refusal(*extract, *HERE, "--set", "fps=3")
    assert_same_features(Path("store"), expected | {"v02": expected["v01"]})


def test_verify_finds_damage_and_extract_repairs_it(extract, expected):
    cli(*extract, *HERE, *ONE_VIDEO_A_SHARD)
    lost, rotten = (Path("store", manifest()["videos"][video]["shard"]) for video in ("v01", "v02"))
    lost.unlink()
    status = rotten.stat()
    rotten.write_bytes(rotten.read_bytes()[:-4] + b"rot!")
    os.utime(rotten, ns=(status.st_atime_ns, status.st_mtime_ns))
    next(Path("store").glob("text-*/queries.h5")).write_bytes(b"")
    assert "--verify" in refusal("train", "--store", "store")
    damaged = json.loads(cli("inspect", "store", "--verify", "--json", status=1).stdout)["damaged"]
    assert sorted(damaged.values()) == ["missing", "wrong checksum", "wrong checksum"]
    assert "Extracting 2 videos" in cli(*extract, *HERE).stderr
    assert cli_json("inspect", "store", "--verify")["queries"] == {"train": 18, "test": 6}
    assert_same_features(Path("store"), expected)


def test_workers_that_cannot_see_the_videos_are_named(extract, expected, scheduler):
    # /proc/self/cwd is this test's folder here, and another one in the worker.
    message = refusal(*extract, *HERE, "--videos", "/proc/self/cwd/raw")
    with Client(scheduler, set_as_default=False) as client:
        assert f"The worker {next(iter(client.nthreads()))} cannot see /proc/self/cwd/raw" in message


def test_mistakes_leave_other_files_alone(extract, expected, monkeypatch):
    assert "holds other files" in refusal(*extract, *HERE, "--out", "raw")
    write_video(Path("other/x.mp4"))
    assert "they name 'v00', and it has 'x.mp4'" in refusal(
        *extract, *HERE, "--videos", "other", "--annotations", "raw"
    )
    monkeypatch.setattr("momentloc.ingest.cluster.CONNECT_SECONDS", 0.5)
    assert "Cannot reach a scheduler" in refusal(*extract, *HERE, "--scheduler", f"127.0.0.1:{free_port()}")
    Path("other/x.mp4").write_text("<html>")
    assert "Every video failed" in refusal(*extract, *HERE, "--videos", "other")


def test_a_local_cluster_is_on_loopback_and_leaves_our_environment_alone(monkeypatch):
    monkeypatch.delenv("MALLOC_ARENA_MAX", raising=False)
    before = dict(os.environ)
    with cluster.connect(Compute(workers=1, device="cpu"), 1) as client:
        [(address, arenas)] = client.run(os.getenv, "MALLOC_ARENA_MAX").items()
        assert "//127.0.0.1:" in address and "//127.0.0.1:" in client.scheduler.address
    assert arenas == "1"
    assert {name for name, _ in os.environ.items() ^ before.items()} <= {"__DASK_PARENT_PID"}


def test_a_local_worker_is_not_interrupted_by_dask():
    def timers(dask_worker):
        return {name: timer.callback_time for name, timer in dask_worker.periodic_callbacks.items()}

    with cluster.connect(Compute(workers=1, device="cpu"), 1) as client:
        [milliseconds] = client.run(timers).values()
    assert "profile" not in milliseconds and milliseconds["tick"] == 500
    assert dask.config.get("distributed.worker.profile.enabled")


def test_a_local_cluster_keeps_nothing_for_each_finished_task():
    def live(kind):
        gc.collect()
        return sum(type(each) is kind for each in gc.get_objects())

    tasks_before, spans_before = live(Compute), live(Span)
    with cluster.connect(Compute(workers=1, device="cpu"), 1) as client:
        for number in range(1, 41):
            assert f"workers={number}," in client.submit(repr, Compute(workers=number)).result()
        assert live(Compute) - tasks_before < 20
        assert live(Span) == spans_before


def test_a_library_answers_while_index_runs_and_after_it_is_killed(index, image_text_model, open_gate):
    def found():
        return {hit["video"] for hit in cli_json("search", "red", "--store", "store", "--top", 99)["moments"]}

    command = [*PROGRAM, "index", "raw", "--out", "store", "--backbone", f"hf:{image_text_model}", *ONE_VIDEO_A_SHARD]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            wait_for(lambda: saved_videos() == 5)
            assert len(found()) == 5
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert len(found()) == 5
    open_gate()
    assert "Extracting 3 videos" in index("raw", "--out", "store")
    assert len(found()) == 8
