"""Decide what becomes of a video's labels when another content takes its name."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from momentloc.datasets.base import without_video_suffix
from momentloc.errors import require
from momentloc.moments import TimedRows, unit
from momentloc.progress import abridged, counted
from momentloc.store import video_matching
from momentloc.store.label_table import Placement
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, Rows, StoredLabel
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)

SLACK_SECONDS = 1.0  # by which a re-encoded video may be shorter
SAME_ROW_COSINE = 0.9999  # two rows of the very same frame differ only by rounding
SAME_CHANGE_COSINE = 0.4  # two changes of picture that have nothing to do with each other have a cosine near 0
STRETCH_CHANGES = 12  # each stretch of this many changes must agree, so that an edit in one part is noticed
LEAST_CHANGES = 3


def follow_contents(writer: Writer) -> None:
    """Note the name under which each label's content now is, since that is the name that a newcomer may take."""
    contents = writer.contents()
    holders = {content: video for video, content in reversed(list(contents.items()))}
    with writer.transaction():
        writer.label_table.put(
            replace(label, video=holders[label.content])
            for label in writer.label_table.all()
            if label.content in holders and contents.get(label.video) != label.content
        )


def settle(writer: Writer, before: Placement, kept_videos: Sequence[str]) -> None:
    """Pass labels to the newcomer if it is plainly the same footage, or if the user says so. Report the others."""
    follow_contents(writer)
    contents = writer.contents()
    displaced = _displaced(writer.label_table.all(), contents)
    if not (displaced or kept_videos):
        return

    store = Store(writer.path)
    vouched = _vouched_for(kept_videos, store, {video for video, _ in displaced})
    rows = store.rows(PICTURES)
    aside_before = {label.id for label in before.set_aside}
    newly_aside: Counter[str] = Counter()
    heirs: dict[int | None, str] = {}  # the video that takes each label
    for (video, old), labels in displaced.items():
        new_rows = rows.get(contents[video])  # a recording has none to compare
        shown = [label for label in labels if not (label.deleted or label.withdrawn)]
        is_same = (
            new_rows is not None
            and old in rows
            and _holds_moments(rows[old], new_rows, shown)
            and is_same_footage(store.timed_rows(rows[old]), store.timed_rows(new_rows))
        )
        if is_same or video in vouched:
            heirs |= {label.id: video for label in labels}
            log.info("%s has changed, but is the same footage, and keeps its %s", video, counted(len(shown), "label"))
        else:
            newly_aside.update(video for label in shown if label.video == video and label.id not in aside_before)
    with writer.transaction():  # read again, since the viewer may have deleted one meanwhile
        writer.label_table.put(
            replace(label, video=heirs[label.id], content=contents[heirs[label.id]])
            for label in writer.label_table.all()
            if label.id in heirs
        )
    if newly_aside:
        log.warning(
            "Set aside %s of %s: the name now holds other footage. They come back with their own. "
            "If it is the same footage after all, run this again with --keep-labels VIDEO",
            counted(newly_aside.total(), "label"),
            abridged(list(newly_aside), 3),
        )


def _displaced(labels: Sequence[StoredLabel], contents: Mapping[str, str]) -> dict[tuple[str, str], list[StoredLabel]]:
    """The labels whose content is absent, by the video that now has its name and by that old content.

    A name with another extension counts, since converting a file changes that. So do deleted labels, for undoing.
    """
    present = set(contents.values())
    by_stem = {without_video_suffix(video): video for video in contents}
    displaced = defaultdict(list)
    for label in labels:
        video = label.video if label.video in contents else by_stem.get(without_video_suffix(label.video))
        if video and label.content and label.content not in present:
            displaced[video, label.content].append(label)
    return displaced


def _holds_moments(old: Rows, new: Rows, labels: Sequence[StoredLabel]) -> bool:
    """A shorter video may share only an opening with the old one, so it must reach as far as the labels do."""
    last_seconds = max((end for label in labels for _, end in label.moments), default=0)
    return min(last_seconds, old.duration) <= new.duration + SLACK_SECONDS


def _vouched_for(given: Sequence[str], store: Store, displaced: Collection[str]) -> set[str]:
    matcher = video_matching.matcher([entry.name for entry in store.videos.values()], store.folders)
    videos = set()
    for name in given:
        video = matcher.find(name)
        require(video, f"--keep-labels {name}: the store has no such video. `inspect` lists what is set aside.")
        if video not in displaced:
            log.info("No label of %s is set aside", video)
        videos.add(str(video))
    return videos


def is_same_footage(old: TimedRows, new: TimedRows) -> bool:
    """Whether `new` shows what `old` does for as long as both last, as when it was re-encoded or has grown.

    Two takes from one camera have very like rows. So we compare how the picture changes from each row to the next.
    """
    first_steps = np.round(old.seconds[:, 0] / old.step_seconds).astype(int)
    shared = first_steps < new.step_count
    before = unit(old.vectors[shared])  # [rows, feature_dim]
    after = unit(new.evenly()[first_steps[shared]])
    if not len(before):
        return False

    is_identical = (before * after).sum(1) > SAME_ROW_COSINE
    # The last frame of a file that was still being written may be incomplete.
    if is_identical[: max(len(before) - 1, 1)].all():
        return True

    changes_before = np.diff(before, axis=0)
    changes_after = np.diff(after, axis=0)
    sizes = np.linalg.norm(changes_before, axis=1)
    moving = sizes > 0
    if moving.sum() < LEAST_CHANGES:
        return False
    agreement = (unit(changes_before) * unit(changes_after)).sum(1)[moving]
    stretches = np.array_split(agreement, max(len(agreement) // STRETCH_CHANGES, 1))
    return all(np.median(stretch) > SAME_CHANGE_COSINE for stretch in stretches)
