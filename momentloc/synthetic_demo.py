"""The demo: render videos of coloured shapes, then run the real pipeline on them."""

import csv
import io
import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from momentloc import files
from momentloc.api.arguments import AnyPath
from momentloc.api.evaluation import evaluate
from momentloc.api.ingestion import extract
from momentloc.api.training import train
from momentloc.errors import explained, require
from momentloc.media import transcoder
from momentloc.results import Demo

log = logging.getLogger(__name__)
MARKER = ".momentloc-demo"
VIDEOS = {"train": 110, "val": 15, "test": 35}
FPS = 8
SECONDS = 16
HEIGHT = 96
WIDTH = 128
EVENTS = 4  # in each video
BACKGROUND_GREY = 28
COLOURS = {"red": (230, 57, 60), "green": (60, 200, 90), "blue": (60, 110, 250), "yellow": (250, 215, 50)}
SHAPES = ("circle", "square", "triangle")
ACTIONS = ("slides across", "bounces", "grows")
EXTRACT: dict[str, Any] = {
    "backbone": "timm:resnet18.a1_in1k",
    "words": "hf:sentence-transformers/all-MiniLM-L6-v2",
    "settings": {"fps": 2, "image_size": 64},
}
# Sizes for two cores and a few hundred sentences.
MODELS: dict[str, dict[str, Any]] = {
    "2d-tan": {
        "hidden": 48, "kernel": 3, "layers": 2, "lstm_layers": 1, "min_iou": 0.3,
        "lr": 3e-3, "batch": 16, "epochs": 30,
    },
    "role": {
        "hidden": 32, "attention_size": 32, "mlp_size": 256, "window_seconds": (2, 3, 4), "context_seconds": 2,
        "own_negatives": 4, "lr": 1e-2, "batch": 16, "epochs": 14,
    },
    "mcn": {
        "hidden": 64, "mlp_size": 128, "embedding_size": 32, "window_seconds": (2, 3, 4), "lr": 3e-3, "batch": 16,
        "epochs": 14,
    },
    "ctrl": {
        "hidden": 64, "mlp_size": 128, "window_seconds": (2, 3, 4), "context_seconds": 2, "own_negatives": 4,
        "lr": 1e-2, "batch": 16, "epochs": 10,
    },
    "span": {"hidden": 48, "members": 1, "batch": 16, "lr": 4e-3, "epochs": 8},
}  # fmt: skip


@dataclass(frozen=True)
class Event:
    colour: str
    shape: str
    action: str
    start_seconds: float
    end_seconds: float


@explained()
def demo(*, out: AnyPath = "work/demo", device: str = "auto", precision: str = "auto") -> Demo:
    """Render synthetic videos, extract them, and train and score each built-in model on them.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.

    Args:
        out: The folder for the videos, the store and the runs. An earlier demo's runs are replaced.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16" or "fp16".
    """
    folder = Path(out)
    video, sentence = make_videos(folder)
    hardware: dict[str, Any] = {"device": device, "precision": precision}
    store = extract("custom", videos=folder / "videos", out=folder / "store", **EXTRACT, **hardware)
    scores = {}
    for model, settings in MODELS.items():
        shutil.rmtree(folder / model, ignore_errors=True)
        run = train(store, model=model, out=folder / model, settings=settings, **hardware)
        scores[str(run)] = evaluate(run, store=store, **hardware)
    return {"scores": scores, "video": str(video), "sentence": sentence}


def make_videos(out: Path) -> tuple[Path, str]:
    """Write the videos and their labels. Returns the last test video, and a sentence about it."""
    require((out / MARKER).exists() or not any(out.glob("*")), f"{out} holds other files. Give --out a new folder.")
    files.write_bytes(out / MARKER, b"")
    log.info("Rendering %d synthetic videos into %s", sum(VIDEOS.values()), out / "videos")
    rng = np.random.default_rng(0)
    table = io.StringIO()
    rows = csv.writer(table)
    rows.writerow(["video", "start", "end", "sentence", "split", "duration"])
    splits = [split for split, count in VIDEOS.items() for _ in range(count)]
    for number, split in enumerate(splits):
        events = plan_events(rng)
        path = out / "videos" / f"shapes-{number:03d}.mp4"
        if not path.exists():
            transcoder.write(path, render(events), Fraction(FPS))
        for event, sentence in zip(events, describe(events), strict=True):
            rows.writerow([path.stem, event.start_seconds, event.end_seconds, sentence, split, SECONDS])
    files.write_bytes(out / "videos" / "annotations.csv", table.getvalue().encode())
    return path, describe(events)[1]


def plan_events(rng: np.random.Generator) -> list[Event]:
    """Events of 2 to 3.5 s with pauses between. In half the videos, the last repeats an earlier one."""
    colours = rng.permutation(list(COLOURS))
    kinds = [(str(colour), str(rng.choice(SHAPES)), str(rng.choice(ACTIONS))) for colour in colours]
    if rng.random() < 0.5:
        kinds[-1] = kinds[rng.integers(EVENTS - 2)]
    # Times are drawn in half seconds.
    lengths_seconds = rng.integers(4, 8, EVENTS) / 2
    spare_halves = round(2 * (SECONDS - lengths_seconds.sum()))
    pauses_seconds = rng.multinomial(spare_halves, rng.dirichlet(np.ones(EVENTS + 1)))[:-1] / 2
    ends = np.cumsum(lengths_seconds + pauses_seconds)
    starts = ends - lengths_seconds
    return [Event(*kind, float(start), float(end)) for kind, start, end in zip(kinds, starts, ends, strict=True)]


def describe(events: list[Event]) -> list[str]:
    """A sentence for each event, which tells a repeat from its first time."""
    plain = [f"{event.colour} {event.shape} {event.action}" for event in events]
    sentences = []
    for index, text in enumerate(plain):
        if text in plain[:index]:
            sentences.append(f"the {text} again")
        elif text in plain[index + 1 :]:
            sentences.append(f"the first time the {text}")
        else:
            sentences.append(f"a {text}")
    return sentences


def render(events: list[Event]) -> Iterator[np.ndarray]:
    """`[HEIGHT, WIDTH, 3]` frames."""
    for seconds in np.arange(SECONDS * FPS) / FPS:
        frame = np.full((HEIGHT, WIDTH, 3), BACKGROUND_GREY, np.uint8)
        for event in events:
            share_done = float(seconds - event.start_seconds) / (event.end_seconds - event.start_seconds)
            if 0 <= share_done < 1:
                cover = _cover(event, share_done)[..., None]
                colour = np.array(COLOURS[event.colour], np.float32)
                frame = (frame * (1 - cover) + cover * colour).astype(np.uint8)
        yield frame


def _cover(event: Event, share_done: float) -> np.ndarray:
    """`[HEIGHT, WIDTH]`: how much of each pixel the shape covers."""
    radius = 12 + 26 * share_done if event.action == "grows" else 24
    across = 0.25 + 0.5 * share_done if event.action == "slides across" else 0.5
    down = 0.72 - 0.44 * abs(np.sin(2 * np.pi * share_done)) if event.action == "bounces" else 0.5
    row, column = np.indices((HEIGHT, WIDTH), np.float32)
    x = (column - WIDTH * across) / radius
    y = (row - HEIGHT * down) / radius
    # The distance from the centre, measured so that it is 1 on the shape's edge.
    if event.shape == "circle":
        distance = np.hypot(x, y)
    elif event.shape == "square":
        distance = np.maximum(abs(x), abs(y)) + 0.15
    else:
        distance = np.maximum(y + 0.15, (1.8 * abs(x) - y + 1) / 2)
    return np.clip((1 - distance) * radius + 0.5, 0, 1)
