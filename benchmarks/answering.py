"""A trained run as a search engine: speed, telling videos apart, and long videos.

Uses the test split of the run's store.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import momentloc
from momentloc import moments
from momentloc.hardware import Hardware
from momentloc.models.scorer import Video
from momentloc.process import reuse_freed_memory
from momentloc.runs import lookup
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples, Labelled
from momentloc.scoring.runner import ScorerRunner


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def speed(run: Run, examples: Examples) -> None:
    library = momentloc.load_run(run.path).open_store(examples.store.path)
    sentences = list(dict.fromkeys(query.sentence for query in examples.queries))
    video = library.video(examples.queries[0].video)
    video.locate(sentences[0])
    times = [seconds(lambda text=text: video.locate(text)) for text in sentences[1:51]]
    print(f"a further sentence: median {1000 * np.median(times):.1f} ms, slowest {1000 * max(times):.1f} ms")
    first, *later = (seconds(lambda text=text: library.search(text)) for text in sentences[51:57])
    print(f"search of {len(library.durations)} videos: first {first:.2f} s, then median {np.median(later):.2f} s")


def retrieval(runner: ScorerRunner, examples: Examples) -> None:
    ids, encoded = list(examples.videos), runner.encode(list(examples.videos.values()))
    scores = np.array([[rows[0, 2] for rows in runner.answer(encoded, [e.words] * len(ids), 1)] for e in examples])
    is_own = np.array([query.video for query in examples.queries])[:, None] == np.array(ids)
    own, others = scores[is_own], np.sort(scores[~is_own])
    ranks = (scores >= own[:, None]).sum(1)
    pooled = np.searchsorted(others, own).mean() / len(others)
    within = 1 - (ranks.mean() - 1) / (len(ids) - 1)
    print(f"own video against another: AUC {pooled:.3f} pooled, {within:.3f} within a query")
    for k in 1, 10, 50:
        print(f"video recall at {k} of {len(ids)}: {100 * (ranks <= k).mean():.1f} (chance {100 * k / len(ids):.1f})")


def join(videos: list[Video]) -> tuple[Video, dict[str, float]]:
    """One video, and where each part starts. Rows must stand for about the same time in every part."""
    rows = [video.read() for video in videos]
    duration, joined = sum(video.duration_seconds for video in videos), torch.cat(rows)
    starts = np.cumsum([0] + [len(part) for part in rows]) * duration / len(joined)
    return Video("joined", duration, lambda: joined), dict(zip((v.id for v in videos), starts, strict=False))


def long_ious(runner: ScorerRunner, examples: Examples) -> np.ndarray:
    """`[queries, 5]`, with the videos joined into ones of ten minutes."""
    videos = [list(examples.videos.values())[n] for n in np.random.default_rng(0).permutation(len(examples.videos))]
    count = max(round(sum(video.duration_seconds for video in videos) / 600), 1)
    ious = []
    for group in range(count):
        video, starts = join(videos[group::count])
        asked = [example for example in examples if example.video.id in starts]
        answers = runner.answer(runner.encode([video]) * len(asked), [e.words for e in asked], 5)
        ious += [
            moments.best_iou(rows[:, :2], e.moments + starts[e.video.id])
            for rows, e in zip(answers, asked, strict=True)
        ]
    return np.array(ious)


def long_videos(runner: ScorerRunner, examples: Examples) -> None:
    hits = long_ious(runner, examples) > 0.5
    print(f"ten-minute videos: R1@0.5 {100 * hits[:, 0].mean():.1f}, R5@0.5 {100 * hits.any(1).mean():.1f}")


def growth(runner: ScorerRunner, examples: Examples) -> None:
    videos, words = list(examples.videos.values()), examples[0].words
    ten_minutes = videos[: np.abs(np.cumsum([video.duration_seconds for video in videos]) - 600).argmin() + 1]
    for factor in 1, 10, 100:
        video, _ = join(ten_minutes * factor)

        def answer(video: Video = video) -> None:
            runner.answer(runner.encode([video]), [words], 5)

        fastest = min(seconds(answer) for _ in range(5))
        with torch.profiler.profile(profile_memory=True) as profile:
            answer()
        changes = sorted((event.time_range.start, event.self_cpu_memory_usage) for event in profile.events())
        peak = np.cumsum([change for _, change in changes]).max()
        print(f"{video.duration_seconds / 60:.0f} minutes: {1000 * fastest:.0f} ms, peak tensors {peak / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--store", type=Path)
    parts = {"retrieval": retrieval, "long": long_videos, "growth": growth}
    parser.add_argument("--only", choices=["speed", *parts], action="append")
    arguments = parser.parse_args()
    reuse_freed_memory()  # as the command line does
    run = Run.load(arguments.run)
    examples = Labelled.for_scorer(lookup.store_for(run, arguments.store), run).split("test")
    for name in arguments.only or ["speed", *parts]:
        speed(run, examples) if name == "speed" else parts[name](ScorerRunner.of_run(run, Hardware.choose()), examples)


if __name__ == "__main__":
    main()
