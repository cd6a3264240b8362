"""Divide work of uneven sizes, so that it need not all fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Iterable[Item], size_of: Callable[[Item], float], enough: float) -> Iterator[list[Item]]:
    """Each ends with the item that brings it to `enough`."""
    batch: list[Item] = []
    size = 0.0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= enough:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
