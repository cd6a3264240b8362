"""Deliver alerts. Each is marked only after it has gone out, so a kill may repeat one and never loses one."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import requests
from filelock import FileLock, Timeout

from momentloc.results import Alert
from momentloc.store.reader import Store
from momentloc.store.records import StoredAlert

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 10
FIRST_PAUSE_SECONDS = 1  # after a failure; it doubles each time
LONGEST_PAUSE_SECONDS = 15


def report(store: Path, on_alert: Callable[[Alert], None]) -> None:
    table = Store(store).alert_table()
    if table.unprinted():
        with _turn(store / ".alert-lines.lock") as has_turn:
            for alert in table.unprinted() if has_turn else []:
                on_alert(cast(Alert, json.loads(alert.message)))
                table.mark_printed(alert)


class Webhook:
    def __init__(self, store: Path, address: str) -> None:
        self._store = store
        self._address = address
        self._pause_seconds = 0.0
        self._next_try = 0.0
        self.error = ""  # why the latest try failed
        log.info("Alerts are posted to the webhook at %s", urlsplit(address).hostname)

    def deliver(self, is_stopping: Callable[[], bool]) -> None:
        """In order. One that the receiver refuses holds up no other, and is offered again."""
        if time.monotonic() < self._next_try:
            return
        table = Store(self._store).alert_table()
        error = ""
        if table.unposted():
            with _turn(self._store / ".alert-posts.lock") as has_turn:
                for alert in table.unposted() if has_turn else []:
                    if is_stopping():
                        return
                    try:
                        status = self._post(alert)
                    except requests.RequestException as failure:  # Its own message holds the address.
                        error = f"cannot be reached ({type(failure).__name__})"
                        break
                    if 200 <= status < 300:
                        table.mark_posted(alert)
                    else:
                        error = f"answered {status}"
        self._after_round(error)

    def _post(self, alert: StoredAlert) -> int:
        """A redirect is not followed, since it would turn into a request with no alert in it."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": alert.id}
        options: dict[str, Any] = {"timeout": TIMEOUT_SECONDS, "allow_redirects": False, "stream": True}
        with requests.post(self._address, alert.message.encode(), headers=headers, **options) as response:
            return response.status_code

    def _after_round(self, error: str) -> None:
        message = f"The webhook at {urlsplit(self._address).hostname} {error}" if error else ""
        if message and message != self.error:
            log.warning("%s. Its alerts are kept, and offered again until it takes them", message)
        self.error = message
        longer_seconds = max(2 * self._pause_seconds, FIRST_PAUSE_SECONDS)
        self._pause_seconds = min(longer_seconds, LONGEST_PAUSE_SECONDS) if error else 0
        self._next_try = time.monotonic() + self._pause_seconds


@contextmanager
def _turn(path: Path) -> Iterator[bool]:
    """Yield whether no other watcher of this store is delivering."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
