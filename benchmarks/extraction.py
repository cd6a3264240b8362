"""Time the whole `extract` command beside the usual script and the bare network.

Weights are random, which does not change the speed. Needs decord.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch

from momentloc.extractors import backbones
from momentloc.extractors.features import Network
from momentloc.hardware import Hardware, reuse_freed_memory
from momentloc.pipeline.matching import find_videos

FPS, STRIDE_FRAMES = 24, 4  # Charades, for both backbones
CLIP_SETTINGS = {"vgg16": ["clip_frames=4"], "c3d": ["overlap=0.75"]}


def usual_script(videos: Path, name: str, device: torch.device) -> None:
    """decord, then the plain fp32 network, one video after another."""
    import decord

    network, preprocessing = backbones.load(backbones.get(name), "random")
    network.to(device)
    for video in find_videos(videos):
        reader = decord.VideoReader(str(videos / video), width=preprocessing.crop, height=preprocessing.crop)
        index = np.arange(0, len(reader), reader.get_avg_fps() / FPS).astype(int)
        index = index[::STRIDE_FRAMES] if name == "vgg16" else index
        frames = torch.from_numpy(reader.get_batch(index).asnumpy()).permute(0, 3, 1, 2)
        clips = frames if name == "vgg16" else frames.unfold(0, 16, STRIDE_FRAMES).permute(0, 1, 4, 2, 3)
        with torch.no_grad():
            torch.cat([network(batch.to(device).contiguous().float() / 255).cpu() for batch in clips.split(16)])


def bare_rate(name: str, hardware: Hardware) -> float:
    """The best clips a second on frames that are already in memory."""
    reuse_freed_memory()
    network = Network(*backbones.load(backbones.get(name), "random"), hardware)
    side, rates = network.preprocessing.crop, []
    for size in (network.batch // 2, network.batch, 2 * network.batch) * 2:
        clips = np.random.default_rng(0).integers(0, 256, (size, network.preprocessing.frames, side, side, 3), np.uint8)
        start = time.perf_counter()
        network(clips)
        rates.append(size / (time.perf_counter() - start))
    return max(rates)


def timed(*command: object) -> tuple[float, str]:
    start = time.perf_counter()
    log = subprocess.run(
        [sys.executable, *map(str, command)], check=True, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ).stderr
    return time.perf_counter() - start, log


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
    usual, _ = timed(__file__, *sys.argv[1:], "--usual-only")
    with tempfile.TemporaryDirectory() as store:
        from momentloc.store.manifest import Manifest

        ours, log = timed(
            *(
                Path(__file__).parents[1] / "cli.py",
                "extract",
                "--dataset=custom",
                "--videos",
                arguments.videos,
                "--out",
                store,
            ),
            *(
                f"--backbone={name}",
                "--weights=random",
                f"--device={arguments.device}",
                f"--precision={hardware.precision}",
            ),
            *(f"--set={value}" for value in [f"fps={FPS}", *CLIP_SETTINGS[name]]),
        )
        manifest = Manifest.load(Path(store))
    assert Fraction(manifest.recipe.stride_frames) == STRIDE_FRAMES
    clips = sum(entry.clips for entry in manifest.videos.values())
    rate = clips / float(re.findall(r"of video in ([\d.]+) s", log)[0])
    bare = bare_rate(name, hardware)
    print(f"{name} on {hardware}: {len(manifest.videos)} videos, {clips} clips")
    print(f"usual script {usual:.1f} s; extract {ours:.1f} s; ratio {usual / ours:.2f}")
    print(f"once started {rate:.2f} clips/s; bare network {bare:.2f} clips/s; share {rate / bare:.0%}")


if __name__ == "__main__":
    main()
