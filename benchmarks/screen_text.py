"""Measure `index --text`, in three parts that run apart.

names: index the broadcast clips, generated talks and generated captions into one store with the default model, and
    search all tracks for each name, without quotes. It counts if the first hit overlaps a time when it is shown.
    text_names.csv is model-labelled. Descriptions and absent names should get no likely hit in text.
time: `index` and `index --text` on charades-sample, each into a new store, three times in turn. The ratio is that of
    the medians. Run `index` once beforehand, so that nothing is downloaded or converted.
hour: an hour of 40 slides with noise, a pointer, an inset camera and a clock. It counts the frames that are read.

Settings were chosen on `slides.TUNING` with seed 0, on falls and on activitynet-videos.
"""

import argparse
import csv
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import slides

import momentloc

NAMES = Path(__file__).with_name("text_names.csv")
CLI = Path(__file__).parents[1] / "cli.py"
CAMERA = "falls/s4_adl_19.mp4"
CAPTIONED = "charades-sample/2AIP4.mp4", "charades-sample/AYZS4.mp4"
HOUR_SLIDES = 40
ROUNDS = 3
DESCRIPTIONS = (
    "a man in a red shirt",
    "a woman points at a weather map",
    "men at a desk talk about hockey",
    "a cloudy sky",
    "a person walks into a room",
    "a busy market",
    "strong winds bend a tree",
    "a live band",
)


@dataclass(frozen=True)
class Place:
    video: str
    start: float
    end: float

    def meets(self, hit: momentloc.Moment) -> bool:
        return hit.video == self.video and hit.start < self.end and self.start < hit.end


def gather(data: Path, folder: Path) -> dict[tuple[str, str], list[Place]]:
    """Fill the folder, and return where each text is shown, by its group and itself."""
    places = defaultdict(list)
    for path in (data / "broadcast").glob("*.mp4"):
        shutil.copyfile(path, folder / path.name)
    with NAMES.open() as file:
        for row in csv.DictReader(file):
            place = Place(row["video"], float(row["start"]), float(row["end"]))
            places[f"broadcast {row['kind']}s", row["text"]].append(place)
    for seed, style in enumerate(slides.STYLES, 1):
        for shown in slides.write_talk(folder / f"talk{seed}.mp4", seed, style, 8, 5, data / CAMERA):
            places["slides", shown.text].append(Place(f"talk{seed}", shown.start, shown.end))
    for seed, (style, footage) in enumerate(zip(slides.STYLES, CAPTIONED, strict=False), 11):
        for shown in slides.write_captions(folder / f"captions{seed}.mp4", seed, style, data / footage, 25):
            places["generated captions", shown.text].append(Place(f"captions{seed}", shown.start, shown.end))
    return places


def names(data: Path, scratch: Path) -> None:
    folder = scratch / "videos"
    folder.mkdir(exist_ok=True)
    places = gather(data, folder)
    library = momentloc.open_library(momentloc.index(folder, out=scratch / "store", text=True))
    results = defaultdict(list)
    for (group, text), own_places in places.items():
        [first] = library.search(text, top=1)
        is_right = any(place.meets(first) for place in own_places)
        results[group].append((is_right, is_right and first.track == "text"))
        if not (is_right and first.track == "text"):
            print(f"{'not by text' if is_right else 'missed'}: {text!r} gave {first}")
    for group, own in results.items():
        right, by_text = map(sum, zip(*own, strict=True))
        print(f"{group}: {right} of {len(own)} come first, {by_text} of them by their text")

    rng = random.Random(100)
    for group, queries in ("descriptions", DESCRIPTIONS), ("absent names", [slides.name(rng) for _ in range(30)]):
        matched = [query for query in queries if library.find_all(query, track="text")]
        print(f"{group}: {len(matched)} of {len(queries)} match some text", *matched, sep="; ")


def time_ratio(data: Path, scratch: Path) -> None:
    seconds = defaultdict(list)
    for number in range(ROUNDS):
        for flag in "--no-text", "--text":
            command = sys.executable, CLI, "index", data / "charades-sample", "--out", scratch / f"{number}{flag}", flag
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds[flag].append(time.perf_counter() - start)
            print(f"{flag}: {seconds[flag][-1]:.1f} s", flush=True)
    print(f"ratio {statistics.median(seconds['--text']) / statistics.median(seconds['--no-text']):.2f}")


def hour(data: Path, scratch: Path) -> None:
    from momentloc.encoders.ocr.networks import Networks
    from momentloc.media.spelling import errors_in, spell
    from momentloc.tracks.text_worker import read_video

    path = scratch / "hour.mp4"
    shown = slides.write_talk(path, 21, slides.STYLES[0], HOUR_SLIDES, 3600 // HOUR_SLIDES, data / CAMERA)
    text = read_video(path, Networks(threads=1), threads=1)
    noticed = 0
    for own in shown:
        beginning = [showing.text for showing in text.showings if abs(showing.start_seconds - own.start) <= 1]
        noticed += errors_in(spell(own.text), spell(" ".join(beginning))) is not None
    work = text.work
    print(f"{noticed} of {HOUR_SLIDES} slides were noticed within a second; {len(text.showings)} lines are stored")
    print(
        f"{work.readings} readings, or {work.readings / HOUR_SLIDES:.2f} a slide; every sample would be {work.samples}"
    )
    print(f"{work.checks} checks of a single line; {work.spellings} lines were spelt in all")


PARTS = {"names": names, "time": time_ratio, "hour": hour}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", type=Path, help="the folder of reference data")
    parser.add_argument("--keep", type=Path, help="an empty folder, in which to leave the videos and the stores")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        PARTS[arguments.part](arguments.data, arguments.keep or Path(temporary))
