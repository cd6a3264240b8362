"""How `extract` grows with the number of videos and with their length, with a trivial backbone. Needs psutil."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
import psutil

from momentloc.media import transcoder

TRIVIAL = ["--backbone=timm:test_resnet", "--weights=random", "--set=image_size=32", "--dataset=custom"]


def write_noise(path: Path, seconds: int, rng: np.random.Generator) -> None:
    """Two frames a second, all different, so that none is skipped."""
    transcoder.write(path, (rng.integers(0, 256, (32, 32, 3), np.uint8) for _ in range(2 * seconds)), Fraction(2))


def extract(videos: Path) -> tuple[float, float]:
    """Seconds, and the peak resident megabytes of the workers and their decoders together."""
    command = [sys.executable, Path(__file__).parents[1] / "cli.py", "extract", *TRIVIAL, "--strict"]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [*command, "--videos", videos, "--out", f"{videos}-store"], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process(process.pid).children(True)))
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit(process.returncode)
    return time.perf_counter() - start, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=20_000)
    most, rng = parser.parse_args().videos, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for minutes in 6, 60:
            write_noise(root / f"{minutes}min" / "video.mp4", 60 * minutes, rng)
            print(f"{minutes} minutes: peak {extract(root / f'{minutes}min')[1]:.0f} MB", flush=True)
        # More distinct files than one task holds, so that no task sees a frame twice.
        for n in range(200):
            write_noise(root / "distinct" / f"{n}.mp4", 1, rng)
        for count in most // 10, most:
            (folder := root / str(count)).mkdir()
            for n in range(count):
                (folder / f"{n:06d}.mp4").hardlink_to(root / "distinct" / f"{n % 200}.mp4")
            print(f"{count} videos: {extract(folder)[0]:.1f} s", flush=True)
        print(f"again, with nothing to do: {extract(folder)[0]:.1f} s")


if __name__ == "__main__":
    main()
