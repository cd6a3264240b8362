"""The catalogue's saved searches, the footage that each has yet to look at, and the alerts that they have raised."""

from collections.abc import Iterable
from contextlib import AbstractContextManager

from momentloc.store.catalogue import Catalogue
from momentloc.store.records import PARTIAL_CONTENT, Arrival, StoredAlert, StoredSearch


class AlertTable:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def transaction(self) -> AbstractContextManager[None]:
        return self._catalogue.transaction()

    # Saved searches.

    def searches(self) -> list[StoredSearch]:
        return self._catalogue.select(StoredSearch, "ORDER BY name")

    def save(self, search: StoredSearch) -> None:
        """One of the same name keeps its id, and so does not report again what it has reported."""
        self._catalogue.run(
            """INSERT INTO saved_searches (name, request, min_confidence) VALUES (?1, ?2, ?3)
            ON CONFLICT (name) DO UPDATE SET request = ?2, min_confidence = ?3""",
            search.name,
            search.request,
            search.min_confidence,
        )

    def delete(self, search: StoredSearch) -> None:
        """The alerts that are not delivered yet still will be."""
        with self.transaction():
            self._catalogue.delete(StoredSearch, "WHERE id = ?", search.id)
            self._catalogue.delete(Arrival, "WHERE search = ?", search.id)

    # Arrivals. A writer notes them in the transaction that adds a name or rows, so that a kill can lose none.

    def note_new(self, content: str) -> None:
        """Call this just before the content gets a name. One that has had a name is no news."""
        if not content.startswith(PARTIAL_CONTENT):
            self._catalogue.run(
                """INSERT OR IGNORE INTO arrivals SELECT id, ?1, 1, 0 FROM saved_searches
                WHERE NOT EXISTS (SELECT 1 FROM names WHERE content = ?1)""",
                content,
            )

    def note_more_rows(self, content: str) -> None:
        """Speech and text come after the pictures, and subtitles may come at any time."""
        self._catalogue.run("UPDATE arrivals SET changes = changes + 1 WHERE content = ?", content)

    def due(self) -> list[Arrival]:
        is_there = "EXISTS (SELECT 1 FROM names WHERE names.content = arrivals.content AND present)"
        return self._catalogue.select(Arrival, f"WHERE checked < changes AND {is_there}")

    def settle(self, arrival: Arrival, alerts: Iterable[StoredAlert]) -> None:
        """Record what a search found in it. If its rows have changed meanwhile, it stays due."""
        key = arrival.search, arrival.content
        with self.transaction():
            # The search may have been deleted meanwhile, or the footage forgotten.
            if self._catalogue.select(Arrival, "WHERE search = ? AND content = ?", *key):
                self._catalogue.put(alerts, replace=False)
                checked = "UPDATE arrivals SET checked = ? WHERE search = ? AND content = ?"
                self._catalogue.run(checked, arrival.changes, *key)

    # Alerts.

    def raised_for(self, search: int, content: str, video: str) -> list[StoredAlert]:
        """On this content, or on any that had this name."""
        return self._catalogue.select(
            StoredAlert, "WHERE (content = ? OR video = ?) AND search = ?", content, video, search
        )

    def newest(self, count: int) -> list[StoredAlert]:
        return self._catalogue.select(StoredAlert, "ORDER BY rowid DESC LIMIT ?", count)

    def unprinted(self) -> list[StoredAlert]:
        return self._catalogue.select(StoredAlert, "WHERE awaits_line ORDER BY awaits_line, rowid")

    def unposted(self) -> list[StoredAlert]:
        return self._catalogue.select(StoredAlert, "WHERE awaits_post ORDER BY awaits_post, rowid")

    def mark_printed(self, alert: StoredAlert) -> None:
        self._catalogue.run("UPDATE alerts SET awaits_line = 0 WHERE id = ?", alert.id)

    def mark_posted(self, alert: StoredAlert) -> None:
        self._catalogue.run("UPDATE alerts SET awaits_post = 0 WHERE id = ?", alert.id)
