"""Labels that are made by hand. Each change is one transaction: it is saved at once, and no writer loses any."""

import csv
import io
import math
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from momentloc import datasets, files, outputs, settings
from momentloc.datasets import Query, annotations, parsing
from momentloc.datasets.base import Span, without_video_suffix
from momentloc.errors import MomentlocError, explained, require
from momentloc.library import label_exports
from momentloc.progress import abridged
from momentloc.store import formats, records
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, BY_HAND, COLLECTED, REJECTED

KINDS = (ACCEPTED, REJECTED, COLLECTED)


@dataclass(frozen=True)
class Label:
    id: int
    video: str
    sentence: str
    moments: tuple[Span, ...]
    kind: str  # "accepted": the sentence fits; "rejected": it does not; "collected": kept for export


class Labels:
    """A store's labels. Get it from `Library.labels`. Deleting only hides a label, so every change can be undone."""

    def __init__(self, store: Callable[[], Store], changed: Callable[[], None]) -> None:
        self._store, self._changed = store, changed

    def all(self, kind: str = ACCEPTED) -> list[Label]:
        """Those of files, then the others, oldest first."""
        return [_public(label) for label in self._store().marked(_kind(kind))]

    @explained()
    def add(
        self, video: str, start: float, end: float, sentence: str, kind: str = ACCEPTED, *, replacing: int | None = None
    ) -> Label:
        """With `replacing`, that label is deleted in the same step."""
        with self._changing() as store:
            old = store.catalogue.select(records.Label, "WHERE id = ?", replacing)
            store.catalogue.put(replace(label, deleted=True) for label in old)
            return self._add(
                store, Query("", video, sentence, ((start, end),), split=old[0].split if old else ""), kind
            )

    @explained()
    def change(self, *, delete: Sequence[int] = (), restore: Sequence[int] = ()) -> None:
        """By id, in one step."""
        with self._changing() as store:
            for ids, deleted in (delete, True), (restore, False):
                for number in ids:
                    found = store.catalogue.select(records.Label, "WHERE id = ?", number)
                    require(found, f"There is no label {number}. Its file may have changed.")
                    store.catalogue.put([replace(found[0], deleted=deleted)])

    @explained()
    def import_file(self, file: str | os.PathLike[str]) -> list[Label]:
        """Add the labels of a file that the store lacks, and return them. One bad row adds none."""
        queries, videos = read_file(self._store(), Path(file)), self._store().videos
        unknown = list(dict.fromkeys(query.video for query in queries if query.video not in videos))
        require(not unknown, f"The store has no video {abridged(unknown, 3)}. Correct the file; nothing was added.")
        with self._changing() as store:
            known = {label.id for label in store.marked(ACCEPTED)}
            added = {label.id: label for label in (self._add(store, query, ACCEPTED) for query in queries)}
        return [label for label in added.values() if label.id not in known]

    @explained()
    def export_file(self, file: str | os.PathLike[str]) -> None:
        """The accepted labels as CSV, with the split that each has."""
        label_exports.make_way(Path(file), self._store())
        rows = csv.writer(table := io.StringIO())
        rows.writerow(["video", "start", "end", "sentence", "split"])
        for query in self._store().labels:
            video, sentence, split = map(outputs.as_text, (query.video, query.sentence, query.split))
            rows.writerows([video, start, end, sentence, split] for start, end in query.moments)
        outputs.write_text(Path(file), "\ufeff" + table.getvalue())

    def _add(self, store: Store, query: Query, kind: str) -> Label:
        """One that is already there is returned as it is."""
        require(query.video in store.videos, f"The store has no video '{query.video[:80]}'.")
        duration, kind = store.videos[query.video].rows.duration, _kind(kind)
        inside = all(0 <= start < min(end, duration) and math.isfinite(end) for start, end in query.moments)
        require(inside, f"A moment must start before it ends, and within the {duration:.1f} s of {query.video}.")
        try:
            sentence = parsing.sentence(query.sentence) if query.sentence.strip() or kind != COLLECTED else ""
        except ValueError as error:
            raise MomentlocError(f"Cannot save the label: {error}.") from error
        query = replace(query, qid=f"label-{uuid.uuid4().hex[:12]}", sentence=sentence)
        label, clause = (
            replace(records.Label.of(query, BY_HAND, 0), kind=kind),
            "WHERE video = ? AND kind = ? AND NOT deleted",
        )

        def saved() -> list[records.Label]:
            return [x for x in store.catalogue.select(records.Label, clause, label.video, kind) if x.key == label.key]

        if not saved():
            store.catalogue.put([label])
        return _public(saved()[0])

    @contextmanager
    def _changing(self) -> Iterator[Store]:
        if formats.read_manifest(path := self._store().path)["format"] < formats.FORMAT:
            with files.sole_writer(path):
                formats.make_current(path)
        store = self._store()
        with store.catalogue.transaction():
            yield store
            store.catalogue.set_facts(annotated=None)
        store.forget_labels()
        self._changed()


def read_file(store: Store, file: Path) -> list[Query]:
    """Labels as people save them, with each video under its id in the store."""

    def id_of(name: str) -> str:
        return name if name in store.videos else without_video_suffix(name)

    def read_timecode(name: str, timecode: str) -> float:
        from momentloc.extractors.video.timecode import Timebase

        if not (entry := store.videos.get(id_of(name))) or not (path := store.file(entry.name)):
            raise ValueError(f"'{timecode}' is timecode, and there is no video '{name}' to give its rate")
        return Timebase.of(path).seconds(timecode)

    queries = annotations.read_files(datasets.get("custom"), {"": file}, read_timecode)
    return [replace(query, video=id_of(query.video)) for query in queries]


def _kind(kind: str) -> str:
    return settings.choose("kind of label", kind, {name: name for name in KINDS})


def _public(label: records.Label) -> Label:
    assert label.id is not None
    return Label(label.id, label.video, label.sentence, label.moments, label.kind)
