"""Measure the service, through the real commands on loopback, in parts that run apart.

arrival: with the default model and settings, copy three clips of falls into a watched folder, each over 10 s and with
    stalls of 2 s. The times run from a file's last byte. Its own indexing is the time for which the server says that
    it is making picture rows. Then copy in the other clips, and count the alerts of "a person falls".
kills: 20 times, start a watcher, add two videos, and kill it at a random time in the next 4 s. The receiver is down
    for every third start. A last watcher then finishes, and the alerts are compared with a search of each video.
load: 100 generated hours, made from STORE as in searching.py, and one real folder. Eight clients each search for one
    new sentence after another, for 45 s with no indexing and for 120 s while the Charades videos are indexed.
churn: add 2,000 small videos, 20 at a time, and delete each batch once the next is searchable. A saved search and a
    client run throughout. It prints the memory of all the server's processes, and the size of the store.
bucket: the README's three benchmark commands from a bucket, on a separate scheduler, beside `extract` from disk; then
    a library of 1,500 objects, twice. `--set` is passed on to `extract`, and `train` runs one epoch.

kills, churn and the 1,500 objects use the tests' tiny model, on which their results do not depend.
"""

import argparse
import csv
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import psutil
import requests
import searching

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import bucket as s3
from libraries import write_take
from support import PROGRAM, features_of, free_port, wait_for, write_image_text_model
from watching import ANY_CONFIDENCE, Receiver, is_checked

import momentloc
from momentloc.store.reader import Store
from momentloc.store.records import Folder
from momentloc.store.writer import maintaining

FALLS = "a person falls"
KILLS = 20
CLIENTS = 8
IDLE_SECONDS = 45
INDEXING_SECONDS = 120
CHURN_FILES = 2000
BATCH_FILES = 20
REPORT_FILES = 400
OBJECTS = 1500
TINY = "--backbone", "hf:tiny", "--precision", "fp32"
QUICK = "--set", "settle_seconds=0.2", "--set", "poll_seconds=0.1"


def run(*arguments: object) -> str:
    done = subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


class Server:
    def __init__(self, *options: object) -> None:
        self.port = free_port()
        command = [*PROGRAM, "serve", "--store", "store", "--watch", "--port", self.port, *options]
        with Path("alerts.jsonl").open("a") as alerts, Path("log").open("a") as log:
            self.process = subprocess.Popen(list(map(str, command)), stdout=alerts, stderr=log)
        wait_for(self._is_up)

    def get(self, route: str, **parameters: object) -> dict:
        answer = requests.get(f"http://127.0.0.1:{self.port}/api/v1/{route}", parameters)
        answer.raise_for_status()
        return answer.json()

    def await_idle(self) -> None:
        """Its models are loaded, and it has taken in all that has changed."""
        quiet_since = time.monotonic()
        while time.monotonic() < quiet_since + 3:
            state = self.get("indexing")
            if state["is_indexing"] or state["waiting"]:
                quiet_since = time.monotonic()
            time.sleep(0.2)

    def megabytes(self) -> list[float]:
        """Of the server, and of all its other processes together."""
        main = psutil.Process(self.process.pid)
        return [main.memory_info().rss / 1e6, sum(x.memory_info().rss for x in main.children(recursive=True)) / 1e6]

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def _is_up(self) -> bool:
        assert self.process.poll() is None, Path("log").read_text()
        with suppress(requests.ConnectionError):
            return bool(self.get("state"))
        return False


def printed() -> list[dict]:
    return [json.loads(line) for line in Path("alerts.jsonl").read_text().splitlines()]


@contextmanager
def separate_scheduler():
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    commands = ["scheduler", "--port", str(port)], ["worker", address, "--memory-limit", "0", "--no-nanny"]
    environment = os.environ | {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}
    with Path("dask.log").open("w") as log:
        dask = [sys.executable, "-m", "dask"]
        started = [subprocess.Popen([*dask, *each, *local], stderr=log, env=environment) for each in commands]
    try:
        yield address
    finally:
        for process in started:
            process.kill()


def arrival(options: argparse.Namespace) -> None:
    clips = sorted((options.data / "falls").glob("*.mp4"))
    falls = [clip for clip in clips if "fall_" in clip.name]
    Path("raw").mkdir()
    shutil.copy(next((options.data / "broadcast").glob("*.mp4")), "raw")
    run("index", "raw", "--out", "store")
    run("alert", "falls", FALLS, "--store", "store")
    receiver = Receiver()
    with receiver, Server("--webhook", receiver.url) as server:
        server.await_idle()
        for clip in falls[:3]:
            with Path("raw", clip.name).open("wb", buffering=0) as copy:
                for part in np.array_split(np.frombuffer(clip.read_bytes(), np.uint8), 6):
                    time.sleep(2)
                    copy.write(part.tobytes())
            _time_arrival(server, receiver, clip.stem)
        for clip in set(clips) - set(falls[:3]):
            shutil.copy(clip, "raw")
        wait_for(lambda: server.get("state")["videos"] == 1 + len(clips) and is_checked())
    counts = Counter(alert["video"] for alert in printed())
    for title, group in ("falls", falls), ("clips with no fall", sorted(set(clips) - set(falls))):
        print(f"alerts of the {title}: {[counts[clip.stem] for clip in group]}")
    print("confidences:", {alert["video"]: alert["confidence"] for alert in printed()})
    print(f"the server stopped with {server.process.returncode}")


def _time_arrival(server: Server, receiver: Receiver, video: str) -> None:
    copied = time.monotonic()
    seen = defaultdict(list)
    while time.monotonic() < copied + 60 and not seen["alert"]:
        state = server.get("indexing")
        listed = server.get("videos", match=video)["videos"]
        is_alerted = any(alert["video"] == video for alert in receiver.taken)
        for event, holds in ("indexing", state["track"]), ("searchable", listed), ("alert", is_alerted):
            if holds:
                seen[event].append(time.monotonic() - copied)
        time.sleep(0.1)
    alert = f"{seen['alert'][0]:.1f} s" if seen["alert"] else "none"
    own_seconds = seen["indexing"][-1] - seen["indexing"][0]
    print(
        f"{video} ({listed[0]['duration']:.1f} s): searchable after {seen['searchable'][0]:.1f} s, alert {alert},",
        end=" ",
    )
    print(f"of which its own indexing took {own_seconds:.1f} s", flush=True)


def _begin_tiny_library(*options: object) -> None:
    write_image_text_model(Path("tiny"))
    write_take("raw/first.mp4", 0)
    run("index", "raw", "--out", "store", *TINY, *options)
    run("alert", "reds", "red", "--store", "store", "--min-confidence", ANY_CONFIDENCE)


def kills(options: argparse.Namespace) -> None:
    rng = random.Random(0)
    receiver = Receiver()
    with separate_scheduler() as scheduler:
        _begin_tiny_library("--scheduler", scheduler)
        flags = "--scheduler", scheduler, "--precision", "fp32", "--webhook", receiver.url, *QUICK
        states = Counter()
        for number in range(KILLS):
            with receiver if number % 3 else nullcontext(), Server(*flags) as server:
                for part in range(2):
                    shutil.move(write_take(f"{number}-{part}.mp4", 1 + 2 * number + part), "raw")
                time.sleep(rng.uniform(0, 4))
                server.process.kill()
            table = Store(Path("store")).alert_table()
            is_behind = len(Store(Path("store")).videos) < 2 * number + 3
            states.update({"unindexed": is_behind, "unsearched": bool(table.due()), "unposted": bool(table.unposted())})
        with receiver, Server(*flags) as server:
            server.await_idle()
            wait_for(lambda: is_checked() and not Store(Path("store")).alert_table().unposted())
    library = momentloc.open_library("store")
    expected = {
        (video, hit.start, hit.end)
        for video in set(library.videos()) - {"first"}
        for hit in library.find_all("red", ANY_CONFIDENCE, where=momentloc.Filter(video=video))
    }
    print(f"{KILLS} kills, {len(library.videos()) - 1} videos, {len(expected)} moments; kills left {dict(states)}")
    for channel, alerts in ("printed", printed()), ("posted", receiver.taken):
        ids = defaultdict(set)
        for alert in alerts:
            ids[alert["video"], alert["start"], alert["end"]].add(alert["id"])
        print(f"{channel}: {len(expected - ids.keys())} lost, {len(ids.keys() - expected)} unexpected,", end=" ")
        print(f"{len(alerts) - len(ids)} repeats, {sum(len(own) > 1 for own in ids.values())} with a second id")


def load(options: argparse.Namespace) -> None:
    lengths = np.random.default_rng(1).integers(*searching.VIDEO_SECONDS, 600).tolist()
    searching.make_store(Store(options.store), Path("store"), lengths)
    Path("raw").mkdir()
    with maintaining(Path("store")) as writer:
        writer.add_folders([Folder(0, os.path.abspath("unplugged")), Folder(1, os.path.abspath("raw"), "raw/")])
    with (options.data / "activitynet-library/annotations.csv").open(encoding="utf-8-sig") as file:
        sentences = itertools.cycle([row["sentence"] for row in csv.DictReader(file)])

    def client(deadline: float) -> list[float | None]:
        seconds = []
        while (started := time.monotonic()) < deadline:
            try:
                server.get("search", q=next(sentences))
                seconds.append(time.monotonic() - started)
            except requests.RequestException:
                seconds.append(None)
        return seconds

    def measure(title: str, seconds: float) -> float:
        deadline = time.monotonic() + seconds
        before = server.get("state")["videos"]
        with ThreadPoolExecutor(CLIENTS) as pool:
            futures = [pool.submit(client, deadline) for _ in range(CLIENTS)]
            busy = []
            while time.monotonic() < deadline:
                busy.append(server.get("indexing")["is_indexing"])
                time.sleep(1)
        answers = [answer for future in futures for answer in future.result()]
        median = statistics.median(filter(None, answers))
        print(f"{title}: {len(answers)} searches, {answers.count(None)} failed, median {median:.2f} s;", end=" ")
        print(f"indexing {np.mean(busy):.0%} of the time, {server.get('state')['videos'] - before} videos added")
        return median

    # Each video is saved as soon as it is done, so that the store changes as often as it can.
    with Server("--set", "shard_seconds=0") as server:
        server.await_idle()
        server.get("search", q="a warm-up")
        print(f"{sum(lengths) / 3600:.0f} hours")
        idle = measure("no indexing", IDLE_SECONDS)
        for video in (options.data / "charades-sample").glob("*.mp4"):
            shutil.copy(video, "raw")
        wait_for(lambda: server.get("indexing")["track"])
        print(f"ratio {measure('indexing', INDEXING_SECONDS) / idle:.2f}")


def churn(options: argparse.Namespace) -> None:
    _begin_tiny_library()
    with Server("--precision", "fp32", *QUICK, "--set", "keep_seconds=0") as server:
        server.await_idle()
        for first in range(0, options.files, BATCH_FILES):
            for number in range(first, first + BATCH_FILES):
                write_take(f"next/{number}.mp4", 1 + number, seconds=2)
            os.rename("next", f"raw/b{first}")
            wait_for(lambda first=first: server.get("videos", match=f"b{first}/")["count"] == BATCH_FILES)
            server.get("search", q="red")
            shutil.rmtree(f"raw/b{first - BATCH_FILES}", ignore_errors=True)
            if (first + BATCH_FILES) % REPORT_FILES == 0:
                server.await_idle()
                time.sleep(6)  # for the last sweep
                sizes = [path.stat().st_size for path in Path("store").rglob("*") if path.is_file()]
                own, others = server.megabytes()
                print(f"{first + BATCH_FILES} files: server {own:.0f} MB, workers {others:.0f} MB,", end=" ")
                print(f"{psutil.Process(server.process.pid).num_fds()} open files;", end=" ")
                print(f"store {sum(sizes) / 1e3:.0f} kB in {len(sizes)} files; {len(printed())} alerts", flush=True)


def bucket(options: argparse.Namespace) -> None:
    port = free_port()
    os.environ.update(s3.variables(port))
    sample = options.data / "charades-sample"
    words = "--words", options.data / "glove/glove.6B.300d.charades.txt"
    settings = [part for assignment in options.set for part in ("--set", assignment)]
    with s3.s3_server(port) as server, separate_scheduler() as scheduler:
        charades = s3.Bucket(server)
        for path in sample.iterdir():
            charades.put(f"raw/{path.name}", path)
        extract = "extract", "--dataset", "charades", "--scheduler", scheduler, *words, *settings
        print(
            run(*extract, "--videos", f"{charades.url}/raw"), run("train", "--epochs", 1), run("evaluate"), flush=True
        )
        [remote] = map(features_of, Path("work/stores").iterdir())
        run(*extract, "--videos", sample, "--out", "from-disk")
        local = features_of(Path("from-disk"))
        difference = max(np.abs(remote[video] - rows).max() for video, rows in local.items())
        print(f"{len(remote)} and {len(local)} videos; their rows differ by at most {difference:g}", flush=True)

        library = s3.Bucket(server)
        for number in range(OBJECTS):
            library.put(f"day{number % 30}/{number}.mp4", write_take("take.mp4", number, seconds=2))
        write_image_text_model(Path("tiny"))
        for attempt in "first", "second":
            library.reads()
            run("index", library.url, "--out", "store", "--scheduler", scheduler, *TINY, "--strict")
            request_count = len(server.requests)
            print(f"{attempt} run: {len(Store(Path('store')).videos)} videos, {request_count} requests,", end=" ")
            print(f"{len(library.reads())} of them for an object", flush=True)


PARTS = {part.__name__: part for part in (arrival, kills, load, churn, bucket)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", type=lambda text: Path(text).absolute(), help="the folder of reference data")
    parser.add_argument("--store", type=lambda text: Path(text).absolute(), help="for load: a small real library")
    parser.add_argument("--files", type=int, default=CHURN_FILES, help="for churn: how many videos")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, help="an empty folder, in which to leave the stores and the logs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, chdir(arguments.keep or temporary):
        PARTS[arguments.part](arguments)
