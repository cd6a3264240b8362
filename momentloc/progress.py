"""Progress reports on standard error, and the wording of counts and lists in messages."""

import logging
import sys
import time
from datetime import timedelta
from typing import Self

log = logging.getLogger(__name__)
LOG_EVERY_SECONDS = 20


class Progress:
    """A live bar in a terminal, or else an occasional log line. It is silent unless the logger is at INFO."""

    def __init__(self, label: str, total: int, done: int = 0, bar: bool = True) -> None:
        from rich import console, progress

        self.label = label
        self.total = total
        self.done = done
        self._done_at_start = done
        self._weighted_done: float = done  # Differs from `done` where steps are of unequal size.
        self._started_at = time.monotonic()
        self._logged_at = self._started_at
        shows_bar = bar and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not shows_bar,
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
        return time.monotonic() - self._started_at

    def time_left(self) -> str:
        steps_taken = self._weighted_done - self._done_at_start
        steps_per_second = (steps_taken or 1) / self.elapsed_seconds
        steps_left = max(self.total - self._weighted_done, 0)
        return f"{timedelta(seconds=round(steps_left / steps_per_second))} left"

    def advance(self, steps: int = 1, note: str = "", share: float | None = None) -> None:
        """Count finished steps. If they are of unequal size, `share` says how much of all the work is done."""
        self.done += steps
        self._weighted_done = self.done if share is None else share * self.total
        parts = [f"{self.label} {self.done}/{self.total}", note, self.time_left()]
        line = ", ".join(part for part in parts if part)
        self._bar.update(self._task, completed=self._weighted_done, description=line)
        if self._bar.disable and time.monotonic() - self._logged_at > LOG_EVERY_SECONDS:
            self._logged_at = time.monotonic()
            log.info("%s", line)


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, such as "1 query" or "2,000 queries"."""
    plural = noun.removesuffix("y") + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def abridged(names: list[str], most: int = 5) -> str:
    """List the first few names and count the rest, such as "a, b and 3 more"."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most:,} more"
    return listed


def timestamp(seconds: float) -> str:
    """Write a time as "02:03.4", or from one hour as "1:02:03.4"."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    within_hour = f"{minutes:02d}:{tenths / 10:04.1f}"
    return f"{hours}:{within_hour}" if hours else within_hour
