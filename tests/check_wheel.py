"""The main job from an installed wheel, on generated videos and tiny models. `make test-wheel` runs it.

It writes into the current folder, and needs no network.
"""

import json
import pickle
import subprocess
import sys
import urllib.request
from importlib.metadata import version
from pathlib import Path

import numpy as np
from support import LEARNERS, ROOT, TINY_BACKBONE, sets, write_footage, write_image_text_model, write_vectors

import momentloc
from momentloc import addresses
from momentloc.store import nearest

COMMAND = Path(sys.executable).with_name("momentloc")
VIDEOS = 16
FPS = 5  # of `write_footage`


def run(*arguments):
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "nanobind: leaked" not in done.stderr, done.stderr
    return done.stdout


def check_the_files():
    installed = Path(momentloc.__file__).parent
    assert installed.resolve().is_relative_to(Path(sys.prefix).resolve()), f"{installed} is not from the wheel"
    for path in (ROOT / "momentloc").rglob("[!.]*.*"):
        name = path.relative_to(ROOT / "momentloc")
        assert path.suffix == ".pyc" or (installed / name).exists(), f"The wheel lacks {name}"


def check_training():
    words = write_vectors(Path("words.txt"))
    run("extract", "--dataset", "custom", "--videos", "raw", *TINY_BACKBONE, "--words", words, "--strict")
    run("train", "--model", "span", "--precision", "fp32", *sets(LEARNERS["span"] | {"lr": 1e-2, "patience": 0}))
    metrics = json.loads(run("evaluate", "--json"))["metrics"]
    print(metrics)
    # Each colour fills a third of its video, so a model that has learnt nothing finds about one in three.
    assert metrics["R1@0.5"] > 80


def check_searching():
    write_image_text_model(Path("model"))
    run("index", "raw", "--out", "library", "--backbone", "hf:model", "--precision", "int8", "--strict")
    found = run("search", "the light is red", "--store", "library", "--top", 2, "--cut", "clips", "--json")
    hits = json.loads(found)["moments"]
    assert len(hits) == 2
    for hit in hits:
        frames = list(momentloc.read_frames(hit["clip"], FPS))
        wanted = FPS * (hit["end"] - hit["start"])  # a hit may end inside a frame
        assert abs(len(frames) - wanted) < 1, f"The clip of {hit} has {len(frames)} frames"


def check_serving():
    with subprocess.Popen([COMMAND, "serve", "--store", "library", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().split()[1].decode()
            with urllib.request.urlopen(f"{address}api/v1/search?q=red&top=2") as answer:
                assert len(json.load(answer)["moments"]) == 2
            with urllib.request.urlopen(address) as answer:
                assert b"static/app.js" in answer.read()
        finally:
            server.terminate()
    assert server.returncode == 0


def check_an_address():
    """It rests on pathlib, which has changed in every Python."""
    address = pickle.loads(pickle.dumps(addresses.parse("s3://bucket/a") / "b.mp4"))
    assert [str(path) for path in (address, *address.parents[:2])] == [
        "s3://bucket/a/b.mp4",
        "s3://bucket/a",
        "s3://bucket",
    ]
    assert address.is_relative_to(addresses.parse("s3://bucket")) and addresses.is_remote(address.with_suffix(".srt"))


def check_the_search_index():
    """Only ten hours of footage would reach it through `index`."""
    vectors = np.random.default_rng(0).normal(size=(100, 96))
    part = nearest.OpenPart(Path("part", nearest.write(Path("part"), vectors, np.arange(100))))
    _, positions = part.search(vectors[42], 1, np.ones(100, bool))
    assert positions.tolist() == [42]


if __name__ == "__main__":
    check_the_files()
    write_footage(Path("raw"), VIDEOS)
    check_training()
    check_searching()
    check_serving()
    check_an_address()
    check_the_search_index()
    versions = ", ".join(f"{name} {version(name)}" for name in ("av", "torch", "transformers"))
    print(f"The wheel works on Python {sys.version.split()[0]}, with {versions}.")
