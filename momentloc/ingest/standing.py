"""What the passes of a watcher share, so that its workers and their models stay loaded."""

import threading
import uuid
from contextlib import ExitStack
from typing import Any


class Stopped(Exception):
    """The watcher was told to stop in the middle of a pass. What was committed is kept."""


class Standing:
    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop
        self.job = uuid.uuid4().hex  # Workers keep a model for as long as this stays the same.
        self.client: Any = None  # Dask's, once it has been started
        self.resources = ExitStack()

    def close(self) -> None:
        self.client = None
        self.resources.close()
