"""Time the page in Chromium: opening it on 20 and on 10,000 videos, and playing hits of a long HEVC file.

The videos are generated, and are indexed by the tests' tiny model, which none of these times depends on.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import Browser, sync_playwright

import momentloc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from browsing import Server
from support import write_image_text_model, write_video

REPEATS = 7
LOOP_SECONDS, FPS, LONG_SECONDS = 10, 25, 7400


def write_many(folder: Path, count: int) -> None:
    """Each has a content of its own, by the bytes after its end."""
    write_video(folder / "0.mp4", seconds=1)
    video = (folder / "0.mp4").read_bytes()
    for number in range(1, count):
        (folder / f"{number}.mp4").write_bytes(video + (16).to_bytes(4) + b"free" + number.to_bytes(8))


def write_long(path: Path) -> None:
    """Ten seconds of a moving 720p pattern, repeated."""
    path.parent.mkdir()
    pattern = np.random.default_rng(0).integers(0, 255, (45, 80, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    with av.open(path, "w") as output:
        options = {"preset": "ultrafast", "crf": "40", "x265-params": "log-level=none:open-gop=0:keyint=50"}
        stream, packets = output.add_stream("libx265", FPS, options, width=1280, height=720), []
        for number in range(LOOP_SECONDS * FPS):
            packets += stream.encode(av.VideoFrame.from_ndarray(np.roll(pattern, 2 * number, 1)))
        packets += stream.encode()
        for loop in range(LONG_SECONDS // LOOP_SECONDS):
            for packet in packets:
                copy, shift = av.Packet(bytes(packet)), loop * LOOP_SECONDS * FPS
                copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
                copy.pts, copy.dts = packet.pts + shift, packet.dts + shift
                output.mux(copy)


def load(browser: Browser, url: str, ready: str, play: bool = False) -> tuple[float, int]:
    """Seconds until `ready` is true in a new tab, and the bytes that it had fetched."""
    with browser.new_context() as context:
        page, start = context.new_page(), time.perf_counter()
        page.goto(url)
        if play:
            page.locator("#player").evaluate(
                "p => new Promise(done => setInterval(() => p.readyState > 1 && done(), 5))"
            )
            page.click("#play")
        while not page.evaluate(ready):
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        return seconds, page.evaluate("performance.getEntries().reduce((sum, e) => sum + (e.transferSize ?? 0), 0)")


def measure(scratch: Path) -> None:
    small, large, long = servers = [Server(scratch / f"{name}-store") for name in ("20", "10000", "long")]
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            opened = "document.getElementById('about').textContent.includes('videos')"
            times = np.array([[load(browser, each.url, opened) for each in (small, large)] for _ in range(REPEATS)])
            for name, (few, many) in {"first": times[0], "median": np.median(times, 0)}.items():
                print(f"opening, {name}: 20 videos {few[0]:.2f} s, 10,000 {many[0]:.2f} s;", few[1], many[1], "bytes")

            def play(start: int) -> float:
                url = f"{long.url}?video=long&start={start}&end={start + 5}"
                return load(browser, url, f"player.currentTime > {start + 0.1} && !player.paused", play=True)[0]

            # Each hit is in a part that has not been converted.
            early, late = np.median([[play(first + 24 * n) for first in (0, 7200)] for n in range(REPEATS)], 0)
            print(f"playing HEVC, median: near the start {early:.2f} s; two hours in {late:.2f} s")
    finally:
        for server in servers:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keep", type=Path, help="a folder for the videos and their stores")
    scratch = parser.parse_args().keep
    if not (scratch / "long-store").exists():
        write_image_text_model(model := scratch / "model")
        for count in 20, 10_000:
            write_many(folder := scratch / str(count), count)
            momentloc.index(folder, out=f"{folder}-store", backbone=f"hf:{model}")
        write_long(scratch / "long" / "long.mkv")
        momentloc.index(scratch / "long", out=scratch / "long-store", backbone=f"hf:{model}", settings={"fps": 0.05})
    with tempfile.TemporaryDirectory() as os.environ["MOMENTLOC_CACHE"]:
        measure(scratch)


if __name__ == "__main__":
    main()
