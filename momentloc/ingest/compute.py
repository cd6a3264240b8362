"""Where and how the work of a command runs."""

from dataclasses import dataclass

from momentloc.errors import require


@dataclass(frozen=True)
class Compute:
    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        require(not (self.workers and self.scheduler), "Give --workers for a local cluster or --scheduler, not both.")
        require(self.workers is None or self.workers > 0, "--workers must be 1 or more.")
