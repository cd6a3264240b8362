"""A served library whose frames show their own number, and two browsers."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import av
import numpy as np
from support import COLOURS, PROGRAM, free_port, wait_for

FPS, BITS, BIT_PIXELS = 10, 8, 16
# The number of the frame that the player shows.
SHOWN = f"""(() => {{
  const pen = new OffscreenCanvas({BITS * BIT_PIXELS}, 64).getContext("2d");
  pen.drawImage(document.getElementById("player"), 0, 0);
  return [...Array({BITS}).keys()].reduce((sum, bit) =>
    sum + (pen.getImageData((bit + 0.5) * {BIT_PIXELS}, 8, 1, 1).data[1] > 128) * 2 ** bit, 0);
}})()"""


def write_numbered(path, seed, codec="libx264", seconds=18):
    """Three colours in turn, under the frame's number in binary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    colours = np.random.default_rng(seed).permutation(list(COLOURS.values())) + 3 * seed
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, FPS, {"x265-params": "log-level=none"} if codec == "libx265" else {})
        stream.width, stream.height = BITS * BIT_PIXELS, 64
        for number in range(seconds * FPS):
            frame = np.full((64, BITS * BIT_PIXELS, 3), colours[3 * number // (seconds * FPS)], np.uint8)
            frame[:16] = (255 * (number >> np.arange(BITS) & 1)).repeat(BIT_PIXELS)[:, None]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        output.mux(stream.encode())


def numbers_in(path):
    with av.open(path) as video:
        rows = [frame.to_ndarray(format="gray")[8, BIT_PIXELS // 2 :: BIT_PIXELS] for frame in video.decode(video=0)]
    return ((np.array(rows) > 128) @ 2 ** np.arange(BITS)).tolist()


def address_of(page):
    return dict(parse_qsl(urlsplit(page.url).query))


class Server:
    """`momentloc serve`, which keeps its port when it is started again."""

    def __init__(self, store, *options):
        self.store, self.port = store, free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self.start(*options)

    def start(self, *options):
        command = [*PROGRAM, "serve", "--store", self.store, "--port", str(self.port), *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.url in self.process.stdout.readline()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@contextmanager
def firefox(profile):
    """Yields `send(method, **params)` of WebDriver BiDi, on the one tab. Playwright drives only its own Firefox."""
    from websockets.sync.client import connect

    profile.mkdir()
    command = [shutil.which("firefox-esr"), "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with (log := profile / "log").open("w") as file:
        browser = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        with connect(wait_for(lambda: re.search(r"ws://\S+", log.read_text()))[0] + "/session", proxy=None) as socket:

            def send(method, **params):
                socket.send(json.dumps({"id": 1, "method": method, "params": params}))
                answer = json.loads(socket.recv(120))
                assert answer["type"] == "success", answer
                return answer["result"]

            send("session.new", capabilities={})
            tab = send("browsingContext.getTree")["contexts"][0]["context"]
            yield lambda method, **params: send(method, context=tab, target={"context": tab}, **params)
    finally:
        browser.kill()
        browser.wait()
