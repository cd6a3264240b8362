"""Time the whole `extract` command beside the usual script and the bare network.

The three take turns of a few seconds, because a shared machine's speed drifts by more than the differences sought.
Weights are random, which does not change the speed. Needs decord and psutil.
"""

import argparse
import itertools
import re
import sys
import tempfile
import time
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from turns import Command

import momentloc
from momentloc.encoders import backbones
from momentloc.encoders.network import Network
from momentloc.hardware import Hardware
from momentloc.ingest import video_files
from momentloc.ingest.exclusions import Exclusions
from momentloc.process import reuse_freed_memory

FPS, STRIDE_FRAMES = 24, 4  # Charades, for both backbones
CLIP_SETTINGS = {"vgg16": ["clip_frames=4"], "c3d": ["overlap=0.75"]}
TURN_SECONDS = 4
USUAL_TURN_SECONDS = 10  # longer, so that both commands end at about the same time


def usual_script(videos: Path, name: str, device: torch.device) -> None:
    """decord, then the plain fp32 network, one video after another."""
    import decord

    network, preprocessing = backbones.load(backbones.get(name), "random")
    network.to(device)
    for video in video_files.find(videos, Exclusions()).videos:
        reader = decord.VideoReader(str(videos / video), width=preprocessing.crop, height=preprocessing.crop)
        index = np.arange(0, len(reader), reader.get_avg_fps() / FPS).astype(int)
        index = index[::STRIDE_FRAMES] if name == "vgg16" else index
        frames = torch.from_numpy(reader.get_batch(index).asnumpy()).permute(0, 3, 1, 2)
        clips = frames if name == "vgg16" else frames.unfold(0, 16, STRIDE_FRAMES).permute(0, 1, 4, 2, 3)
        with torch.no_grad():
            torch.cat([network(batch.to(device).contiguous().float() / 255).cpu() for batch in clips.split(16)])


class BareNetwork:
    """Our network on frames that are already in memory, at three batch sizes in rotation."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        reuse_freed_memory()
        self.network = Network(*backbones.load(backbones.get(name), "random"), hardware)
        batch, side = self.network.batch, self.network.preprocessing.crop
        shape = (2 * batch, self.network.preprocessing.frames, side, side, 3)
        self.clips = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        self.seconds: dict[int, list[float]] = {size: [] for size in (batch // 2, batch, 2 * batch)}
        self.sizes = itertools.cycle(self.seconds)
        for size in self.seconds:  # the first call at a size prepares its kernels
            self.network(self.clips[:size])

    def take_turn(self) -> None:
        size, start = next(self.sizes), time.perf_counter()
        self.network(self.clips[:size])
        self.seconds[size].append(time.perf_counter() - start)

    def rates(self) -> tuple[float, float]:
        """Clips a second over all the turns of the best batch size, and in the one fastest batch."""
        timed = [(size, np.array(seconds)) for size, seconds in self.seconds.items() if seconds]
        return max(size / each.mean() for size, each in timed), max(size / each.min() for size, each in timed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="a folder with no annotations.csv")
    parser.add_argument("--backbone", choices=CLIP_SETTINGS, default="vgg16")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--usual-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    name, hardware = arguments.backbone, Hardware.choose(arguments.device, arguments.precision)
    if arguments.usual_only:
        return usual_script(arguments.videos, name, hardware.device)
    bare = BareNetwork(name, hardware)
    extract = [Path(__file__).parents[1] / "cli.py", "extract", "--dataset=custom", f"--videos={arguments.videos}"]
    extract += [f"--backbone={name}", "--weights=random", f"--device={arguments.device}"]
    extract += [f"--precision={hardware.precision}", *(f"--set={x}" for x in [f"fps={FPS}", *CLIP_SETTINGS[name]])]
    with (
        tempfile.TemporaryDirectory() as store,
        closing(Command(sys.executable, __file__, *sys.argv[1:], "--usual-only")) as usual,
        closing(Command(sys.executable, *extract, f"--out={store}")) as ours,
    ):
        while not (usual.done and ours.done):
            usual.take_turn(USUAL_TURN_SECONDS)
            if not ours.done:
                ours.take_turn(TURN_SECONDS)
                bare.take_turn()
        made = momentloc.inspect_store(store)
    assert Fraction(made["recipe"]["stride_frames"]) == STRIDE_FRAMES
    clips = sum(video["clips"] for video in made["videos"].values())
    end, summary = next((at, found) for at, line in ours.log if (found := re.search(r"of video in ([\d.]+) s", line)))
    rate = clips / ours.seconds(end - float(summary[1]), end)
    sustained, fastest = bare.rates()
    print(f"{name} on {hardware}: {len(made['videos'])} videos, {clips} clips")
    print(f"usual script {usual.seconds():.1f} s; extract {ours.seconds():.1f} s")
    print(f"ratio {usual.seconds() / ours.seconds():.2f}; once started {rate:.2f} clips/s")
    print(f"bare network, sustained {sustained:.2f} clips/s; share {rate / sustained:.0%}")
    print(f"bare network, fastest batch {fastest:.2f} clips/s; share {rate / fastest:.0%}")


if __name__ == "__main__":
    main()
