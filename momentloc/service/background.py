"""The threads of a running service. One event stops them all."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from momentloc.errors import explained, first_line

log = logging.getLogger(__name__)
RETRY_SECONDS = 5
JOIN_SECONDS = 20  # Every thread's work is safe to abandon, so one that is stuck is not waited for any longer.


class Background:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, work: Callable[[], None]) -> None:
        """`work` must end soon after `stop` is set."""
        thread = threading.Thread(target=work, daemon=True)
        self._threads.append(thread)
        thread.start()

    def repeat(self, purpose: str, step: Callable[[], None], pause_seconds: float) -> None:
        """Call `step` until the service stops. `purpose` completes "Cannot ..." in a warning."""

        def loop() -> None:
            last_error = ""
            while not self.stop.is_set():
                try:
                    with explained():
                        step()
                    last_error = ""
                except Exception as error:  # A service must outlast whatever one step meets.
                    if first_line(error) != last_error:
                        log.warning("Cannot %s for now: %s", purpose, first_line(error))
                    last_error = first_line(error)
                self.stop.wait(RETRY_SECONDS if last_error else pause_seconds)

        self.start(loop)

    def close(self) -> None:
        self.stop.set()
        for thread in self._threads:
            thread.join(JOIN_SECONDS)


@contextmanager
def running() -> Iterator[Background]:
    """SIGTERM sets `stop`, if this is the main thread. However the block ends, the threads are stopped."""
    background = Background()
    takes_signals = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, lambda *_: background.stop.set()) if takes_signals else None
    try:
        yield background
    finally:
        background.close()
        if takes_signals:
            signal.signal(signal.SIGTERM, before)
