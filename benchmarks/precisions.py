"""A store's backbone in each precision, batch by batch in turn, on real frames: its rate, and its cosine with fp32."""

import argparse
import time
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np

from momentloc.encoders import picture_recipes
from momentloc.hardware import Hardware
from momentloc.media.decoder_process import DecoderProcess, Request
from momentloc.moments import unit
from momentloc.process import reuse_freed_memory
from momentloc.store.reader import Store

BATCH, FRAMES_EACH = 16, 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="of SigLIP or vgg16 features")
    parser.add_argument("videos", type=Path, help="a folder of real MP4 files")
    arguments = parser.parse_args()
    reuse_freed_memory()
    embedder, frames = Store(arguments.store).embedder(), []
    with closing(DecoderProcess()) as decoder:
        for path in sorted(arguments.videos.glob("*.mp4")):
            found = list(decoder.frames(path, Request(Fraction(1, 4), embedder.pictures.preprocessing.resize)))
            frames += [found[n] for n in np.linspace(0, len(found) - 1, FRAMES_EACH).astype(int)]
    clips, networks = np.array(frames)[:, None], {}
    for name in dict.fromkeys(["fp32", Hardware.choose("cpu").precision, "int8"]):
        networks[name] = picture_recipes.load_network(
            embedder, *picture_recipes.choose_hardware(embedder, "cpu", name, False)
        )
        networks[name](clips[:BATCH])
    seconds, rows = dict.fromkeys(networks, 0.0), {name: [] for name in networks}
    for first in range(0, len(clips), BATCH):
        for name, network in networks.items():
            start = time.perf_counter()
            rows[name].extend(unit(network(clips[first : first + BATCH])))
            seconds[name] += time.perf_counter() - start
    for name in networks:
        cosines, ratio = np.vecdot(rows[name], rows["fp32"]), seconds["fp32"] / seconds[name]
        print(f"{name}: {len(clips) / seconds[name]:.1f} frames/s, {ratio:.2f} times fp32;", end=" ")
        print(f"cosine {cosines.mean():.4f}, lowest {cosines.min():.4f}, on {len(clips)} frames")


if __name__ == "__main__":
    main()
