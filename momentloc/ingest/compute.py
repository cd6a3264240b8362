"""Where and how the work of a command runs."""

from dataclasses import dataclass

from momentloc.errors import require
from momentloc.ingest.standing import Standing, Stopped


@dataclass(frozen=True)
class Compute:
    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    precision: str = "auto"
    standing: Standing | None = None  # a watcher's; otherwise each track starts its own workers

    def __post_init__(self) -> None:
        require(not (self.workers and self.scheduler), "Give --workers for a local cluster or --scheduler, not both.")
        require(self.workers is None or self.workers > 0, "--workers must be 1 or more.")

    def require_wanted(self) -> None:
        """Long work calls this often, so that a watcher stops soon after it is told to."""
        if self.standing and self.standing.stop.is_set():
            raise Stopped
