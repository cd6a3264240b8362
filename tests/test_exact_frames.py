"""The pictures at which the player rests at In and Out are the first and the last of the downloaded clip."""

import bisect
import io
import itertools
import os
import random
import shutil
from fractions import Fraction
from pathlib import Path
from urllib.parse import urlencode

import av
import numpy as np
import pytest
from browsing import BIT_PIXELS, BITS, SHOWN, Server, firefox, numbers_in
from playwright.sync_api import expect
from support import cli, wait_for

from momentloc.media import transcoder
from momentloc.media.playback import Media

TRIMS = int(os.environ.get("MOMENTLOC_TEST_TRIMS", "1"))  # for each video
NTSC = Fraction(1001, 30000)
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")


def steady(period, count):
    return [number * period for number in range(count + 1)]


def uneven(count):
    """Frames of 10 to 70 ms, and two holds."""
    rng = random.Random(0)
    lengths = [Fraction(1500 if number in (40, 100) else rng.randint(10, 70), 1000) for number in range(count)]
    return [Fraction(0), *itertools.accumulate(lengths)]


# The codec, the edges of the frames, and whether there is sound.
VIDEOS = {
    "plain.mp4": ("libx264", steady(Fraction(1, 24), 230), True),
    "hevc.mov": ("libx265", steady(Fraction(1, 30), 250), True),
    "old.avi": ("mpeg4", steady(Fraction(1, 25), 230), True),
    "ntsc.mp4": ("libx264", steady(NTSC, 250), False),
    "ntsc-converted.mkv": ("libx264", steady(NTSC, 242), True),
    "fast-converted.mkv": ("libx264", steady(Fraction(1, 60), 250), False),
    "slow.mp4": ("libx264", steady(Fraction(2), 15), False),
    "slow-converted.mkv": ("libx264", steady(Fraction(2), 15), True),
    "variable.mp4": ("libx264", uneven(180), False),
    "variable-converted.mkv": ("libx264", uneven(180), True),
}


def write_timed(path, codec, edges, has_sound=False):
    """Frame n shows n in binary, from `edges[n]` to `edges[n + 1]`. The sound is a steady tone."""
    lengths = [end - start for start, end in itertools.pairwise(edges)]
    is_steady = len(set(lengths)) == 1
    tick = lengths[0] if is_steady else Fraction(1, 3000)
    length_at = {int(start / tick): int(length / tick) for start, length in zip(edges, lengths, strict=False)}
    with av.open(path, "w") as output:
        options = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        video = output.add_stream(codec, 1 / tick if is_steady else 30, options, width=BITS * BIT_PIXELS, height=64)
        video.codec_context.time_base = tick
        audio = output.add_stream("mp2" if path.suffix == ".avi" else "aac", 32000) if has_sound else None
        packets = []
        for number, stamp in enumerate(length_at):
            image = np.zeros((64, BITS * BIT_PIXELS, 3), np.uint8)
            image[:16] = (255 * (number >> np.arange(BITS) & 1)).repeat(BIT_PIXELS)[:, None]
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = stamp, tick
            packets += video.encode(frame)
        packets += video.encode()
        for packet in packets:
            packet.duration = length_at[packet.pts]
        if audio:
            tone = 0.5 * np.sin(np.arange(int(edges[-1] * 32000)) / 10).astype(np.float32)
            block = av.AudioFrame.from_ndarray(np.stack([tone, tone]), "fltp", "stereo")
            block.sample_rate, block.pts = 32000, 0
            packets += audio.encode(block) + audio.encode()
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timed")
    for name, recipe in VIDEOS.items():
        write_timed(folder / name, *recipe)
    return folder


def distinct(numbers):
    return [number for number, _ in itertools.groupby(numbers)]


@pytest.mark.parametrize("name", VIDEOS)
def test_times_rounded_to_milliseconds_cut_the_very_frames(folder, name):
    edges, rng = VIDEOS[name][1], random.Random(name)
    for count in 1, 2, 7:
        first = rng.randrange(len(edges) - count)
        start, end = (round(float(edges[number]), 3) for number in (first, first + count))
        transcoder.transcode(folder / name, Path("clip.mp4"), start, end)
        numbers = numbers_in("clip.mp4")
        assert (distinct(numbers) if "variable" in name else numbers) == list(range(first, first + count))


@pytest.mark.parametrize("name", VIDEOS)
def test_the_listed_edges_are_those_of_the_frames(folder, name):
    edges = np.array(VIDEOS[name][1], float)
    media = Media(folder / name, edges[-1])
    listed = np.unique([edge for number in range(int(edges[-1] / 4) + 1) for edge in media.frame_edges(number)])
    assert np.abs(edges[:, None] - listed).min(1).max() < 0.001
    assert len(listed) > len(edges) if "variable" in name else len(listed) == len(edges)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("missing", [range(30, 330), range(63, 360, 6)], ids=["hold", "dropped frames"])
def test_holds_and_dropped_frames_are_cut_at_the_usual_rate(name, missing):
    kept = [number for number in range(361) if number not in missing]
    source = write_timed(Path(name), "libx264", [Fraction(number, 30) for number in kept])
    transcoder.transcode(source, Path("clip.mp4"), 10, 12)
    assert numbers_in("clip.mp4") == [(bisect.bisect_right(kept, number) - 1) % 256 for number in range(300, 360)]
    with av.open("clip.mp4") as clip:
        assert clip.streams.video[0].average_rate == clip.streams.video[0].guessed_rate == 30


def test_an_odd_steady_rate_is_kept():
    source = write_timed(Path("a.avi"), "mpeg4", steady(Fraction(5, 147), 148))
    transcoder.transcode(source, Path("clip.mp4"))
    with av.open("clip.mp4") as clip:
        assert clip.streams.video[0].average_rate == Fraction(147, 5)


def test_the_sound_of_pieces_joins_without_a_gap(folder):
    media = Media(folder / "hevc.mov", 250 / 30)
    decoder, samples = None, []
    for number in 0, 1:
        with av.open(io.BytesIO(media.piece(number).read_bytes())) as piece:
            assert [stream.start_time for stream in piece.streams] == [0, 0]
            if not decoder:
                decoder = av.CodecContext.create("aac", "r")
                decoder.extradata = piece.streams.audio[0].codec_context.extradata
            for packet in piece.demux(audio=0):
                samples += [frame.to_ndarray()[0] for frame in decoder.decode(packet)] if packet.size else []
    heard = np.concatenate(samples)
    assert len(heard) == 8 * 32000
    around_join = np.arange(4 * 32000 - 2048, 4 * 32000 + 2048)
    assert np.abs(heard[around_join] - 0.5 * np.sin(around_join / 10)).max() < 0.1


@pytest.fixture(scope="module")
def server(folder, scheduler, image_text_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOMENTLOC_CACHE", str(home / "cache"))
        options = "--backbone", f"hf:{image_text_model}", "--scheduler", scheduler, "--precision", "fp32"
        cli("index", folder, *options, "--out", home / "store")
        server = Server(home / "store")
    yield server
    server.kill()


@pytest.fixture(scope="module")
def shared_page(browser):
    return browser.new_page(viewport={"width": 1366, "height": 768})


@pytest.fixture
def page(shared_page):
    problems = []
    shared_page.on("pageerror", lambda error: problems.append(error))
    yield shared_page
    assert not problems


def address(server, name, start, end):
    return f"{server.url}?{urlencode({'video': Path(name).stem, 'start': float(start), 'end': float(end)})}"


def watch(page, server, name, start, end):
    page.goto(address(server, name, start, end))
    rests_on(page, bisect.bisect_right(VIDEOS[name][1], start) - 1)
    page.locator("#sentence").blur()


def rests_on(page, number):
    try:
        wait_for(lambda: page.evaluate(f"player.paused && !player.seeking && {SHOWN} === {number}"), 20)
    except AssertionError:
        state = page.evaluate(f"[{SHOWN}, player.currentTime, player.seeking, player.paused]")
        pytest.fail(f"Frame {number} is not on show. Frame, time, seeking, paused: {state}")


def span_of(page):
    return tuple(float(page.evaluate(f"new URLSearchParams(location.search).get('{key}')")) for key in ("start", "end"))


def has_span(page, start, end):
    wait_for(lambda: span_of(page) == pytest.approx((float(start), float(end)), abs=0.0011), 20)


def drag(page, handle, x):
    box = page.locator(handle).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(x, box["y"] + 20, steps=3)
    page.mouse.up()


@needs_chromium
@pytest.mark.parametrize("name", VIDEOS)
def test_the_pictures_at_in_and_out_are_the_clips_first_and_last(page, server, name):
    edges, rng = VIDEOS[name][1], random.Random(name)
    count = len(edges) - 1
    watch(page, server, name, edges[-2], edges[-1])
    for trim in range(TRIMS):
        # Some trims take the video's ends, the border of a piece, or a single frame.
        border = bisect.bisect_left(edges, 4) - 1
        first = {1: 0, 2: count - 1, 3: border, 4: border + 1}.get(trim, rng.randrange(count))
        last = min(first + rng.choice([0, 1, rng.randrange(40)]), count - 1)
        for number, key in (first, "i"), (last, "o"):
            seconds = edges[number] + (edges[number + 1] - edges[number]) * (0.1 + 0.8 * rng.random())
            if key == "o" and first == last:
                seconds = page.evaluate("player.currentTime")
            page.evaluate(f"player.currentTime = {float(seconds)}")
            rests_on(page, number)
            page.keyboard.press(key)
            page.evaluate("import('/static/frames.js').then((frames) => new Promise(frames.inTurn))")
            rests_on(page, number)
        if "variable" not in name:
            has_span(page, edges[first], edges[last + 1])
        with page.expect_download() as download:
            page.keyboard.press("d")
        numbers = numbers_in(str(download.value.path()))
        assert (distinct(numbers) if "variable" in name else numbers) == list(range(first, last + 1))

        # A handle that is moved out and back shows the frame just inside it.
        if first > 0 and last < count - 1:
            for handle, keys, number in ("#end-handle", "Right Left", last), ("#start-handle", "Left Right", first):
                page.focus(handle)
                for key in keys.split():
                    page.keyboard.press(f"Arrow{key}")
                page.evaluate("import('/static/frames.js').then((frames) => new Promise(frames.inTurn))")
                rests_on(page, number)


@needs_chromium
@pytest.mark.parametrize("name", ["hevc.mov", "ntsc-converted.mkv"])
def test_a_converted_video_ends_and_loops(page, server, name):
    edges = VIDEOS[name][1]
    watch(page, server, name, edges[-8], edges[-1])
    page.keyboard.press("Space")
    wait_for(lambda: page.evaluate("player.ended"), 20)
    page.evaluate("player.currentTime = 0.01")
    rests_on(page, 0)
    page.evaluate("() => { window.laps = 0; player.addEventListener('seeked', () => laps++) }")
    for key in "lp":
        page.keyboard.press(key)
    wait_for(lambda: page.evaluate("laps >= 3 && !player.paused"), 20)
    page.keyboard.press("l")
    rests_on(page, len(edges) - 2)


@needs_chromium
def test_handles_reach_the_ends_and_zoom_follows(page, server):
    watch(page, server, "slow.mp4", 10, 12)
    line = page.locator("#timeline").bounding_box()
    drag(page, "#end-handle", line["x"] + line["width"])
    drag(page, "#start-handle", line["x"])
    has_span(page, 0, 30)

    watch(page, server, "slow.mp4", 2, 4)
    page.keyboard.press("z")
    expect(page.locator("#ticks > :last-child")).to_have_text("0:09.0")
    page.evaluate("player.currentTime = 21")
    page.keyboard.press("i")
    has_span(page, 20, 26)
    expect(page.locator("#ticks > :first-child")).to_have_text("0:15.0")


@needs_chromium
def test_play_goes_on_from_a_pause_and_still_stops_at_the_end(page, server):
    watch(page, server, "plain.mp4", 1, 3)
    page.keyboard.press("p")
    page.evaluate("""new Promise((resolve) => player.addEventListener("tick", function pauseOnce() {
      if (player.currentTime > 1.3) {
        player.removeEventListener("tick", pauseOnce);
        resolve(document.getElementById("play").click());
      }
    }))""")
    assert page.evaluate("player.paused && (document.getElementById('play').click(), player.currentTime)") > 1.3
    rests_on(page, 71)


@pytest.mark.skipif(TRIMS == 1 or not shutil.which("firefox-esr"), reason="needs MOMENTLOC_TEST_TRIMS and firefox-esr")
def test_firefox_shows_the_same_frames(server, tmp_path):
    with firefox(tmp_path / "profile") as send:
        for name, (_, edges, _) in VIDEOS.items():
            for number in random.Random(name).randrange(len(edges) - 1), len(edges) - 2:
                send("browsingContext.navigate", url=address(server, name, edges[number], edges[-1]), wait="complete")
                script = {"expression": f"!player.seeking && {SHOWN} === {number}", "awaitPromise": False}
                wait_for(lambda script=script: send("script.evaluate", **script).get("result", {}).get("value"), 20)
