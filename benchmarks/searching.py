"""Search 100 and 1,000 hours through the index and by an exact scan; time a whole command; grow the catalogue.

The large libraries are made from a real one. Each made video is a series of scenes. A scene is a stretch of 10 to 60 s
of a real video's rows, plus 0.3 of the difference between two other real frames, drawn once for the scene, and 0.1 of
another such difference for the whole video. So rows stay near real ones and keep their order, and no two are equal.
"""

import argparse
import csv
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import momentloc
from momentloc import moments
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.moments import TimedRows, unit
from momentloc.store.reader import Store
from momentloc.store.records import Folder, Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import writing
from momentloc.tracks import picture_index_parts

TOP = 10
VIDEO_SECONDS = 60, 1140  # ten minutes on average


def timed(action: Callable[..., object], *arguments: object, **options: object) -> tuple[float, object]:
    start = time.perf_counter()
    result = action(*arguments, **options)
    return time.perf_counter() - start, result


def made_videos(real: Store, lengths: list[int]) -> Iterator[np.ndarray]:
    rng, sources = np.random.default_rng(0), [unit(real.features(video)) for video in real.videos]
    frames = np.concatenate(sources)

    def difference() -> np.ndarray:
        return np.subtract(*frames[rng.integers(len(frames), size=2)])

    for length in lengths:
        scenes, look = [], 0.1 * difference()
        while sum(map(len, scenes)) < length:
            source = sources[rng.integers(len(sources))]
            first = rng.integers(max(len(source) - 10, 1))
            scenes.append(source[first : first + rng.integers(10, 61)] + (look + 0.3 * difference()))
        yield np.concatenate(scenes)[:length]


def make_store(real: Store, path: Path, lengths: list[int]) -> float:
    """Returns the seconds that the index took to build."""
    with writing(path, "custom", real.pictures) as writer:
        writer.set_facts(source=FollowedFolder.kind)
        writer.add_folders([Folder(0, str(path))])
        held: dict[Name, Features] = {}
        for number, rows in enumerate(made_videos(real, lengths), 1):
            name = Name(video := f"{number:06d}", video, video, 0, f"{video}.mp4", "1:1")
            held[name] = Features(video, TimedRows.regular(rows, 1), len(rows))
            if number % 100 == 0 or number == len(lengths):
                writer.add_shard(write_shard(path, list(held.values())), held)
                held = {}
        return timed(picture_index_parts.update, writer)[0]


def search_all(path: Path, sentences: list[str], exact: bool) -> tuple[float, float, list]:
    """The median seconds of a further search, the peak megabytes beyond the model, and the hits."""
    small = momentloc.open_library(path.with_name("small"))
    small.search("a warm-up")
    del small
    with_model = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    library = momentloc.open_library(path)
    library.search("a warm-up", exact=exact)
    seconds, hits = zip(*(timed(library.search, sentence, TOP, exact=exact) for sentence in sentences), strict=True)
    own_megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - with_model) / 1e3
    faiss_megabytes = sum(child.memory_info().rss for child in psutil.Process().children()) / 1e6
    return float(np.median(seconds)), own_megabytes + faiss_megabytes, hits


def share_found(exact: list, rough: list) -> float:
    def same(a: momentloc.Moment, b: momentloc.Moment) -> bool:
        return a.video == b.video and moments.iou(np.array([a.start, a.end]), np.array([b.start, b.end])) > 0.99

    return np.mean([any(same(a, b) for b in ours) for theirs, ours in zip(exact, rough, strict=True) for a in theirs])


def apart(action: Callable, *arguments: object) -> object:
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(action, *arguments).result()


def large(real: Store, sentences: list[str], scratch: Path, hours: list[int]) -> None:
    if not (scratch / "small").exists():
        make_store(real, scratch / "small", [60])
    for size in hours:
        if not (path := scratch / f"{size}h").exists():
            lengths = np.random.default_rng(1).integers(*VIDEO_SECONDS, 6 * size).tolist()
            print(f"{size} hours, {sum(lengths):,} rows: index built in {make_store(real, path, lengths):.0f} s")
        (ours, megabytes, hits), (scan, _, truth) = (apart(search_all, path, sentences, x) for x in (False, True))
        print(f"{size} hours: {ours:.3f} s, exact {scan:.2f} s, ratio {scan / ours:.1f};", end=" ")
        print(f"finds {share_found(truth, hits):.1%} of its top {TOP}; {megabytes:.0f} MB beyond the model", flush=True)


def start_up(real: Store) -> None:
    commands = ["-c", "import torch"], [Path(__file__).parents[1] / "cli.py", "search", "a dog", "--store", real.path]
    rounds = [
        [timed(subprocess.run, [sys.executable, *command], capture_output=True, check=True)[0] for command in commands]
        for _ in range(7)
    ]
    torch, search = np.median(rounds, 0)
    print(f"import torch {torch:.2f} s; search {search:.2f} s; ratio {search / torch:.2f}")


def catalogue(real: Store, scratch: Path) -> None:
    for count in 1_000, 10_000, 100_000:
        path = scratch / f"{count}-videos"
        whole, index = timed(make_store, real, path, [1] * count)
        opening = timed(lambda path=path: Store(path).videos)[0]
        print(
            f"{count} videos: {1e6 * (whole - index) / count:.0f} us to add each, {1e6 * opening / count:.0f} to open"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="a small real library")
    parser.add_argument("annotations", type=Path, help="a CSV file with a `sentence` column")
    parser.add_argument("--hours", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--first", type=int, default=0, help="every 10th sentence is used, from this one")
    parser.add_argument("--keep", type=Path, help="a folder for the made libraries, which take 12 GB")
    parser.add_argument("--only", choices=["large", "start-up", "catalogue"])
    arguments = parser.parse_args()
    with arguments.annotations.open(encoding="utf-8-sig") as file:
        sentences = [row["sentence"] for row in csv.DictReader(file)][arguments.first :: 10]
    with tempfile.TemporaryDirectory() as scratch:
        real = Store(arguments.store)
        if arguments.only in (None, "large"):
            large(real, sentences, arguments.keep or Path(scratch), arguments.hours)
        if arguments.only in (None, "start-up"):
            start_up(real)
        if arguments.only in (None, "catalogue"):
            catalogue(real, Path(scratch))


if __name__ == "__main__":
    main()
