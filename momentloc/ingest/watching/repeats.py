"""Every pass of a watcher would warn of the same things. This lets each message through only when it is new."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Repeats(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._thread_id = 0
        self._earlier: set[str] = set()  # of the pass before
        self._current: set[str] = set()

    @contextmanager
    def dropped(self) -> Iterator[None]:
        """Around one pass. A logger's filter does not see its children's records, so this goes on the handlers."""
        self._thread_id = threading.get_ident()
        self._earlier = self._current
        self._current = set()
        handlers = [*logging.getLogger("momentloc").handlers, *logging.getLogger().handlers]
        for handler in handlers:
            handler.addFilter(self)
        try:
            yield
        finally:
            for handler in handlers:
                handler.removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.thread != self._thread_id or not record.name.startswith("momentloc"):
            return True
        self._current.add(record.getMessage())
        return record.getMessage() not in self._earlier
