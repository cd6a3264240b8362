"""What each process of a command loads, and what it connects to."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from support import ROOT, skip_without_download, write_video
from test_speech import RATE, write_talk

from momentloc import downloads
from momentloc.encoders.speech import meaning, whisper
from momentloc.encoders.text import sources
from momentloc.process import NO_TELEMETRY

# The command line, with thresholds so low that a few videos get a search index.
AS_A_LARGE_LIBRARY = """
from momentloc import cli
from momentloc.tracks import picture_index, picture_index_parts
picture_index_parts.SMALL_ROWS = picture_index_parts.WAITING_ROWS = picture_index.EXACT_ROWS = 1
cli.main()
"""


def watch(program, *arguments):
    """Run a program under `watcher/`. Returns the ids of the processes that did each thing, by kind and subject."""
    log = Path("watched.jsonl").absolute()
    log.write_text("")
    environment = {name: value for name, value in os.environ.items() if name not in NO_TELEMETRY}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests" / "watcher"), str(ROOT)])
    environment["WATCHER_LOG"] = str(log)
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = defaultdict(lambda: defaultdict(set))
    for process, kind, subject in map(json.loads, log.read_text().splitlines()):
        seen[kind][subject].add(process)
    return seen


def assert_faiss_apart_from_torch(seen):
    with_faiss = seen["import"]["faiss"]
    with_torch = seen["import"]["torch"]
    assert with_faiss and with_torch
    assert not with_faiss & with_torch


def test_the_watcher_refuses_another_host():
    only_the_event = """
import contextlib, sys
with contextlib.suppress(PermissionError):
    sys.audit("socket.connect", None, ("host.invalid", 80))
    sys.exit("not refused")
"""
    assert list(watch(only_the_event)["refused"]) == ["host.invalid"]


def test_index_and_search_stay_on_this_machine_and_keep_faiss_from_torch(image_text_model, converted_whisper):
    with skip_without_download():
        downloads.hub_folder("openai/whisper-tiny", whisper.FILES, "")
        meaning.pinned()
    write_video(Path("raw/a.mp4"), seconds=30)
    Path("raw/a.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nThe light is red.\n")
    write_talk(Path("raw/hiss.mkv"), {0: np.random.default_rng(0).normal(0, 0.01, 2 * RATE)}, 3)
    options = "--backbone", f"hf:{image_text_model}", "--precision", "int8", "--workers", 1
    speech = "--speech", "--set", "speech_model=openai/whisper-tiny"

    indexing = watch(AS_A_LARGE_LIBRARY, "index", "raw", "--strict", *options, *speech)
    assert not indexing["refused"]
    assert indexing["loopback"], "Dask's own connections should have been seen"
    assert len(indexing["import"]["onnxruntime"]) >= 2, "the pictures' worker, and the voice detector's"
    assert_faiss_apart_from_torch(indexing)

    by_words = watch(AS_A_LARGE_LIBRARY, "search", "the light is red", "--cut", "clips")
    assert not by_words["refused"]
    assert by_words["import"]["faiss"]

    Image.new("RGB", (48, 32), "red").save("red.png")
    by_picture = watch(AS_A_LARGE_LIBRARY, "search", "--image", "red.png", "--precision", "fp32")
    assert not by_picture["refused"]
    assert_faiss_apart_from_torch(by_picture)


def test_a_cached_text_encoder_asks_the_hub_nothing():
    name = "hf:sentence-transformers/all-MiniLM-L6-v2"
    with skip_without_download():
        recipe = sources.open_source(name, [])[1]
    again = """
import pathlib, sys
from momentloc.encoders.text import sources
pathlib.Path("recipe.txt").write_text(repr(sources.open_source(sys.argv[1], [])[1]))
"""
    seen = watch(again, name)
    assert not seen["refused"] and not seen["loopback"]
    assert Path("recipe.txt").read_text() == repr(recipe)


def test_a_download_tells_the_hub_nothing_of_other_packages():
    user_agent = """
import momentloc, huggingface_hub.utils, pathlib
pathlib.Path("agent.txt").write_text(huggingface_hub.utils.build_hf_headers()["user-agent"])
"""
    assert not watch(user_agent)["refused"]
    named = [part.partition("/")[0] for part in Path("agent.txt").read_text().split("; ")]
    assert named == ["unknown", "hf_hub", "python"]
