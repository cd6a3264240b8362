"""`adapt`'s learning curve, and what it does with mixed-up labels.

In each draw the videos are dealt into four parts. Each part is scored by a run that learnt from labels of the other
three, picked at random; so every sentence is scored once a draw, on a video that gave no label.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from momentloc.encoders.background import mean_vector
from momentloc.labels import editor
from momentloc.labels.adaptation import cases
from momentloc.labels.adaptation import verdict as judging
from momentloc.labels.adaptation.lessons import Case
from momentloc.models.zero_shot import ZeroShot
from momentloc.scoring.examples import Vocabulary
from momentloc.store.reader import Store

PARTS, DRAWS, SHUFFLES = 4, 5, 20
COUNTS = 0, 20, 50, 100, None


def draws(labels: Sequence[Case], count: int | None) -> Iterator[tuple[list[Case], list[int]]]:
    """Labels to learn from, and the indices of those to score."""
    groups = np.unique([case.group for case in labels], return_inverse=True)[1]
    for draw in range(DRAWS):
        rng = np.random.default_rng(draw)
        parts = rng.permutation(groups.max() + 1)[groups] % PARTS
        for part in range(PARTS):
            chosen = rng.permutation(np.flatnonzero(parts != part))[:count]
            yield [labels[n] for n in chosen], np.flatnonzero(parts == part).tolist()


def iou(scorer: ZeroShot, case: Case) -> float:
    return case.iou_of(scorer.predict([case.video], [scorer.as_query(case.words)], 1)[0][0, :2])


def curve(labels: Sequence[Case], tuning: np.ndarray, others: Sequence[Case]) -> None:
    """ "Always" is without the verdict. `others` are unlike the labels, and are scored by those same runs."""
    zero_shot = ZeroShot(labels[0].background)
    print(
        f"{'labels':>7}{'adapted':>9}{'mIoU':>7}{'tuning':>8}{'held out':>9}{'always':>8}{'held out':>9}{'others':>8}"
    )
    for count in COUNTS:
        scores, always, unlike, kept, sizes = np.zeros(len(labels)), np.zeros(len(labels)), [], [], []
        for learnt, scored in draws(labels, count):
            verdict = judging.judge(learnt, []) if learnt else None
            scorer = judging.fit(learnt, [], verdict.with_network) if verdict else zero_shot
            kept.append(bool(verdict and verdict.is_clear))
            sizes.append(len(learnt))
            always[scored] += (found := np.array([iou(scorer, labels[n]) for n in scored]))
            scores[scored] += found if kept[-1] else [iou(zero_shot, labels[n]) for n in scored]
            unlike += [iou(scorer if kept[-1] else zero_shot, case) for case in others]
        figures = [100 * x.mean() / DRAWS for x in (scores, scores[tuning], scores[~tuning], always, always[~tuning])]
        print(
            f"{np.mean(sizes):7.0f}{np.mean(kept):9.0%}",
            *(f"{x:7.1f}" for x in (*figures, 100 * np.mean(unlike or [np.nan]))),
            "#" * round(4 * (figures[0] - 20)),
            flush=True,
        )


def shuffled(labels: Sequence[Case], count: int) -> None:
    kept = {"sentences": 0, "times": 0}
    for draw in range(SHUFFLES):
        rng = np.random.default_rng(draw)
        chosen = [labels[n] for n in rng.permutation(len(labels))[:count]]
        order = [chosen[n] for n in rng.permutation(len(chosen))]
        mixed = {"sentences": [], "times": []}
        for case, other in zip(chosen, order, strict=True):
            stretch = case.video.duration_seconds / other.video.duration_seconds
            mixed["sentences"].append(replace(case, words=other.words))
            mixed["times"].append(replace(case, truth=other.truth * stretch))
        for name, each in mixed.items():
            kept[name] += not judging.judge(each, []).is_clear
    print(f"{count} labels; zero-shot kept in {SHUFFLES} draws, with shuffled", kept, flush=True)


def load(path: Path, annotations: Path) -> tuple[list[Case], np.ndarray]:
    """The labels, and which are in the tuning half: the even videos, ordered by id."""
    store = Store(path)
    queries, embedder = cases.usable(editor.read_file(store, annotations), store), store.embedder()
    tuning = np.isin([query.video for query in queries], sorted(store.videos)[::2])
    return cases.prepare(queries, store, Vocabulary(store, embedder, None), mean_vector(embedder)), tuning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="made by `index`")
    parser.add_argument("annotations", type=Path)
    parser.add_argument("--others", type=Path, nargs=2, metavar=("STORE", "FILE"), help="a library of another kind")
    arguments = parser.parse_args()
    labels, tuning = load(arguments.store, arguments.annotations)
    curve(labels, tuning, load(*arguments.others)[0] if arguments.others else [])
    for count in 20, 100:
        shuffled(labels, count)


if __name__ == "__main__":
    main()
