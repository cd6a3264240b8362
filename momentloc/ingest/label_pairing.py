"""Find the stored label that each row of a label file continues. Rows have no ids, so this goes by what they say."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from momentloc import moments
from momentloc.datasets.base import without_video_suffix
from momentloc.datasets.matching import AmbiguousVideo
from momentloc.ingest.label_sheets import Sheet
from momentloc.store.label_table import Placement
from momentloc.store.records import ACCEPTED, BY_HAND, StoredLabel

# A sentence is a corrected typo of another if they are this alike, or differ in no more letters than this.
TYPO_LIKENESS = 0.8
TYPO_LETTERS = 2


@dataclass
class Row:
    """One label of a file, about whatever its name means today."""

    label: StoredLabel
    spelt: str  # its video, exactly as the file has it
    ambiguity: AmbiguousVideo | None  # matters only if the store does not know the label already
    before: StoredLabel | None = None  # the stored label that it continues


def pair(
    sheet: Sheet, rows: Sequence[Row], stored: Sequence[StoredLabel], placed: Placement, present: Collection[str]
) -> None:
    """Set each row's `before`, by the surest sign first. `present` has the contents that are in the store's folders."""
    own = sorted((label for label in stored if label.origin == sheet.origin), key=lambda label: label.withdrawn)
    by_hand = [label for label in stored if label.origin == BY_HAND and label.kind == ACCEPTED]
    by_hand.sort(key=lambda label: label.deleted)
    in_file = {_as_written(row.label) for row in rows} if own else set()
    rewritten = [label for label in own if not label.withdrawn and _as_written(label) not in in_file]
    shown_on = {label.id: label.video for label in placed.shown}

    def as_exported(label: StoredLabel) -> Hashable:
        return _as_written(replace(label, named=shown_on.get(label.id, label.named)))

    if sheet.is_export and sheet.folder.prefix:
        _read_as_ids(rows, placed)
    _pair_by(lambda label: (_as_written(label), label.content), rows, own)
    _pair_by(as_exported, rows, rewritten)
    _pair_by(lambda label: label.key, rows, rewritten)  # the file has caught up with a rename
    _pair_by(lambda label: label.key, rows, by_hand)  # the label was exported into the file
    _pair_by(_as_written, rows, own)  # the name has come to mean other footage, or none
    _pair_by(as_exported, rows, by_hand)
    _pair_by(_as_written, rows, by_hand)
    if not sheet.by_path:
        return

    # What is left may be corrections. But once its footage has gone, a row that says something new is a newcomer's.
    still_here = [label for label in rewritten if label.content in present]
    _pair_by(_place, rows, rewritten, _has_typo)
    _pair_by(_place, rows, still_here)
    _pair_by(lambda label: (_name(label), label.sentence), rows, still_here, _overlap)
    if sheet.is_export:
        _pair_by(lambda label: (label.video, label.moments), rows, by_hand, _has_typo)


def _read_as_ids(rows: Sequence[Row], placed: Placement) -> None:
    """An export names videos by their ids in the store, and not by paths in the folder that it was saved to."""
    exported = {(label.video, label.sentence, label.moments): label for label in placed.shown}
    for row in rows:
        if source := exported.get((row.spelt, row.label.sentence, row.label.moments)):
            row.label = replace(row.label, video=source.video, content=source.content)
            row.ambiguity = None


def _pair_by(
    key: Callable[[StoredLabel], Hashable],
    rows: Sequence[Row],
    labels: Sequence[StoredLabel],
    accepts: Callable[[StoredLabel, StoredLabel], bool] = lambda *_: True,
) -> None:
    """Give each row that is still unpaired the first free label that has its key."""
    waiting = [row for row in rows if not row.before]
    if not (waiting and labels):
        return
    taken = {row.before.id for row in rows if row.before}
    free = defaultdict(list)
    for label in labels:
        if label.id not in taken:
            free[key(label)].append(label)
    for row in waiting:
        options = free[key(row.label)]
        row.before = next((label for label in options if accepts(label, row.label)), None)
        if row.before:
            options.remove(row.before)


def _name(label: StoredLabel) -> str:
    return without_video_suffix(label.named).casefold()


def _place(label: StoredLabel) -> Hashable:
    return _name(label), label.moments


def _as_written(label: StoredLabel) -> Hashable:
    return _name(label), label.sentence, label.moments


def _overlap(old: StoredLabel, new: StoredLabel) -> bool:
    return bool(moments.best_iou(np.array(new.moments), np.array(old.moments)).max() > 0)


def _has_typo(old: StoredLabel, new: StoredLabel) -> bool:
    return is_typo(old.sentence, new.sentence)


def is_typo(old: str, new: str) -> bool:
    """Also true if they are equal."""
    if old == new:
        return True
    comparison = SequenceMatcher(None, old, new)
    shared_letters = sum(block.size for block in comparison.get_matching_blocks())
    changed_letters = max(len(old), len(new)) - shared_letters
    return comparison.ratio() >= TYPO_LIKENESS or changed_letters <= min(TYPO_LETTERS, shared_letters)
