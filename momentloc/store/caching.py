"""Caches for a store's readers. None refers to its owner, so a reader lets go of its files as soon as it is dropped."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from functools import lru_cache
from typing import Any, Generic, ParamSpec, TypeVar, cast

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")


class cached(Generic[Value]):
    """A cached property that takes no lock. Two threads may both compute the value, which costs only time.

    Before Python 3.12, `functools.cached_property` holds a lock while it computes. A store's properties wait for the
    catalogue meanwhile, and a thread that has the catalogue may want a property, so the two would wait for ever.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            raise AttributeError(f"{self._compute.__name__} belongs to an instance")
        value = self._compute(instance)
        vars(instance)[self._compute.__name__] = value
        return value


def remembering(count: int, method: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """`lru_cache` for an object's own method. The object can keep the result without keeping itself alive."""
    reference: Any = weakref.WeakMethod(method)
    return cast(Callable[Arguments, Value], lru_cache(count)(lambda *arguments: reference()(*arguments)))


class FileMemory:
    """Values that were computed from a store's files. A file never changes, so they hold for as long as it is used."""

    def __init__(self) -> None:
        self.size = 0  # of all the values, in whatever unit `put` is given
        self._values: OrderedDict[tuple[str, Hashable], tuple[Any, int]] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()

    def get(self, file: str, key: Hashable = None) -> Any:
        """None if it is not kept."""
        with self._lock:
            if (file, key) not in self._values:
                return None
            self._values.move_to_end((file, key))
            return self._values[file, key][0]

    def put(self, file: str, key: Hashable, value: object, size: int = 1) -> None:
        with self._lock:
            if (file, key) not in self._values:
                self._values[file, key] = value, size
                self.size += size

    def recall(self, file: str, key: Hashable, compute: Callable[[], Value], most: int) -> Value:
        """The value, which is computed if need be. Only the `most` that were used last are kept."""
        value = self.get(file, key)
        if value is None:
            value = compute()
            self.put(file, key, value)
            with self._lock:
                while self.size > most:
                    _, (_, size) = self._values.popitem(last=False)
                    self.size -= size
        return value

    def keep_only(self, files: Collection[str]) -> None:
        with self._lock:
            self._values = OrderedDict(item for item in self._values.items() if item[0][0] in files)
            self.size = sum(size for _, size in self._values.values())
