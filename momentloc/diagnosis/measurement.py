"""What a stage's check gives, and the two ways in which it measures."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

TIMED_SECONDS = 1.0


class Unavailable(Exception):
    """A stage needs something optional that is not here. This is no fault."""


@dataclass(frozen=True)
class Measurement:
    work: str  # what was run
    device: str
    precision: str | None
    speed: float
    unit: str
    difference: float  # from the reference's answer, as `relative_difference` gives it
    tolerance: float
    reference: str  # what gave the right answer


def relative_difference(found: ArrayLike, expected: ArrayLike) -> float:
    """The length of the error, as a share of the length of the right answer."""
    error = np.subtract(found, expected, dtype=float)
    return float(np.linalg.norm(error) / np.linalg.norm(np.asarray(expected, float)))


def calls_per_second(work: Callable[[], object]) -> float:
    """`work` must wait for its device. It should have run once already, because a first call sets things up."""
    started_at = time.perf_counter()
    calls = 0
    while True:
        work()
        calls += 1
        elapsed_seconds = time.perf_counter() - started_at
        if elapsed_seconds >= TIMED_SECONDS:
            return calls / elapsed_seconds
