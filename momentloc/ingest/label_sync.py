"""Bring a store's labels into line with a label file, without moving any to other footage."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from momentloc.datasets.base import Query, without_video_suffix
from momentloc.datasets.matching import AmbiguousVideo
from momentloc.ingest import other_kinds
from momentloc.ingest.label_pairing import Row, is_typo, pair
from momentloc.ingest.label_sheets import Sheet
from momentloc.progress import counted
from momentloc.store.label_table import LabelTable, Placement
from momentloc.store.records import BY_HAND, PARTIAL_CONTENT, LabelFile, Name, StoredLabel
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)


def rows_of(sheet: Sheet, listed: Mapping[str, Name], writer: Writer) -> list[Row]:
    """`listed` has the videos that are there, with their contents where those are known."""
    contents = _contents_by_name(sheet, listed, writer)
    prefix = sheet.folder.prefix
    rows = []
    for position, query in enumerate(sheet.queries):
        video, ambiguity = _video_of(query, sheet, contents, listed)
        qid = f"{prefix}{query.qid}" if prefix else query.qid  # row numbers repeat from folder to folder
        label = StoredLabel.of(replace(query, video=video, qid=qid), sheet.origin, position)
        rows.append(
            Row(replace(label, named=prefix + query.video, content=contents.get(video)), query.video, ambiguity)
        )
    return rows


def _video_of(
    query: Query, sheet: Sheet, known: Collection[str], listed: Mapping[str, Name]
) -> tuple[str, AmbiguousVideo | None]:
    spelt = sheet.folder.prefix + query.video
    unmatched = spelt if spelt in known or not sheet.by_path else without_video_suffix(spelt)
    if unmatched in listed and other_kinds.is_named_as_one(listed[unmatched].file):
        unmatched = spelt  # a label of the missing `talk.mp4` must not pass to `talk.jpg`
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
    with writer.transaction():  # the viewer may be changing labels
        stored = table.all()
        own = [label for label in stored if label.origin == sheet.origin]
        old_files = [file for file in table.files() if file.origin == sheet.origin]
        if not sheet.files and not _are_gone(old_files):
            if not own:
                log.info("No annotations: indexing the videos only")
            return
        pair(sheet, rows, stored, before, present=set(writer.contents().values()))
        others = [label for label in stored if label.origin not in (sheet.origin, BY_HAND)]
        labels = _continued(rows, stored)
        table.put(label for label, row in zip(labels, rows, strict=True) if label != row.before)
        table.put(_superseded(rows, labels, others))

        continued = {label.id for label in labels}
        dropped = [label for label in own if label.id not in continued and not label.withdrawn]
        _let_go(dropped, sheet, rows, old_files, before, table)
        if sheet.files:  # a file that has gone stays on record, so that it is read if it returns
            table.set_files(sheet.origin, sheet.files)
            writer.set_facts(annotated=None, missing=None, timebases=writer.facts().timebases | sheet.timebases)
    if deleted := sum(label.deleted for label in labels):
        log.info("Still in the label file, but deleted in the store: %s", counted(deleted, "label"))


def _are_gone(label_files: Sequence[LabelFile]) -> bool:
    return bool(label_files) and not any(os.path.lexists(file.path) for file in label_files)


def _continued(rows: Sequence[Row], stored: Sequence[StoredLabel]) -> list[StoredLabel]:
    """A row that the store knows keeps its id, its footage, and its deletion."""
    held = [label for label in stored if not label.withdrawn]
    deleted_keys = {label.key for label in held if label.deleted} - {label.key for label in held if not label.deleted}
    labels = []
    for row in rows:
        label = row.label
        before = row.before
        if row.ambiguity and not (before and before.content):
            raise row.ambiguity
        if not before:
            labels.append(replace(label, deleted=label.key in deleted_keys))  # as in a copy of the file
            continue
        is_reworded = not is_typo(before.sentence, label.sentence)
        deleted = before.deleted and not is_reworded
        label = replace(label, id=before.id, deleted=deleted, made_by_hand=before.made_by_hand, hit=before.hit)
        if before.content not in (None, label.content):
            label = replace(label, content=before.content, video=before.video)
        labels.append(label)
    return labels


def _superseded(rows: Sequence[Row], labels: Sequence[StoredLabel], others: Sequence[StoredLabel]) -> list[StoredLabel]:
    """A correction in one file also ends the old wording in the other folders' copies of that row."""
    old_keys = {row.before.key for row in rows if row.before and row.before.content} - {label.key for label in labels}
    return [replace(label, deleted=True) for label in others if label.key in old_keys]


def _let_go(
    dropped: Sequence[StoredLabel],
    sheet: Sheet,
    rows: Sequence[Row],
    old_files: Sequence[LabelFile],
    before: Placement,
    table: LabelTable,
) -> None:
    """Deal with the labels whose rows are no longer there.

    If the file was edited, they were removed on purpose. If it was emptied, deleted or replaced, it may yet return,
    so they are only withdrawn; and a file that is no longer there takes no label that was made in the viewer.
    """
    old_names = {os.path.basename(file.path) for file in old_files}
    is_same_file = any(os.path.basename(file.path) in old_names for file in sheet.files)
    is_emptied = is_same_file and not rows
    is_edited = is_same_file and any(row.before and row.before.origin == sheet.origin for row in rows)
    # An export leaves out what is set aside, which is no wish to delete it.
    unexported = {label.id for label in before.set_aside} if sheet.is_export else set()
    lost = 0
    for label in dropped:
        if label.id in unexported or (label.made_by_hand and not (is_edited or is_emptied)):
            table.put([replace(label, origin=BY_HAND, position=0)])
            continue
        if not label.deleted:
            lost += 1
        if is_edited or not sheet.by_path:
            table.remove([label])
        else:
            table.put([replace(label, withdrawn=True)])
    if lost and is_edited:
        log.info("No longer in the label file, and so deleted: %s", counted(lost, "label"))
    elif lost and old_files:
        state = "is empty" if is_emptied else "is gone, or has been replaced"
        log.warning("%s %s, so the store no longer has its %s", old_files[0].path, state, counted(lost, "label"))
