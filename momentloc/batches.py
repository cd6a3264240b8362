"""Divides items of uneven sizes into batches, so that they need not all be in memory at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Iterable[Item], size_of: Callable[[Item], float], enough: float) -> Iterator[list[Item]]:
    """Yield the items in order. A batch ends with the item that brings its total size to `enough`."""
    batch: list[Item] = []
    size = 0.0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= enough:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
