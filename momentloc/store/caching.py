"""A cached property that takes no lock.

Before Python 3.12, `functools.cached_property` holds a lock while it computes. A store's properties wait for the
catalogue meanwhile, and a thread that has the catalogue may want a property, so the two would wait for ever.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):
    """Two threads may both compute the value, which costs only time."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            raise AttributeError(f"{self._compute.__name__} belongs to an instance")
        value = self._compute(instance)
        vars(instance)[self._compute.__name__] = value
        return value
