"""Labels that are made by hand. Each change is one transaction: it is saved at once, and no writer loses any."""

import csv
import io
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from momentloc import files, outputs, settings
from momentloc.datasets import Query, custom, parsing
from momentloc.datasets.base import Span, without_video_suffix
from momentloc.errors import MomentlocError, explained, require
from momentloc.labels import export_guard
from momentloc.progress import abridged
from momentloc.store import formats, video_matching
from momentloc.store.label_table import LabelTable
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, BY_HAND, COLLECTED, REJECTED, Entry, StoredLabel

KINDS = (ACCEPTED, REJECTED, COLLECTED)
OVERRUN_SECONDS = 10
OVERRUN_SHARE = 0.1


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
        self._changed = changed  # is called after each change

    def all(self, kind: str = ACCEPTED) -> list[Label]:
        """The labels of files, then those made by hand, oldest first.

        Args:
            kind: "accepted", "rejected" or "collected".
        """
        return [_public(label) for label in self._store().marked(_kind(kind))]

    @explained()
    def add(
        self, video: str, start: float, end: float, sentence: str, kind: str = ACCEPTED, *, replacing: int | None = None
    ) -> Label:
        """Save a label, and return it. One that is already there is not saved twice.

        Args:
            video: Its id.
            start: Of the moment, in seconds.
            end: Of the moment, in seconds.
            sentence: What the moment shows. A collected moment needs none.
            kind: "accepted", "rejected" or "collected".
            replacing: The id of a label to delete in the same step.
        """
        with self._changing() as (store, table):
            old = None if replacing is None else table.get(replacing)
            if old:
                _set_deleted(table, old, True)
            query = Query("", video, sentence, ((start, end),), split=old.split if old else "")
            try:
                _check_moments(query, store.entry(video).rows.duration)
            except ValueError as error:
                raise MomentlocError(f"Cannot save the label: {error}.") from error
            return _add(table, _as_stored(store, query, _kind(kind)))

    @explained()
    def change(self, *, delete: Sequence[int] = (), restore: Sequence[int] = ()) -> None:
        """Delete and restore labels, all in one step.

        Args:
            delete: The ids of the labels to hide.
            restore: The ids of the deleted labels to bring back.
        """
        require(not any(isinstance(ids, str | bytes) for ids in (delete, restore)), "Give a list of ids, such as [12].")
        with self._changing() as (_, table):
            for ids, deleted in (delete, True), (restore, False):
                for label_id in ids:
                    label = table.get(label_id)
                    if not label:
                        raise MomentlocError(f"There is no label {label_id}. Its file may have changed.")
                    _set_deleted(table, label, deleted)

    @explained()
    def import_file(self, file: str | os.PathLike[str]) -> list[Label]:
        """Add the labels of a file that the store lacks, and return them. One bad row adds none.

        Args:
            file: A table, a spreadsheet or JSON, as `index` reads them.
        """
        queries = read_file(self._store(), Path(file))
        unknown = list(dict.fromkeys(query.video for query in queries if query.video not in self._store().videos))
        require(not unknown, f"The store has no video {abridged(unknown, 3)}. Correct the file; nothing was added.")
        with self._changing() as (store, table):
            known = {label.key for label in store.marked(ACCEPTED)}
            new: dict[object, StoredLabel] = {}
            for query in queries:
                label = _as_stored(store, query, ACCEPTED)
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

    @contextmanager
    def _changing(self) -> Iterator[tuple[Store, LabelTable]]:
        path = self._store().path
        if not formats.is_current(path):
            with files.sole_writer(path):
                formats.make_current(path)
        store = self._store()
        with store.changing_labels() as table:
            yield store, table
        self._changed()


def _set_deleted(table: LabelTable, label: StoredLabel, deleted: bool) -> None:
    """Copies of a label file in other folders hold the same label, and would bring it back."""
    repeats = [other for other in table.alike(label) if other.origin not in (label.origin, BY_HAND)]
    table.put(replace(each, deleted=deleted) for each in [label, *repeats])


def _add(table: LabelTable, label: StoredLabel) -> Label:
    """One that is already there is returned as it is."""
    if all(other.deleted for other in table.alike(label)):
        table.put([label])
    saved = next(other for other in table.alike(label) if not other.deleted)
    return _public(replace(saved, video=label.video))


def _as_stored(store: Store, query: Query, kind: str) -> StoredLabel:
    try:
        sentence = parsing.sentence(query.sentence) if query.sentence.strip() or kind != COLLECTED else ""
    except ValueError as error:
        raise MomentlocError(f"Cannot save the label: {error}.") from error
    name = store.entry(query.video).name
    query = replace(query, qid=f"label-{uuid.uuid4().hex[:12]}", sentence=sentence)
    content = name.content if store.dataset.named_by_path and name.file else None
    return replace(StoredLabel.of(query, BY_HAND, 0), kind=kind, content=content, made_by_hand=True)


def _check_moments(query: Query, duration_seconds: float) -> None:
    """People round, and annotations often run a little over; an end far past the video's is a mistake."""
    latest_end = duration_seconds + max(OVERRUN_SECONDS, OVERRUN_SHARE * duration_seconds)
    for start, end in query.moments:
        if not start < end:
            raise ValueError(f"a moment must start before it ends, and this one runs from {start:g} to {end:g} s")
        if not (0 <= start < duration_seconds and end <= latest_end):
            raise ValueError(f"{start:g} to {end:g} s is not within the {duration_seconds:.1f} s of {query.video}")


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
                _check_moments(queries[-1], entry.rows.duration)
    require(queries, f"{file} holds no annotations. Check the file.")
    return queries


def _kind(kind: str) -> str:
    return settings.choose("kind of label", kind, {name: name for name in KINDS})


def _public(label: StoredLabel) -> Label:
    assert label.id is not None
    return Label(label.id, label.video, label.sentence, label.moments, label.kind)
