"""Labels that are made by hand. Each change is one transaction: it is saved at once, and no writer loses any."""

import csv
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from momentloc import outputs
from momentloc.datasets import Query, custom, parsing
from momentloc.datasets.base import Span, without_video_suffix
from momentloc.errors import explained, require
from momentloc.labels import export_guard
from momentloc.labels.ledger import Draft, Ledger, as_stored, check_moments, checked_kind, order_of
from momentloc.progress import abridged
from momentloc.store import video_matching
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, COLLECTED, Entry, StoredLabel


@dataclass(frozen=True)
class Label:
    """A sentence and a verdict on some moments of a video.

    Attributes:
        id: Never given to another label.
        video: The video's id.
        sentence: Empty for a collected moment that has none.
        moments: The start and the end of each, in seconds.
        kind: "accepted" if the sentence fits, "rejected" if it does not, or "collected" for export.
    """

    id: int
    video: str
    sentence: str
    moments: tuple[Span, ...]
    kind: str


class Labels:
    """A store's labels. Get it from `Library.labels`. Deleting only hides a label, so every change can be undone."""

    def __init__(self, store: Callable[[], Store], changed: Callable[[], None]) -> None:
        self._store = store  # gives the store as it is now
        self.ledger = Ledger(store, changed)  # for the viewer; not part of the public API

    def all(self, kind: str = ACCEPTED) -> list[Label]:
        """The labels of files, then those made by hand, oldest first. Collected moments come in their own order.

        Args:
            kind: "accepted", "rejected" or "collected".
        """
        labels = self._store().marked(checked_kind(kind))
        if kind == COLLECTED:
            labels.sort(key=order_of)
        return [_public(label) for label in labels]

    @explained()
    def add(
        self, video: str, start: float, end: float, sentence: str, kind: str = ACCEPTED, *, replacing: int | None = None
    ) -> Label:
        """Save a label, and return it. One that is already there is not saved twice.

        A verdict replaces the opposite one on the same sentence and moment.

        Args:
            video: Its id.
            start: Of the moment, in seconds.
            end: Of the moment, in seconds.
            sentence: What the moment shows. A collected moment needs none.
            kind: "accepted", "rejected" or "collected".
            replacing: The id of a label to delete in the same step. The new one takes its place in the collection.
        """
        label, _ = self.ledger.save(Draft(video, (start, end), sentence, kind), replacing=replacing)
        return _public(label)

    @explained()
    def change(self, *, delete: Sequence[int] = (), restore: Sequence[int] = ()) -> None:
        """Delete and restore labels, all in one step.

        Args:
            delete: The ids of the labels to hide.
            restore: The ids of the deleted labels to bring back.
        """
        require(not any(isinstance(ids, str | bytes) for ids in (delete, restore)), "Give a list of ids, such as [12].")
        self.ledger.exchange(delete, restore)

    @explained()
    def import_file(self, file: str | os.PathLike[str]) -> list[Label]:
        """Add the labels of a file that the store lacks, and return them. One bad row adds none.

        Args:
            file: A table, a spreadsheet or JSON, as `index` reads them.
        """
        queries = read_file(self._store(), Path(file))
        unknown = list(dict.fromkeys(query.video for query in queries if query.video not in self._store().videos))
        require(not unknown, f"The store has no video {abridged(unknown, 3)}. Correct the file; nothing was added.")
        with self.ledger.changing() as (store, table):
            known = {label.key for label in store.marked(ACCEPTED)}
            new: dict[object, StoredLabel] = {}
            for query in queries:
                label = as_stored(store, query, ACCEPTED)
                if label.key not in known:
                    new.setdefault(label.key, label)
            table.put(new.values())
            return [_public(label) for label in store.marked(ACCEPTED) if label.key in new]

    @explained()
    def export_file(self, file: str | os.PathLike[str]) -> None:
        """Write the accepted labels as CSV, with the split that each has.

        Args:
            file: It may replace an earlier export, but no file that has other rows.
        """
        export_guard.make_way(Path(file), self._store())
        table = io.StringIO()
        rows = csv.writer(table)
        rows.writerow(["video", "start", "end", "sentence", "split"])
        for query in self._store().labels:
            video, sentence, split = map(outputs.as_text, (query.video, query.sentence, query.split))
            rows.writerows([video, start, end, sentence, split] for start, end in query.moments)
        outputs.write_text(Path(file), "\ufeff" + table.getvalue())


def read_file(store: Store, file: Path) -> list[Query]:
    """Labels as people save them, with each video under its id in the store, if it is there."""
    entries = store.videos.values()
    names = [name for entry in entries for name in (entry.name, *entry.mirrors)]
    listed_as = {name.id: entry for entry in entries for name in (entry.name, *entry.mirrors)}
    matcher = video_matching.matcher(names, store.folders)

    def entry_of(name: str) -> Entry | None:
        return listed_as.get(matcher.find(name) or "")

    def read_timecode(name: str, timecode: str) -> float:
        from momentloc.media.timecode import Timebase

        entry = entry_of(name)
        path = entry and store.file(entry.name)
        if not path:
            raise ValueError(f"'{timecode}' is timecode, and there is no video '{name}' to give its rate")
        return Timebase.of(path).seconds(timecode)

    queries = []
    for place, query in custom.read_with_places(file, read_timecode):
        entry = entry_of(query.video)
        queries.append(replace(query, video=entry.name.id if entry else without_video_suffix(query.video)))
        if entry:
            with parsing.at(file, place):
                check_moments(queries[-1], entry.rows.duration)
    require(queries, f"{file} holds no annotations. Check the file.")
    return queries


def _public(label: StoredLabel) -> Label:
    assert label.id is not None
    return Label(label.id, label.video, label.sentence, label.moments, label.kind)
