"""The rules that every change to the labels follows, whoever else is changing them.

A stored label's words and times never change: a correction hides it and adds another in its place. So a change is two
lists of ids, and swapping the lists undoes it.
"""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from momentloc import settings
from momentloc.datasets import Query, parsing
from momentloc.datasets.base import Span
from momentloc.errors import MomentlocError, explained
from momentloc.kinds import VIDEO
from momentloc.store import formats
from momentloc.store.label_table import LabelTable
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, BY_HAND, COLLECTED, PICTURES, REJECTED, StoredLabel

KINDS = (ACCEPTED, REJECTED, COLLECTED)
OPPOSITE_VERDICTS = {ACCEPTED: REJECTED, REJECTED: ACCEPTED}
OVERRUN_SECONDS = 10
OVERRUN_SHARE = 0.1


class ConflictError(MomentlocError):
    """A change was meant for labels that have since been changed by someone else."""

    def __init__(self, message: str = "That has been changed or deleted since, perhaps in another tab.") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class HitFacts:
    """What a search said about the hit that a moment was collected from. Each field is also one of `Moment`."""

    track: str = PICTURES
    line: str | None = None
    score: float = 0
    confidence: float | None = None


@dataclass(frozen=True)
class Draft:
    """A label that is yet to be saved."""

    video: str
    span: Span
    sentence: str
    kind: str
    hit: HitFacts | None = None


@dataclass(frozen=True)
class ListedLabel:
    """A `Label`, with what else the viewer shows of it."""

    id: int | None
    video: str
    sentence: str
    moments: tuple[Span, ...]
    kind: str
    split: str  # empty unless it is accepted, since only those are trained and tested on
    hit: HitFacts | None
    video_kind: str  # "video" too if its file is gone


@dataclass(frozen=True)
class Change:
    """The ids of the labels that one step brought into view, and of those that it hid."""

    added: list[int]
    deleted: list[int]


class Ledger:
    """Each method is one transaction. With `strict`, it refuses labels that are not as the caller last saw them."""

    def __init__(self, store: Callable[[], Store], changed: Callable[[], None]) -> None:
        self._store = store  # gives the store as it is now
        self._changed = changed  # is called after each change

    def listed(self, kinds: Sequence[str]) -> list[ListedLabel]:
        """The labels of some kinds, in the order of their places."""
        kinds = [checked_kind(kind) for kind in kinds]
        store = self._store()
        shown = [label for label in store.placement().shown if label.kind in kinds]
        accepted = [label for label in shown if label.kind == ACCEPTED]
        splits = {label.id: query.split for label, query in zip(accepted, store.with_splits(accepted), strict=True)}
        return [_as_listed(label, splits.get(label.id, ""), store) for label in sorted(shown, key=order_of)]

    @explained()
    def save(self, draft: Draft, *, replacing: int | None = None, strict: bool = False) -> tuple[StoredLabel, Change]:
        """Save a label in place of `replacing`, and of the opposite verdict on the same sentence and moment."""
        with self.changing() as (store, table):
            label = _from_draft(store, draft)
            replaced = None if replacing is None else table.get(replacing)
            if strict and replacing is not None and (not replaced or replaced.deleted):
                raise ConflictError

            predecessors = [replaced] if replaced else []
            predecessors += [other for other in _opposite_verdicts(table, label) if other.id != replacing]
            for predecessor in predecessors:
                _set_deleted(table, predecessor, True)
            if predecessors:
                label = _as_successor(label, predecessors[0])

            is_new = not _twins(table, label)
            if is_new:
                table.put([label])
            saved = replace(_twins(table, label)[0], video=label.video)
            return saved, Change(added=_ids([saved] if is_new else []), deleted=_ids(predecessors))

    @explained()
    def exchange(self, delete: Sequence[int], restore: Sequence[int], *, strict: bool = False) -> Change:
        """Hide some labels and bring others back. With `strict`, these displace what has taken their moments since."""
        with self.changing() as (_, table):
            leaving = [_existing(table, label_id) for label_id in delete]
            returning = [_existing(table, label_id) for label_id in restore]
            if strict and (any(label.deleted for label in leaving) or not all(label.deleted for label in returning)):
                raise ConflictError

            if strict and len(leaving) == len(returning) == 1:
                # This takes back a correction, and the moment may have been moved since that was made.
                returning = [replace(returning[0], place=_place(leaving[0]))]
            for label in leaving:
                _set_deleted(table, label, True)
            displaced = _displace_rivals(table, returning) if strict else []
            for label in returning:
                _set_deleted(table, label, False)
            return Change(added=_ids(returning), deleted=_ids(leaving + displaced))

    @explained()
    def move(self, label_id: int, steps: int) -> int:
        """Move a collected moment later, or earlier if `steps` is negative. Return how many steps it went."""
        with self.changing() as (store, table):
            ids = _ids(sorted(store.marked(COLLECTED), key=order_of))
            if label_id not in ids:
                raise ConflictError
            labels = [_existing(table, each) for each in ids]
            places = [_place(label) for label in labels]
            old_index = ids.index(label_id)
            new_index = min(max(old_index + steps, 0), len(labels) - 1)
            labels.insert(new_index, labels.pop(old_index))
            # The same places are dealt out again, so a deleted moment can still return to its own.
            dealt = zip(labels, places, strict=True)
            table.put(replace(label, place=place) for label, place in dealt if place != _place(label))
            return new_index - old_index

    @explained()
    def clear_collection(self) -> Change:
        """Hide every collected moment."""
        with self.changing() as (store, table):
            ids = _ids(sorted(store.marked(COLLECTED), key=order_of))
            for label_id in ids:
                _set_deleted(table, _existing(table, label_id), True)
            return Change(added=[], deleted=ids)

    @contextmanager
    def changing(self) -> Iterator[tuple[Store, LabelTable]]:
        """One transaction. A store of an older format is migrated first."""
        formats.require_current(self._store().path)
        store = self._store()
        with store.changing_labels() as table:
            yield store, table
        self._changed()


def order_of(label: StoredLabel) -> tuple[float, int]:
    """The key that sorts labels oldest first, with a correction where its original was."""
    return _place(label), label.id or 0


def checked_kind(kind: str) -> str:
    return settings.choose("kind of label", kind, {name: name for name in KINDS})


def as_stored(store: Store, query: Query, kind: str) -> StoredLabel:
    try:
        sentence = parsing.sentence(query.sentence) if query.sentence.strip() or kind != COLLECTED else ""
    except ValueError as error:
        raise MomentlocError(f"Cannot save the label: {error}.") from error
    name = store.entry(query.video).name
    query = replace(query, qid=f"label-{uuid.uuid4().hex[:12]}", sentence=sentence)
    content = name.content if store.dataset.named_by_path and name.file else None
    return replace(StoredLabel.of(query, BY_HAND, 0), kind=kind, content=content, made_by_hand=True)


def check_moments(query: Query, duration_seconds: float) -> None:
    """People round, and annotations often run a little over; an end far past the video's is a mistake."""
    latest_end = duration_seconds + max(OVERRUN_SECONDS, OVERRUN_SHARE * duration_seconds)
    for start, end in query.moments:
        if not start < end:
            raise ValueError(f"a moment must start before it ends, and this one runs from {start:g} to {end:g} s")
        if not (0 <= start < duration_seconds and end <= latest_end):
            raise ValueError(f"{start:g} to {end:g} s is not within the {duration_seconds:.1f} s of {query.video}")


def _from_draft(store: Store, draft: Draft) -> StoredLabel:
    query = Query("", draft.video, draft.sentence, (draft.span,), split="")
    try:
        check_moments(query, store.entry(draft.video).rows.duration)
    except ValueError as error:
        raise MomentlocError(f"Cannot save the label: {error}.") from error
    label = as_stored(store, query, checked_kind(draft.kind))
    if not draft.hit:
        return label
    track = parsing.plain_text(draft.hit.track)
    line = parsing.plain_text(draft.hit.line or "") or None
    return replace(label, hit=json.dumps(asdict(replace(draft.hit, track=track, line=line))))


def _as_listed(label: StoredLabel, split: str, store: Store) -> ListedLabel:
    hit = HitFacts(**json.loads(label.hit)) if label.hit else None
    video_kind = store.videos[label.video].kind if label.video in store.videos else VIDEO
    return ListedLabel(label.id, label.video, label.sentence, label.moments, label.kind, split, hit, video_kind)


def _as_successor(label: StoredLabel, predecessor: StoredLabel) -> StoredLabel:
    return replace(label, split=predecessor.split, place=_place(predecessor), hit=label.hit or predecessor.hit)


def _place(label: StoredLabel) -> float:
    return label.place or label.id or 0


def _ids(labels: Sequence[StoredLabel]) -> list[int]:
    return [label.id for label in labels if label.id is not None]


def _existing(table: LabelTable, label_id: int) -> StoredLabel:
    label = table.get(label_id)
    if not label:
        raise MomentlocError(f"There is no label {label_id}. Its file may have changed.")
    return label


def _twins(table: LabelTable, label: StoredLabel) -> list[StoredLabel]:
    """The labels in view that say the very same."""
    return [other for other in table.alike(label) if not other.deleted]


def _opposite_verdicts(table: LabelTable, label: StoredLabel) -> list[StoredLabel]:
    if label.kind not in OPPOSITE_VERDICTS:
        return []
    return _twins(table, replace(label, kind=OPPOSITE_VERDICTS[label.kind]))


def _displace_rivals(table: LabelTable, returning: Sequence[StoredLabel]) -> list[StoredLabel]:
    """Hide, and return, what would repeat or contradict these labels. A file may repeat itself, so its rows stay."""
    displaced = []
    for label in returning:
        repeats = [twin for twin in _twins(table, label) if twin.origin == BY_HAND]
        for rival in repeats + _opposite_verdicts(table, label):
            _set_deleted(table, rival, True)
            displaced.append(rival)
    return displaced


def _set_deleted(table: LabelTable, label: StoredLabel, deleted: bool) -> None:
    """Copies of a label file in other folders hold the same label, and would bring it back."""
    repeats = [other for other in table.alike(label) if other.origin not in (label.origin, BY_HAND)]
    table.put(replace(each, deleted=deleted) for each in [label, *repeats])
