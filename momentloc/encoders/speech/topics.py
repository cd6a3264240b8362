"""Whether a query reads like a topic of talk, such as "why prices rise", or like a sight, such as "a red van"."""

from functools import cache
from pathlib import Path

import numpy as np

AXIS = Path(__file__).with_name("topics.npy")  # `[H + 1]`: weights and a constant. benchmarks/topic_axis.py fits them.


def topicality(vector: np.ndarray) -> float:
    """From -1 for a sight to 1 for a topic. `vector` is the query's `[H]`, from the multilingual encoder."""
    if not vector.any():
        return 0.0
    axis = _axis()
    return float(np.clip(vector @ axis[:-1] + axis[-1], -1, 1))


@cache
def _axis() -> np.ndarray:
    return np.load(AXIS)
