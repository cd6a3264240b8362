"""The catalogue's labels. A label belongs to a content, and is shown on whichever video holds that content."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from momentloc.store.catalogue import Catalogue, as_records
from momentloc.store.records import LabelFile, StoredLabel


@dataclass(frozen=True)
class Placement:
    """The labels that are neither deleted nor withdrawn."""

    shown: list[StoredLabel]  # each under its content's present name or, if that is absent, its last one
    set_aside: list[StoredLabel]  # their content is absent, and other footage has taken its name


class LabelTable:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._last_read: tuple[object, list[StoredLabel]] = None, []  # the table's cells, and their records

    def transaction(self) -> AbstractContextManager[None]:
        return self._catalogue.transaction()

    def all(self) -> list[StoredLabel]:
        """Deleted and withdrawn ones too. Those of files come first, in their order, then those made by hand."""
        cells = self._catalogue.select_cells(StoredLabel, "ORDER BY origin < 0, origin, position, id")
        last_cells, labels = self._last_read
        if cells != last_cells:  # making ActivityNet's records takes seconds, and a command asks many times
            labels = as_records(StoredLabel, cells)
            self._last_read = cells, labels
        return list(labels)

    def get(self, label_id: int) -> StoredLabel | None:
        found = self._catalogue.select(StoredLabel, "WHERE id = ? AND NOT withdrawn", label_id)
        return found[0] if found else None

    def alike(self, label: StoredLabel) -> list[StoredLabel]:
        """The saved labels that say the same about the same footage, deleted ones too."""
        clause = "WHERE (content = ? OR video = ?) AND sentence = ? ORDER BY origin < 0, origin, position, id"
        nearby = self._catalogue.select(StoredLabel, clause, label.content, label.video, label.sentence)
        return [other for other in nearby if other.key == label.key and not other.withdrawn]

    def put(self, labels: Iterable[StoredLabel]) -> None:
        """A label with no id gets a new one."""
        self._catalogue.put(labels)

    def remove(self, labels: Iterable[StoredLabel]) -> None:
        with self.transaction():
            for label in labels:
                self._catalogue.delete(StoredLabel, "WHERE id = ?", label.id)

    def files(self) -> list[LabelFile]:
        return self._catalogue.select(LabelFile)

    def set_files(self, origin: int, label_files: Iterable[LabelFile]) -> None:
        with self.transaction():
            self._catalogue.delete(LabelFile, "WHERE origin = ?", origin)
            self._catalogue.put(label_files)

    def place(self, contents: Mapping[str, str]) -> Placement:
        """Find each label's video. `contents` has the content of each video that is there, by its id."""
        holders = {content: video for video, content in reversed(list(contents.items()))}
        placement = Placement([], [])
        for label in _without_repeats(self.all()):
            if label.content is None or contents.get(label.video) == label.content:
                placement.shown.append(label)
            elif label.content in holders:
                placement.shown.append(replace(label, video=holders[label.content]))
            elif label.video in contents:
                placement.set_aside.append(label)
            else:
                placement.shown.append(label)
        return placement


def _without_repeats(labels: Iterable[StoredLabel]) -> list[StoredLabel]:
    """A copied folder brings a copy of its label file. A label that several origins hold counts for the first."""
    first_origins: dict[object, int] = {}
    kept = []
    for label in labels:
        if not (label.deleted or label.withdrawn) and first_origins.setdefault(label.key, label.origin) == label.origin:
            kept.append(label)
    return kept
