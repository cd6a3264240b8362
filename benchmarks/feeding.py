"""Measure how fast frames reach a backbone, beside another checkout of momentloc, with a network that does nothing.

1. The worker's own time for a clip is the CPU time of its process, in all threads and without its decoders, over
   many short videos.
2. The gain from a second decoder is the wall time for one long video with one decoder, over that with two. It needs
   two idle cores.

The videos are generated. Every measurement is a new process, which first warms its decoders and its memory with an
untimed run. The sides take turns, and each figure is the median of its rounds; the other checkout reads the long video
only once. A row is a sample of the clip's pixels, and it is an error if any two measurements of a case differ in their
rows. The targets apply to the first case of each table.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

HERE = Path(__file__).resolve().parents[1]
VIDEO_FPS = 24
VIDEO_SIZE = 320, 240
GROUP_FRAMES = 48
SHORT_VIDEOS = 4
SHORT_SECONDS = 10
LONG_SECONDS = 192
SCENE_SECONDS = 8  # The long video repeats this much, because encoding all of it would take longer than the rest.


@dataclass(frozen=True)
class Case:
    name: str
    videos: str  # "short" or "long"
    fps: int
    side: int = 224
    clip_frames: int = 1
    stride_frames: int = 1
    skip_alike: bool = False


CASES = [
    Case("frames of 224 x 224, as for vgg16", "short", fps=24),
    Case("clips of 16 x 112 x 112, as for c3d", "short", fps=24, side=112, clip_frames=16, stride_frames=4),
    Case("2 frames a second, as in extract", "long", fps=2),
    Case("1 a second with skipping, as in index", "long", fps=1, skip_alike=True),
]


@dataclass(frozen=True)
class Measurement:
    cpu_seconds: float
    wall_seconds: float
    clips: int
    rows_sha256: str


def write_scene(path: Path, seconds: int, seed: int) -> None:
    """H.264 with B-frames, of a texture that pans, so that no two frames are alike."""
    width, height = VIDEO_SIZE
    rng = np.random.default_rng(seed)
    texture = rng.integers(40, 215, (height * 3 // 8, width // 4), np.uint8).repeat(4, 0).repeat(4, 1)
    options = {"preset": "veryfast", "g": str(GROUP_FRAMES), "sc_threshold": "0"}
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", VIDEO_FPS, options)
        stream.width, stream.height = VIDEO_SIZE
        for number in range(seconds * VIDEO_FPS):
            planes = np.roll(texture, number, 1) + np.uint8(number // width)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        output.mux(stream.encode())


def write_repeated(scene: Path, path: Path, times: int) -> None:
    with av.open(path, "w") as output:
        for repeat in range(times):
            with av.open(scene) as source:
                if not repeat:
                    stream = output.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.size:
                        shift_ticks = int(repeat * SCENE_SECONDS / packet.time_base)
                        packet.pts += shift_ticks
                        packet.dts += shift_ticks
                        packet.stream = stream
                        output.mux(packet)


def write_videos(folder: Path) -> None:
    for number in range(SHORT_VIDEOS):
        write_scene(folder / f"short{number}.mp4", SHORT_SECONDS, seed=number)
    for number in range(2):
        write_scene(folder / f"warm{number}.mp4", 1, seed=100 + number)
    write_scene(folder / "scene.mp4", SCENE_SECONDS, seed=200)
    write_repeated(folder / "scene.mp4", folder / "long.mp4", LONG_SECONDS // SCENE_SECONDS)


def measure_here(case: Case, folder: Path, decoders: int, checkout: Path) -> Measurement:
    import momentloc
    from momentloc.encoders.feature_extractor import FeatureExtractor
    from momentloc.media.decoder_process import Request
    from momentloc.process import reuse_freed_memory
    from momentloc.recipes import Preprocessing

    class IdleNetwork:
        preprocessing = Preprocessing(case.side, case.side, mean=(0, 0, 0), frames=case.clip_frames)
        precision = "fp32"
        batch = 128 * 224 * 224 // (case.clip_frames * case.side**2)  # as on a GPU

        def __call__(self, clips: np.ndarray) -> np.ndarray:
            return clips.reshape(len(clips), -1)[:, ::4999].astype(np.float32)

    def videos(prefix: str) -> list[tuple[str, Path]]:
        return [(path.name, path) for path in sorted(folder.glob(f"{prefix}*.mp4"))]

    assert Path(momentloc.__file__).is_relative_to(checkout), f"{checkout} holds no momentloc"
    reuse_freed_memory()  # as a worker does
    resize = IdleNetwork.preprocessing.resize
    request = Request(Fraction(case.fps), resize, skip_alike=case.skip_alike, sparse=case.skip_alike)
    extractor = FeatureExtractor(IdleNetwork(), request, case.clip_frames, Fraction(case.stride_frames), decoders)
    with closing(extractor):
        list(extractor.run(videos("short" if case.videos == "short" else "warm")))
        cpu_start = time.process_time()
        wall_start = time.perf_counter()
        outcomes = list(extractor.run(videos(case.videos)))
        cpu_seconds = time.process_time() - cpu_start
        wall_seconds = time.perf_counter() - wall_start
    digest = hashlib.sha256()
    for outcome in sorted(outcomes, key=lambda outcome: outcome.video):
        assert not outcome.error, outcome.error
        digest.update(outcome.rows.tobytes() + repr((outcome.sha256, outcome.findings)).encode())
    return Measurement(cpu_seconds, wall_seconds, sum(len(outcome.rows) for outcome in outcomes), digest.hexdigest())


def measure(case: Case, folder: Path, decoders: int, checkout: Path) -> Measurement:
    job = json.dumps([CASES.index(case), str(folder), decoders, str(checkout)])
    environment = os.environ | {"PYTHONPATH": str(checkout), "MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, __file__, "--job", job], env=environment)
    return Measurement(**json.loads(output))


def require_same_rows(case: Case, measurements: list[Measurement]) -> None:
    if len({measurement.rows_sha256 for measurement in measurements}) > 1:
        sys.exit(f"The rows differ for {case.name}.")


def in_turns(case: Case, folder: Path, sides: list[tuple[int, Path]], rounds: int) -> list[list[Measurement]]:
    """The measurements of each side, which is a number of decoders and a checkout."""
    by_round = [[measure(case, folder, *side) for side in sides] for _ in range(rounds)]
    require_same_rows(case, [measurement for turn in by_round for measurement in turn])
    return [list(measurements) for measurements in zip(*by_round, strict=True)]


def compare_own_time(folder: Path, before: Path, rounds: int) -> None:
    print(f"{'The worker, in ms of CPU a clip':42}{'before':>9}{'now':>9}{'share':>9}   (target: 0.33 or less)")
    for case in CASES:
        if case.videos == "short":
            sides = in_turns(case, folder, [(2, before), (2, HERE)], rounds)
            old, new = (statistics.median(1000 * each.cpu_seconds / each.clips for each in side) for side in sides)
            print(f"  {case.name:40}{old:9.3f}{new:9.3f}{new / old:9.2f}", flush=True)


def compare_decoders(folder: Path, before: Path, rounds: int) -> None:
    title = f"{LONG_SECONDS} s of video, in s, by decoders"
    print(f"{title:42}{'before, 2':>9}{'now, 1':>9}{'now, 2':>9}{'gain':>9}   (target: 1.7 or more)")
    for case in CASES:
        if case.videos == "long":
            old = measure(case, folder, 2, before)
            sides = in_turns(case, folder, [(1, HERE), (2, HERE)], rounds)
            require_same_rows(case, [old, sides[0][0]])
            one, two = (statistics.median(each.wall_seconds for each in side) for side in sides)
            print(f"  {case.name:40}{old.wall_seconds:9.2f}{one:9.2f}{two:9.2f}{one / two:9.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--before", type=Path, default=HERE, help="the checkout to compare with (default: this one)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        case_index, folder, decoders, checkout = arguments.job
        print(json.dumps(vars(measure_here(CASES[case_index], Path(folder), decoders, Path(checkout)))))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_videos(Path(folder))
        compare_own_time(Path(folder), arguments.before.resolve(), arguments.rounds)
        compare_decoders(Path(folder), arguments.before.resolve(), arguments.rounds)
    print("The rows are the same in every measurement of each case.")


if __name__ == "__main__":
    main()
