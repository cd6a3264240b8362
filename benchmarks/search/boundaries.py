"""How well the first moment in the right video fits the label."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from domains import Domain

from momentloc import moments
from momentloc.datasets import Query
from momentloc.models import steps
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import Probe, ZeroShot, encode_rows
from momentloc.moments import TimedRows, unit

PLAIN_LENGTH_FACTOR = 1.8
STILL_STEPS = 300  # on each side of a moment, in the footage that imitates a fixed camera

Asked = tuple[Query, Encoded]


def report(domains: dict[str, Domain]) -> None:
    print(f"\n{'Boundaries':34}{'queries':>8}", *(f"{name:>20}" for name in RULES))
    print(f"{'':42}", *[f"{'R1@0.5 R1@0.7 mIoU':>20}"] * len(RULES))
    for name, domain in domains.items():
        asked = [(label, domain.videos[label.video]) for label in domain.labels]
        if asked:
            _print_rows(name, domain, asked)
    charades = domains["charades"]
    _print_rows("charades, made still", charades, list(_in_still_footage(charades)))


def _zero_shot(domain: Domain, video: Encoded, words: np.ndarray) -> tuple[float, float]:
    scorer = ZeroShot(domain.bank.background)
    start, end, _ = next(scorer.as_query(words).curve(video).moments())
    return start, end


def _plain(_: Domain, video: Encoded, words: np.ndarray) -> tuple[float, float]:
    """A window of 1.8 times the root of the duration, around the peak of the smoothed cosine."""
    curve = Probe(unit(words[-1])).curve(video)
    peak_seconds = (steps.smoothed(curve.fit, 1 / curve.step_seconds).argmax() + 0.5) * curve.step_seconds
    duration = video.duration_seconds
    return moments.resized(peak_seconds, peak_seconds, PLAIN_LENGTH_FACTOR * duration**0.5, duration)


RULES: dict[str, Callable[[Domain, Encoded, np.ndarray], tuple[float, float]]] = {
    "zero-shot": _zero_shot,
    "plain window": _plain,
    "whole video": lambda _, video, __: (0, video.duration_seconds),
}


def _print_rows(name: str, domain: Domain, asked: list[Asked]) -> None:
    ious = np.zeros((len(RULES), len(asked)))
    for column, (label, video) in enumerate(asked):
        spans = [rule(domain, video, domain.scorer.words_of(label.sentence)) for rule in RULES.values()]
        ious[:, column] = moments.best_iou(np.array(spans), np.array(label.moments))
    is_tuning = np.array([label.video in domain.tuning_videos for label, _ in asked])
    parts = {name: np.ones_like(is_tuning)}
    if is_tuning.any():
        parts[f"{name}, held-out half"] = ~is_tuning
    for part, chosen in parts.items():
        cells = [
            f"{100 * np.mean(row > 0.5):6.1f} {100 * np.mean(row > 0.7):6.1f} {100 * row.mean():4.1f}"
            for row in ious[:, chosen]
        ]
        print(f"{part:34}{chosen.sum():8}", *(f"{cell:>20}" for cell in cells), flush=True)


def _in_still_footage(domain: Domain) -> Iterator[Asked]:
    """Every fifth label's moment, with five minutes of its video's furthest frame before it and after it."""
    for label in domain.labels[::5]:
        video = domain.videos[label.video]
        rows = video.tensors["rows"]
        step_seconds = float(video.tensors["step_seconds"])
        [(start, end)] = label.moments
        first = min(int(start / step_seconds), len(rows) - 1)
        event = rows[first : max(int(end / step_seconds), first + 1)]
        still = np.tile(rows[0] if start > video.duration_seconds - end else rows[-1], (STILL_STEPS, 1))
        joined = TimedRows.regular(np.concatenate([still, event, still]), step_seconds)
        truth = (STILL_STEPS - 0.5) * step_seconds, (STILL_STEPS + len(event) - 0.5) * step_seconds
        yield replace(label, moments=(truth,)), encode_rows(joined, joined.step_count * step_seconds)
