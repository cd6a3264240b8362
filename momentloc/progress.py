"""Progress on standard error: a live bar in a terminal, a line now and then in a log."""

import logging
import sys
import time
from datetime import timedelta
from typing import Self

log = logging.getLogger(__name__)
LOG_EVERY_SECONDS = 20


class Progress:
    """Silent unless the `momentloc` logger is at INFO."""

    def __init__(self, label: str, total: int, done: int = 0, bar: bool = True) -> None:
        from rich import console, progress

        self.label, self.total, self.done = label, total, done
        self._done_at_start = done
        self._worth_done: float = done
        self._started = self._logged = time.monotonic()
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not (bar and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)),
        )
        self._task = self._bar.add_task(label, total=total, completed=done)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._started

    def time_left(self) -> str:
        rate = (self._worth_done - self._done_at_start or 1) / self.elapsed_seconds
        return f"{timedelta(seconds=round(max(self.total - self._worth_done, 0) / rate))} left"

    def advance(self, steps: int = 1, note: str = "", share: float | None = None) -> None:
        """`share` is how much of all the work is done, where steps are of unequal size."""
        self.done += steps
        self._worth_done = self.done if share is None else share * self.total
        line = ", ".join(filter(None, [f"{self.label} {self.done}/{self.total}", note, self.time_left()]))
        self._bar.update(self._task, completed=self._worth_done, description=line)
        if self._bar.disable and time.monotonic() - self._logged > LOG_EVERY_SECONDS:
            self._logged = time.monotonic()
            log.info("%s", line)


def counted(number: int, noun: str) -> str:
    """Such as "1 query" or "2,000 queries"."""
    plural = noun.removesuffix("y") + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def abridged(names: list[str], most: int = 5) -> str:
    """A list of any length in a few words."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
