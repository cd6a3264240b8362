"""The state that all the routes of one running server share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends, Request

from momentloc import Library, open_library
from momentloc.results import Adaptation, QueryResult

if TYPE_CHECKING:
    from momentloc.service.watching import Watching


@dataclass
class AdaptingStatus:
    """How the latest request to adapt is going, or how it ended."""

    running: bool = False
    progress: str = ""
    verdict: Adaptation | None = None
    error: str = ""
    message: str = ""  # The verdict in the page's own words.


@dataclass(frozen=True)
class CuttingStatus:
    """Which of the collection's clips is being cut. Both are 0 if none is."""

    number: int = 0
    count: int = 0


@dataclass
class Session:
    """The library that is being served, and what the server remembers between requests."""

    # Adapting, or undoing that, replaces the library with one that has another scorer.
    library: Library
    device: str = "auto"
    precision: str = "auto"
    # If the server was started with a trained run, this is its library, to which Undo returns.
    trained: Library | None = None
    # A scorer takes one query at a time, and each request has its own thread.
    scorer_lock: threading.Lock = field(default_factory=threading.Lock)
    # Scoring the labels is slow, so the results are kept until the library's version changes.
    results: list[QueryResult] = field(default_factory=list)
    results_version: str = ""
    adapting: AdaptingStatus = field(default_factory=AdaptingStatus)
    # Cutting a whole collection can take minutes, so it is not begun twice.
    cutting_lock: threading.Lock = field(default_factory=threading.Lock)
    cutting: CuttingStatus = field(default_factory=CuttingStatus)
    watching: "Watching | None" = None

    @contextmanager
    def scoring(self) -> Iterator[Library]:
        """The library, with its scorer for this thread alone."""
        with self.scorer_lock:
            yield self.library

    def refresh(self) -> None:
        self.library.refresh()
        if self.trained:
            self.trained.refresh()

    def open_with(self, run: str | None) -> Library:
        """Open the same store on the same hardware, with another scorer."""
        return open_library(self.library.path, run, device=self.device, precision=self.precision)


async def _session_of(request: Request) -> Session:
    return request.app.state.session


CurrentSession = Annotated[Session, Depends(_session_of)]
