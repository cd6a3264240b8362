"""Which unused files a writer may delete, although the store always has readers, as it does in a service.

Each reader locks the newest lease, which is a small file. When files fall out of use, the writer begins a new lease
that lists them. They may be deleted once no reader holds an older one. Until there is a lease, the manifest serves.
"""

import fcntl
import os
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from momentloc import files
from momentloc.store.formats import MANIFEST

LEASES = "leases"


class Lease:
    """While this lives, no writer deletes a file that the catalogue names now or comes to name."""

    def __init__(self, store: Path) -> None:
        self._store = store.absolute()
        while True:
            self._number = max(_numbers(store), default=0)
            if self._hold(_path(store, self._number)) or not self._number:
                break

    @property
    def is_outdated(self) -> bool:
        """Whether it keeps files alive that a new reader would not."""
        return max(_numbers(self._store), default=0) > self._number

    def _hold(self, path: Path) -> bool:
        """False if a writer has just ended that lease."""
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return False
        weakref.finalize(self, os.close, descriptor)
        with suppress(OSError):  # a file system without locks has no writer either
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        return os.path.exists(path)


def released(store: Path, unused: Collection[str]) -> list[str]:
    """Those of the unused files that no reader can still want. Only the store's writer may call this."""
    numbers = [0, *sorted(_numbers(store))]
    if not set(unused) <= _listed(store, numbers[-1]):
        numbers.append(numbers[-1] + 1)
        files.write_json(_path(store, numbers[-1]), list(unused))

    held = [numbers[-1]]
    for number in numbers[:-1]:
        with _alone(_path(store, number)) as is_alone:
            if not is_alone:
                held.append(number)
            elif number:
                _path(store, number).unlink()
    return sorted(_listed(store, min(held)) & set(unused))


def _numbers(store: Path) -> list[int]:
    with suppress(FileNotFoundError):
        return [int(name) for name in os.listdir(store / LEASES) if name.isdigit()]
    return []


def _path(store: Path, number: int) -> Path:
    return store / LEASES / str(number) if number else store / MANIFEST


def _listed(store: Path, number: int) -> set[str]:
    return set(files.read_json(_path(store, number))) if number else set()


@contextmanager
def _alone(lease: Path) -> Iterator[bool]:
    """Yield whether no reader holds it. If so, none can take it during the block."""
    with lease.open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
