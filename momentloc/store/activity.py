"""What a store's writer is doing, in a file that other processes can read. Its lock shows that the writer is alive."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

ACTIVITY = ".activity"
RECORD_BYTES = 256  # Each record is one write of this size, over the one before.


@dataclass(frozen=True)
class Activity:
    track: str = ""  # whose rows are being made; empty between tracks
    done: int = 0  # files
    total: int = 0


class ActivityFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor

    def report(self, activity: Activity) -> None:
        """A worker's last report may come after the writer has ended."""
        if self._descriptor is not None:
            with suppress(OSError):  # a full disk has its own message
                os.pwrite(self._descriptor, json.dumps(asdict(activity)).encode().ljust(RECORD_BYTES), 0)

    def close(self) -> None:
        self._descriptor = None


@contextmanager
def reporting(store: Path) -> Iterator[ActivityFile]:
    with (store / ACTIVITY).open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        reporter = ActivityFile(file.fileno())
        try:
            yield reporter
        finally:
            reporter.close()
            (store / ACTIVITY).unlink(missing_ok=True)


def read(store: Path) -> Activity | None:
    """None if nothing is writing to the store."""
    with suppress(FileNotFoundError), (store / ACTIVITY).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            with suppress(ValueError):  # there is no record yet
                return Activity(**json.load(file))
            return Activity()
    return None
