"""Run each saved search on the footage that has arrived, and record every new moment as an alert."""

import base64
import datetime
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from momentloc import files
from momentloc.errors import NothingToSearch, first_line
from momentloc.moments import Moment, unit
from momentloc.retrieval.filters import Filter
from momentloc.retrieval.library import Library
from momentloc.service.saved_searches import SavedSearch
from momentloc.store.reader import Store
from momentloc.store.records import Arrival, Entry, StoredAlert

log = logging.getLogger(__name__)
RETRY_SECONDS = 30  # after a search has failed
SAME_FRAME_COSINE = 0.9995  # The rows of one frame differ only by rounding.

LibraryTurn = Callable[[], AbstractContextManager[Library]]  # gives the library, to this thread alone


@dataclass(frozen=True)
class _FailedSearch:
    message: str
    next_try: float  # on the monotonic clock


class AlertFinder:
    def __init__(self, store: Path, library_turn: LibraryTurn, has_webhook: bool) -> None:
        self._store = Store(store)
        self._library_turn = library_turn
        self._has_webhook = has_webhook
        self._needs_library = False
        self._failures: dict[Arrival, _FailedSearch] = {}

    @property
    def errors(self) -> list[str]:
        return [failure.message for failure in self._failures.values()]

    def find(self, is_stopping: Callable[[], bool]) -> None:
        store = self._current_store()
        searches = {search.id: SavedSearch.of(search) for search in store.alert_table().searches()}
        self._needs_library = self._needs_library or bool(searches)  # Once it is open, it must be kept fresh.
        if not self._needs_library:
            return
        arrivals = store.alert_table().due()
        # The library is read after the arrivals, so it holds at least the rows that they count.
        with self._library_turn() as library:
            library.refresh()
        copies = defaultdict(list)
        for entry in self._current_store().videos.values() if arrivals else []:
            copies[entry.name.content].append(entry)
        self._failures = {arrival: self._failures[arrival] for arrival in arrivals if arrival in self._failures}
        for arrival in arrivals:
            failure = self._failures.get(arrival)
            is_resting = failure and time.monotonic() < failure.next_try
            if not (is_stopping() or is_resting) and arrival.search in searches and arrival.content in copies:
                self._try(arrival, searches[arrival.search], copies[arrival.content])

    def _try(self, arrival: Arrival, search: SavedSearch, copies: list[Entry]) -> None:
        try:
            self._check(arrival, search, copies)
        except Exception as error:  # Whatever one video provokes must hold up no other.
            message = f"The saved search '{search.name}' failed on {copies[0].name.id}: {first_line(error)}"
            if arrival not in self._failures:
                log.warning("%s", message)
            self._failures = self._failures | {arrival: _FailedSearch(message, time.monotonic() + RETRY_SECONDS)}

    def _check(self, arrival: Arrival, search: SavedSearch, copies: list[Entry]) -> None:
        entry, hits = self._hits(search, copies)
        store = self._current_store()
        current = store.videos.get(entry.name.id)
        if not current or current.name.content != arrival.content:  # it was renamed or replaced meanwhile
            return
        table = store.alert_table()
        earlier = table.raised_for(arrival.search, arrival.content, entry.name.id)
        alerts: list[StoredAlert] = []
        for hit in hits:
            if not any(self._is_same_moment(alert, hit, current) for alert in earlier + alerts):
                alerts.append(self._as_alert(hit, search, arrival, current))
        table.settle(arrival, alerts)

    def _hits(self, search: SavedSearch, copies: list[Entry]) -> tuple[Entry, list[Moment]]:
        """In the first copy that is in the search's folder.

        Each video is searched alone, so that what it raises does not depend on what arrived with it.
        """
        options: dict[str, Any] = {"said": search.said, "shown": search.shown, "without": search.without}
        for entry in copies:
            where = Filter(search.folder, video=entry.name.id, kind=search.kind)
            with self._library_turn() as library, suppress(NothingToSearch):
                return entry, library.find_all(
                    search.sentence, search.min_confidence, where=where, track=search.track, **options
                )
        return copies[0], []

    def _is_same_moment(self, alert: StoredAlert, hit: Moment, entry: Entry) -> bool:
        """A file that was read before it was complete has another content now, but the same frames and lines."""
        reported = json.loads(alert.message)
        if hit.start > reported["end"] or hit.end < reported["start"]:
            return False
        if alert.content == entry.name.content or (hit.line and hit.line == reported["line"]):
            return True
        row = self._row_at(reported["start"], entry)
        reported_row = np.frombuffer(base64.b64decode(alert.first_row), np.float16).astype(np.float32)
        return len(row) == len(reported_row) > 0 and float(row @ unit(reported_row)) > SAME_FRAME_COSINE

    def _row_at(self, seconds: float, entry: Entry) -> np.ndarray:
        """`[D]`, of length 1. It is empty for a recording."""
        if not entry.rows.row_count:
            return np.zeros(0, np.float32)
        step = min(int(seconds / self._store.embedder().pictures.step_seconds), entry.rows.clips - 1)
        return unit(self._store.timed_rows(entry.rows, range(step, step + 1)).vectors[0])

    def _as_alert(self, hit: Moment, search: SavedSearch, arrival: Arrival, entry: Entry) -> StoredAlert:
        alert_id = files.fingerprint([self._store.id, arrival.search, arrival.content, hit.start, hit.end])
        raised = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        message = {"id": alert_id, "search": search.name, "sentence": search.sentence, "raised": raised} | asdict(hit)
        return StoredAlert(
            id=alert_id,
            search=arrival.search,
            content=arrival.content,
            video=entry.name.id,
            message=json.dumps(message),
            first_row=base64.b64encode(self._row_at(hit.start, entry).astype(np.float16).tobytes()).decode(),
            awaits_line=True,
            awaits_post=self._has_webhook,
        )

    def _current_store(self) -> Store:
        if self._store.has_changed():
            self._store = Store(self._store.path)
        return self._store
