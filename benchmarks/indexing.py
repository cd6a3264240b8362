"""Time the whole `index` command beside the usual script, on moving footage, a still camera, and 4K.

The usual script decodes with PyAV, takes a frame a second, and runs transformers' fp32 model in batches of 16.
The two take turns of a few seconds. Run `index` once beforehand, so that neither downloads or converts anything.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from turns import Command

MODEL = "google/siglip2-base-patch16-224"
TURN_SECONDS = 5
STILL_FPS, STILL_SIZE, NOISE_LEVELS = 10, (540, 960), 4
EVENTS, EVENT_SECONDS = 12, 5
USUAL_STILL_SECONDS = 120  # its cost is the same for every second, so the rest of the hour is scaled


def usual_script(videos: Path, first_seconds: float) -> None:
    import torch
    from transformers import SiglipVisionModel

    def frames(path: Path) -> Iterator[np.ndarray]:
        with av.open(path) as container:
            container.streams.video[0].thread_type, taken = "AUTO", 0
            for frame in itertools.takewhile(lambda frame: frame.time < first_seconds, container.decode(video=0)):
                if frame.time >= taken:
                    taken += 1
                    yield frame.to_ndarray(width=224, height=224, format="rgb24")

    model = SiglipVisionModel.from_pretrained(MODEL).eval()
    print("loaded", file=sys.stderr, flush=True)
    for path in sorted(videos.glob("*.mp4")):
        stream = frames(path)
        while batch := list(itertools.islice(stream, 16)):
            with torch.inference_mode():
                model(torch.from_numpy(np.array(batch)).permute(0, 3, 1, 2) / 127.5 - 1)


def race(videos: Path, store: Path, usual_seconds: float = np.inf) -> tuple[float, float, float]:
    """The usual script's start-up and the rest of its time, and ours."""
    index = Path(__file__).parents[1] / "cli.py", "index", videos, "--out", store
    with (
        closing(Command(sys.executable, __file__, videos, "--usual", usual_seconds)) as usual,
        closing(Command(sys.executable, *index)) as ours,
    ):
        while not (usual.done and ours.done):
            usual.take_turn(2 * TURN_SECONDS)
            ours.take_turn(TURN_SECONDS)
    loaded = next(at for at, line in usual.log if line.startswith("loaded"))
    return usual.seconds(until=loaded), usual.seconds(since=loaded), ours.seconds()


def moving(videos: Path, scratch: Path) -> None:
    from momentloc.store.reader import Store

    start_up, rest, ours = race(videos, scratch / "moving")
    rows = [entry.rows for entry in Store(scratch / "moving").videos.values()]
    seconds, size = sum(r.duration for r in rows), sum(f.stat().st_size for f in (scratch / "moving").rglob("*.*"))
    print(f"moving, {rows[0].precision}: {sum(r.row_count for r in rows)} rows for {sum(r.clips for r in rows)} frames")
    print(f"usual {start_up + rest:.1f} s; index {ours:.1f} s; ratio {(start_up + rest) / ours:.2f}")
    print(f"{seconds / ours:.1f} hours an hour; {size / seconds * 3600 / 1e6:.1f} MB an hour", flush=True)


def write(path: Path, planes: Iterator[np.ndarray], fps: int, options: dict[str, str]) -> None:
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", fps, options)
        for yuv in planes:
            frame = av.VideoFrame.from_ndarray(yuv, "yuv420p")
            if not stream.codec_context.is_open:
                stream.width, stream.height = frame.width, frame.height
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


def real_frames(videos: Path, height: int, width: int) -> Iterator[np.ndarray]:
    with av.open(min(videos.glob("*.mp4"))) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(width=width, height=height, format="yuv420p")


def still_camera(videos: Path, scratch: Path) -> None:
    """A real frame under fresh noise. In each event a dark or light figure, 4% of the height, crosses a part of it."""
    from momentloc.store.reader import Store

    rng, (height, width) = np.random.default_rng(0), STILL_SIZE
    scene = next(real_frames(videos, height, width)).clip(20, 235)
    noise = rng.normal(0, NOISE_LEVELS, 8 * scene.size).clip(-19, 19).round().astype(np.int8).view(np.uint8)
    starts = 300 * np.arange(EVENTS) + rng.integers(20, 270, EVENTS)
    places = rng.integers((0, 0), (height - 22, width - 120), (EVENTS, 2))

    def planes() -> Iterator[np.ndarray]:
        for seconds in np.arange(3600 * STILL_FPS) / STILL_FPS:
            offset, event = rng.integers(7 * scene.size), int(seconds // 300)
            frame = scene + noise[offset : offset + scene.size].reshape(scene.shape)
            if 0 <= (into := seconds - starts[event]) < EVENT_SECONDS:
                top, left = places[event] + (0, round(20 * into))
                frame[top : top + 22, left : left + 9] = 40 if scene[top, left] > 128 else 200
            yield frame

    write(
        path := scratch / "still" / "camera.mp4",
        planes(),
        STILL_FPS,
        {"preset": "ultrafast", "crf": "26", "g": str(2 * STILL_FPS)},
    )
    start_up, rest, ours = race(path.parent, scratch / "still-store", USUAL_STILL_SECONDS)
    store, usual = Store(scratch / "still-store"), start_up + rest * 3600 / USUAL_STILL_SECONDS
    row_starts = store.timed_rows(store.videos["camera"].rows).seconds[:, 0]
    found = [((start <= row_starts) & (row_starts < start + EVENT_SECONDS)).sum() for start in starts]
    print(f"still camera: {len(row_starts)} rows; frames embedded in each event of {EVENT_SECONDS} s:", *found)
    print(f"usual {usual:.0f} s, scaled; index {ours:.1f} s; ratio {usual / ours:.1f}", flush=True)


def decoding_4k(videos: Path, scratch: Path) -> None:
    from momentloc.media.decoder_process import DecoderProcess, Request
    from momentloc.recipes import Resize

    for group in 30, 240:
        options = {"preset": "ultrafast", "b": "40M", "bf": "2", "coder": "1", "g": str(group), "deblock": "0:0"}
        write(
            path := scratch / "4k" / f"{group}.mp4", itertools.islice(real_frames(videos, 2160, 3840), 240), 30, options
        )
        with closing(DecoderProcess()) as decoder:
            for sparse in True, False, True:  # the first starts the process
                start = time.perf_counter()
                count = len(list(decoder.frames(path, Request(Fraction(1), Resize(224, 224, 224), sparse=sparse))))
                print(
                    f"4K, key frame every {group}, sparse {sparse}: {(time.perf_counter() - start) / count:.3f} s a row"
                )


def main() -> None:
    parts = {"moving": moving, "still": still_camera, "4k": decoding_4k}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="a folder of real MP4 files, with no labels")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--usual", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.usual:
        return usual_script(arguments.videos, arguments.usual)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only or parts:
            parts[name](arguments.videos, Path(scratch))


if __name__ == "__main__":
    main()
