"""Bring a store's labels into line with a label file, without moving any to other footage."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from momentloc.datasets.base import Query, without_video_suffix
from momentloc.datasets.matching import AmbiguousVideo
from momentloc.ingest.label_sheets import Sheet
from momentloc.progress import counted
from momentloc.store.label_table import Placement
from momentloc.store.records import ACCEPTED, BY_HAND, PARTIAL_CONTENT, Name, StoredLabel
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
TYPO_LIKENESS = 0.8  # a sentence this like the one before, on the same moment, is a correction of it


@dataclass
class Row:
    """One label of a file, about whatever its name means today."""

    label: StoredLabel
    ambiguity: AmbiguousVideo | None  # matters only if the store does not know the label already
    before: StoredLabel | None = None  # the stored label that it continues


def rows_of(sheet: Sheet, listed: Mapping[str, Name], writer: Writer) -> list[Row]:
    """`listed` has the videos that are there, with their contents where those are known."""
    contents = _contents_by_name(sheet, listed, writer)
    prefix = sheet.folder.prefix
    rows = []
    for position, query in enumerate(sheet.queries):
        video, ambiguity = _video_of(query, sheet, contents)
        qid = f"{prefix}{query.qid}" if prefix else query.qid  # row numbers repeat from folder to folder
        label = StoredLabel.of(replace(query, video=video, qid=qid), sheet.origin, position)
        rows.append(Row(replace(label, named=prefix + query.video, content=contents.get(video)), ambiguity))
    return rows


def _video_of(query: Query, sheet: Sheet, known: Collection[str]) -> tuple[str, AmbiguousVideo | None]:
    spelt = sheet.folder.prefix + query.video
    unmatched = spelt if spelt in known or not sheet.by_path else without_video_suffix(spelt)
    try:
        return sheet.matcher.find(query.video) or unmatched, None
    except AmbiguousVideo as ambiguity:
        return unmatched, ambiguity


def _contents_by_name(sheet: Sheet, listed: Mapping[str, Name], writer: Writer) -> dict[str, str]:
    """The content that a new label gets from the name that it gives. An old name still means its renamed video."""
    if not sheet.by_path:
        return {}
    usable = {content for content in writer.contents().values() if not content.startswith(PARTIAL_CONTENT)}
    names = writer.names() | dict(listed)
    return {name.id: name.content for name in names.values() if name.file and name.content in usable}


def save(sheet: Sheet, rows: Sequence[Row], before: Placement, writer: Writer) -> None:
    """`before` is where the labels were when this command began, which is what an export would have written."""
    table = writer.label_table
    set_aside = {label.id for label in before.set_aside}
    with writer.transaction():  # the viewer may be changing labels
        stored = table.all()
        own = [label for label in stored if label.origin == sheet.origin]
        if not rows:
            _withdraw(sheet, own, set_aside, writer)
            return
        by_hand = [label for label in stored if label.origin == BY_HAND and label.kind == ACCEPTED]
        _pair(rows, own, by_hand, before)
        deleted_elsewhere = {label.key for label in stored if label.deleted and label.origin != sheet.origin}
        deleted_elsewhere -= {label.key for label in stored if not label.deleted}
        labels = [_continued(row, deleted_elsewhere) for row in rows]
        continued = {label.id for label in labels}
        dropped = [label for label in own if label.id not in continued]
        # An export leaves out what is set aside, so a file that lacks such a label has not deleted it.
        table.remove(label for label in dropped if label.id not in set_aside)
        table.put(replace(label, origin=BY_HAND, position=0) for label in dropped if label.id in set_aside)
        table.put(label for label, row in zip(labels, rows, strict=True) if label != row.before)
        table.set_files(sheet.origin, sheet.files)
        writer.set_facts(annotated=None, missing=None, timebases=writer.facts().timebases | sheet.timebases)
    if deleted := sum(label.deleted for label in labels):
        log.info("Still in the label file, but deleted in the store: %s", counted(deleted, "label"))


def _pair(rows: Sequence[Row], own: list[StoredLabel], by_hand: list[StoredLabel], before: Placement) -> None:
    """Find the stored label that each row continues, from the surest sign to the least sure."""
    in_file = {_as_written(row.label) for row in rows}
    rewritten = [label for label in own if _as_written(label) not in in_file]
    by_hand = sorted(by_hand, key=lambda label: label.deleted)
    shown_on = {label.id: label.video for label in before.shown}

    def as_exported(label: StoredLabel) -> Hashable:
        return _as_written(replace(label, named=shown_on.get(label.id, label.named)))

    _pair_by(lambda label: (_as_written(label), label.content), rows, own)
    _pair_by(as_exported, rows, rewritten)
    _pair_by(lambda label: label.key, rows, rewritten)  # the file has caught up with a rename
    _pair_by(_as_written, rows, own)  # the name has come to mean other footage, or none
    _pair_by(lambda label: label.key, rows, by_hand)  # it was exported into the file
    _pair_by(as_exported, rows, by_hand)
    _pair_by(_as_written, rows, by_hand)
    _pair_by(lambda label: (_name(label), label.moments), rows, own, _is_typo)


def _pair_by(
    key: Callable[[StoredLabel], Hashable],
    rows: Sequence[Row],
    labels: Sequence[StoredLabel],
    accepts: Callable[[StoredLabel, StoredLabel], bool] = lambda *_: True,
) -> None:
    taken = {row.before.id for row in rows if row.before}
    free = defaultdict(list)
    for label in labels:
        if label.id not in taken:
            free[key(label)].append(label)
    for row in rows:
        if not row.before:
            options = free[key(row.label)]
            row.before = next((label for label in options if accepts(label, row.label)), None)
            if row.before:
                options.remove(row.before)


def _name(label: StoredLabel) -> str:
    return without_video_suffix(label.named).casefold()


def _as_written(label: StoredLabel) -> Hashable:
    return _name(label), label.sentence, label.moments


def _is_typo(old: StoredLabel, new: StoredLabel) -> bool:
    return SequenceMatcher(None, old.sentence, new.sentence).ratio() >= TYPO_LIKENESS


def _continued(row: Row, deleted_elsewhere: Collection[object]) -> StoredLabel:
    """A row that the store knows keeps its id, its footage, and its deletion."""
    label = row.label
    before = row.before
    if row.ambiguity and not (before and before.content):
        raise row.ambiguity
    if not before:
        return replace(label, deleted=label.key in deleted_elsewhere)
    label = replace(label, id=before.id, deleted=before.deleted, made_by_hand=before.made_by_hand)
    if before.content in (None, label.content):
        return label
    return replace(label, content=before.content, video=before.video)


def _withdraw(sheet: Sheet, own: list[StoredLabel], set_aside: Collection[int | None], writer: Writer) -> None:
    """The file is empty or gone, and so are its labels. Those that a deleted file only copied from the viewer stay."""
    table = writer.label_table
    remembered = [file for file in table.files() if file.origin == sheet.origin]
    is_gone = not sheet.files and bool(remembered) and not any(os.path.lexists(file.path) for file in remembered)
    if not (sheet.files or is_gone):
        if not own:
            log.info("No annotations: indexing the videos only")
        return
    held = [label for label in own if not label.withdrawn]
    # An empty file may be an export, which leaves out what is set aside.
    staying_ids = {label.id for label in held if label.made_by_hand} if is_gone else set_aside
    staying = [label for label in held if label.id in staying_ids]
    leaving = [label for label in held if label.id not in staying_ids]
    table.put(replace(label, origin=BY_HAND, position=0) for label in staying)
    table.put(replace(label, withdrawn=True) for label in leaving)
    if sheet.files:
        table.set_files(sheet.origin, sheet.files)
    path = (sheet.files or remembered)[0].path
    if count := sum(not label.deleted for label in leaving):
        state = "gone" if is_gone else "empty"
        log.warning("%s is %s, so the store no longer has its %s", path, state, counted(count, "label"))
    elif sheet.files:
        log.info("%s holds no labels", path)
