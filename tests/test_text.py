"""Reading text on screen, with the real networks and small pictures."""

import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw
from support import cli_json, refusal, write_video
from test_processes import watch

from momentloc.encoders import ocr
from momentloc.encoders.ocr.networks import Networks
from momentloc.encoders.ocr.showings import ShowingLog
from momentloc.encoders.ocr.strokes import Rectangle
from momentloc.media import transcoder
from momentloc.store.reader import Store
from momentloc.tracks import text_worker

KILLED_AT_THE_SECOND_FILE = """
import os, signal
from momentloc import cli
from momentloc.ingest import delivery
from momentloc.tracks.text import TextTrack
TextTrack.videos_per_task = 1
commit = delivery.commit
def commit_once(*arguments):
    commit(*arguments)
    delivery.commit = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
delivery.commit = commit_once
cli.main()
"""
SEARCH_AND_THEN_READ = """
import sys, momentloc, numpy, psutil
assert momentloc.open_library("store").search("Kingston")[0].track == "text"
assert not {"torch", "rapidocr", "cv2"} & sys.modules.keys()
from momentloc.encoders.ocr.networks import Networks
networks = Networks(threads=1)
threads = psutil.Process().num_threads()
picture = numpy.zeros((64, 64, 3), "uint8")
networks.detect(picture, 64)
networks.recognise(picture, numpy.float32([(0, 0), (60, 0), (60, 20), (0, 20)]))
assert psutil.Process().num_threads() == threads
"""


@pytest.fixture(scope="module")
def networks():
    return Networks(threads=1)


def slide(*lines):
    page = Image.new("RGB", (320, 160), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((20, 15 + 32 * row), line, "black", font_size=20)
    return page


def read(path, networks):
    text = text_worker.read_video(Path(path), networks, threads=1)
    return [(shown.text, shown.start_seconds, shown.end_seconds) for shown in text.showings], text.work


def test_a_talk_is_read_only_when_its_words_change(networks):
    rng = np.random.default_rng(0)

    def frame(second):
        title = "Revenue in Q3" if second < 30 else "Revenue in Q4" if second < 60 else "Niagara Falls"
        page = slide(title, "Harbour TV", f"10:{second // 60:02}:{second % 60:02}")
        x, y = rng.uniform(10, 200), rng.uniform(10, 70)
        if second % 30 > 3:  # A pointer that hid a letter of a new slide would spoil its first reading.
            ImageDraw.Draw(page).polygon([(x, y), (x, y + 16), (x + 11, y + 11)], "white", "black")
        picture = np.asarray(page) * 0.9 + rng.normal(12, 3, (160, 320, 1))
        picture[100:, 240:] = rng.integers(0, 255, (3, 4, 1)).repeat(20, 0).repeat(20, 1)  # a speaker's camera
        return picture.clip(0, 255).astype(np.uint8)

    transcoder.write(Path("talk.mp4"), map(frame, range(90)), Fraction(1))
    lines, work = read("talk.mp4", networks)
    words = [line for line in lines if ":" not in line[0]]
    assert words == [
        ("Revenue in Q3", 0, 30),
        ("Harbour TV", 0, 90),
        ("Revenue in Q4", 30, 60),
        ("Niagara Falls", 60, 90),
    ]
    assert len(lines) - len(words) <= 2, "the clock's first ticks"
    assert work.readings <= 9 and work.spellings <= 20


def test_a_moving_sign_is_one_line_and_costs_a_reading_every_few_seconds(networks):
    wall = np.random.default_rng(0).integers(90, 255, (4, 20, 1)).repeat(40, 0).repeat(40, 1).repeat(3, 2)
    wall[40:90, 200:340] = np.asarray(slide("Kingston"))[:50, :140]
    frames = (np.ascontiguousarray(wall[:, 9 * step : 9 * step + 352], np.uint8) for step in range(18))
    transcoder.write(Path("pan.mp4"), frames, Fraction(2))
    [(text, start, end)], work = read("pan.mp4", networks)
    assert (text, start) == ("Kingston", 0) and end >= 8
    assert work.readings <= 4


@pytest.mark.parametrize("first, samples, second", [("Kingsto", 1, "Kingston"), ("Barrie Bay", 4, "Barrio Bay")])
def test_moving_footage_does_not_hide_a_name_behind_a_like_one(first, samples, second):
    timeline = ShowingLog()
    for sample in range(samples):
        timeline.add(first, Rectangle(0, 0, 50, 10), (sample, sample + 1))
    timeline.add(second, Rectangle(0, 50, 50, 60), (samples, samples + 1), moving_since=0)
    assert [showing.text for showing in timeline.showings] == [first, second]


def test_a_turned_video_and_a_turned_photo_are_read_upright(networks):
    upside_down = slide("Kingston").rotate(180)
    with av.open("turned.mp4", "w") as file:
        stream = file.add_stream("libx264", 1, width=320, height=160)
        stream.set_display_rotation(180)
        file.mux(stream.encode(av.VideoFrame.from_image(upside_down)))
        file.mux(stream.encode())
    assert read("turned.mp4", networks)[0] == [("Kingston", 0, 1)]

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    upside_down.save("turned.jpg", exif=exif)
    assert [shown.text for shown in text_worker.read_photo(Path("turned.jpg"), 1, networks).showings] == ["Kingston"]


def test_a_kill_loses_only_the_file_in_hand_and_nothing_uses_the_network(reindex, scheduler):
    Path("raw").mkdir()
    for name in "Kingston", "Bancroft":
        pages = [slide()] * 2 + [slide(name)] * 3 + [slide()]
        transcoder.write(Path(f"raw/{name}.mp4"), map(np.asarray, pages), Fraction(1))
    write_video(Path("raw/wordless.mp4"))
    reindex()
    command = sys.executable, "-c", KILLED_AT_THE_SECOND_FILE, "index", "raw", "--out", "store", "--text"
    assert subprocess.run([*command, "--scheduler", scheduler]).returncode == -signal.SIGKILL
    assert len(Store(Path("store")).marks("text")) == 1

    assert "Reading the text in 2 videos" in reindex()
    assert "Reading the text" not in reindex()
    for name in "Kingston", "Bancroft":
        first = cli_json("search", name, "--store", "store")["moments"][0]
        assert [first[key] for key in ("video", "start", "end", "track", "line")] == [name, 2, 5, "text", name]
    assert not watch(SEARCH_AND_THEN_READ)["refused"]


def test_without_the_extra_the_flag_is_refused_before_anything_is_stored(reindex, monkeypatch):
    Path("raw").mkdir()
    write_video(Path("raw/first.mp4"))
    with monkeypatch.context() as patch:
        patch.setattr(ocr, "is_installed", lambda: False)
        assert "pip install '.[text]'" in refusal("index", "raw", "--out", "store", "--text")
    assert not Path("store").exists()

    reindex("--text")
    write_video(Path("raw/second.mp4"), seed=1)
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    assert "give --no-text" in reindex()
    assert len(Store(Path("store")).videos) == 2
