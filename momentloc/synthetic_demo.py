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

from momentloc import api, files
from momentloc.errors import require
from momentloc.media import transcoder
from momentloc.results import ScorerScores

log = logging.getLogger(__name__)
MARKER = ".momentloc-demo"
VIDEOS = {"train": 110, "val": 15, "test": 35}
FPS, SECONDS, HEIGHT, WIDTH, EVENTS = 8, 16, 96, 128, 4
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


@dataclass(frozen=True)
class Suggestion:
    video: Path
    sentence: str


def make_videos(out: Path) -> Suggestion:
    require((out / MARKER).exists() or not any(out.glob("*")), f"{out} holds other files. Give --out a new folder.")
    files.write_bytes(out / MARKER, b"")
    log.info("Rendering %d synthetic videos into %s", sum(VIDEOS.values()), out / "videos")
    rng = np.random.default_rng(0)
    table = io.StringIO()
    rows = csv.writer(table)
    rows.writerow(["video", "start", "end", "sentence", "split", "duration"])
    for number, split in enumerate(split for split, count in VIDEOS.items() for _ in range(count)):
        events, path = plan_events(rng), out / "videos" / f"shapes-{number:03d}.mp4"
        if not path.exists():
            transcoder.write(path, render(events), Fraction(FPS))
        for event, sentence in zip(events, describe(events), strict=True):
            rows.writerow([path.stem, event.start_seconds, event.end_seconds, sentence, split, SECONDS])
    files.write_bytes(out / "videos" / "annotations.csv", table.getvalue().encode())
    return Suggestion(path, describe(events)[1])


def train_models(out: Path, device: str, precision: str) -> Iterator[tuple[Path, ScorerScores]]:
    hardware: dict[str, Any] = {"device": device, "precision": precision}
    store = api.extract("custom", videos=out / "videos", out=out / "store", **EXTRACT, **hardware)
    for model, settings in MODELS.items():
        shutil.rmtree(out / model, ignore_errors=True)  # an earlier demo's
        run = api.train(store, model=model, out=out / model, settings=settings, **hardware)
        yield run, api.evaluate(run, store=store, **hardware)


def plan_events(rng: np.random.Generator) -> list[Event]:
    """Events of 2 to 4 s with pauses between. In half the videos, the last repeats an earlier one."""
    kinds = [
        (str(colour), str(rng.choice(SHAPES)), str(rng.choice(ACTIONS))) for colour in rng.permutation(list(COLOURS))
    ]
    if rng.random() < 0.5:
        kinds[-1] = kinds[rng.integers(EVENTS - 2)]
    lengths = rng.integers(4, 8, EVENTS) / 2
    pauses = rng.multinomial(round(2 * (SECONDS - lengths.sum())), rng.dirichlet(np.ones(EVENTS + 1)))[:-1] / 2
    ends = np.cumsum(lengths + pauses)
    return [
        Event(*kind, float(end - length), float(end)) for kind, end, length in zip(kinds, ends, lengths, strict=True)
    ]


def describe(events: list[Event]) -> list[str]:
    plain = [f"{event.colour} {event.shape} {event.action}" for event in events]
    return [
        f"the {text} again"
        if text in plain[:index]
        else f"the first time the {text}"
        if text in plain[index + 1 :]
        else f"a {text}"
        for index, text in enumerate(plain)
    ]


def render(events: list[Event]) -> Iterator[np.ndarray]:
    row, column = np.indices((HEIGHT, WIDTH), np.float32)
    for seconds in np.arange(SECONDS * FPS) / FPS:
        frame = np.full((HEIGHT, WIDTH, 3), 28, np.uint8)
        for event in events:
            done = float(seconds - event.start_seconds) / (event.end_seconds - event.start_seconds)
            if 0 <= done < 1:
                radius = 12 + 26 * done if event.action == "grows" else 24
                x = (column - WIDTH * (0.25 + 0.5 * done if event.action == "slides across" else 0.5)) / radius
                y = (
                    row - HEIGHT * (0.72 - 0.44 * abs(np.sin(2 * np.pi * done)) if event.action == "bounces" else 0.5)
                ) / radius
                if event.shape == "circle":
                    reach = np.hypot(x, y)  # below 1 inside the shape
                elif event.shape == "square":
                    reach = np.maximum(abs(x), abs(y)) + 0.15
                else:
                    reach = np.maximum(y + 0.15, (1.8 * abs(x) - y + 1) / 2)
                cover = np.clip((1 - reach) * radius + 0.5, 0, 1)[..., None]
                frame = (frame * (1 - cover) + cover * np.array(COLOURS[event.colour], np.float32)).astype(np.uint8)
        yield frame
