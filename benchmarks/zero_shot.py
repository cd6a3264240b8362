"""Zero-shot search on a labelled library, beside the plainest rules and the whole video as the answer.

The videos are ordered by id. The even ones are the half on which the scorer's rules and its confidence were chosen.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import momentloc
from momentloc import datasets, moments
from momentloc.datasets import Query, annotations
from momentloc.datasets.base import without_video_suffix
from momentloc.encoders.text.base import embed_one
from momentloc.moments import unit
from momentloc.scoring import confidence
from momentloc.store.reader import Store

PLAIN_FRAMES_SECONDS, PLAIN_WINDOW_SECONDS = 6, 16
ABSENT_TO_FIT, ABSENT_TO_SCORE = 150, 300


@dataclass(frozen=True)
class Answer:
    first_video: str
    span: tuple[float, float]  # within the right video


class Plain:
    """The cosine of each frame: the video with the best mean over 6 s, and in the right one its best 16 s."""

    def __init__(self, store: Store) -> None:
        self.store, self.tower = store, store.embedder().text_tower
        self.rows = {video: unit(store.features(video)) for video in store.videos}

    def answer(self, query: Query) -> Answer:
        vector, step = embed_one(self.tower, query.sentence)[-1], self.store.pictures.step_seconds

        def means(video: str, seconds: float) -> np.ndarray:
            width = min(round(seconds / step), len(self.rows[video]))
            return np.convolve(self.rows[video] @ vector, np.ones(width) / width, "valid")

        start = means(query.video, PLAIN_WINDOW_SECONDS).argmax() * step
        first = max(self.rows, key=lambda video: means(video, PLAIN_FRAMES_SECONDS).max())
        return Answer(first, (start, min(start + PLAIN_WINDOW_SECONDS, self.store.videos[query.video].rows.duration)))


def print_rows(name: str, queries: Sequence[Query], answer: Callable[[Query], Answer], parts: dict) -> None:
    answers = [answer(query) for query in queries]
    first = np.array([found.first_video == query.video for found, query in zip(answers, queries, strict=True)])
    ious = np.array(
        [moments.best_iou(np.array(a.span), np.array(q.moments)) for a, q in zip(answers, queries, strict=True)]
    )
    for part, chosen in parts.items():
        figures = (100 * values[chosen].mean() for values in (first, ious >= 0.3, ious >= 0.5, ious))
        print(f"{name:12}{part:10}{chosen.sum():8}", *(f"{figure:8.1f}" for figure in figures), flush=True)


def fit(present: np.ndarray, absent: np.ndarray) -> confidence.Calibration:
    """A logistic curve, with both kinds of sentence weighing the same."""

    def loss(hundredths: np.ndarray) -> float:
        odds = [hundredths[1] * (100 * scores - hundredths[0]) for scores in (present, absent)]
        return np.logaddexp(0, -odds[0]).mean() + np.logaddexp(0, odds[1]).mean()

    even, slope = minimize(loss, [10, 1]).x
    return confidence.Calibration(round(float(even) / 100, 4), round(100 * float(slope), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="made by `index`, without the labels")
    parser.add_argument("annotations", type=Path)
    parser.add_argument("--dataset", default="custom", help="the layout of the annotations")
    parser.add_argument("--absent", type=Path, help="Charades-STA's annotations: sentences that are not in the library")
    parser.add_argument("--fit", action="store_true", help="also fit the confidence, on the tuning half")
    arguments = parser.parse_args()
    store, library = Store(arguments.store), momentloc.open_library(arguments.store)
    read = annotations.load(datasets.get(arguments.dataset), arguments.annotations)
    queries = [replace(query, video=without_video_suffix(query.video)) for query in read]
    queries = annotations.clip(queries, library.durations)
    tuning = np.isin([query.video for query in queries], sorted(library.durations)[::2])
    parts = {"tuning": tuning, "held out": ~tuning, "all": np.ones_like(tuning)}
    best = {}

    def zero_shot(query: Query) -> Answer:
        [best[query.sentence]] = library.search(query.sentence, 1)
        [within] = library.video(query.video).locate(query.sentence, 1)
        return Answer(best[query.sentence].video, (within.start, within.end))

    print(f"{'':22}{'queries':>8}", *(f"{name:>8}" for name in ("video", "R1@0.3", "R1@0.5", "mIoU")))
    print_rows("zero-shot", queries, zero_shot, parts)
    print_rows("plain", queries, Plain(store).answer, parts)
    print_rows("whole video", queries, lambda query: Answer("", (0, library.durations[query.video])), parts)
    if not arguments.absent:
        return
    charades = annotations.load(datasets.get("charades"), arguments.absent)

    def absent_hits(split: str, count: int) -> list[momentloc.Moment]:
        sentences = sorted({query.sentence for query in charades if query.split == split})
        return [library.search(sentence, 1)[0] for sentence in random.Random(0).sample(sentences, count)]

    matched = np.array([confidence.is_match([best[query.sentence]]) for query in queries])
    print("own sentences with a match:", *(f"{part} {matched[chosen].mean():.1%};" for part, chosen in parts.items()))
    refused = [not confidence.is_match([hit]) for hit in absent_hits("test", ABSENT_TO_SCORE)]
    print(f"Charades test sentences with no match: {np.mean(refused):.1%} of {len(refused)}")
    if arguments.fit:
        own = np.array([best[query.sentence].score for query in queries])[tuning]
        print(fit(own, np.array([hit.score for hit in absent_hits("train", ABSENT_TO_FIT)])))


if __name__ == "__main__":
    main()
