"""One task of any track: a few videos are embedded and written as one shard, which the driver then commits."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from momentloc import files
from momentloc.errors import first_line
from momentloc.ingest.local_copies import LocalCopies
from momentloc.media.lines import Line
from momentloc.progress import abridged
from momentloc.store.records import PARTIAL_CONTENT, Failure, Name, Rows
from momentloc.store.shards import Features, Shard, write_shard
from momentloc.store.writer import Writer
from momentloc.tracks.base import Todo, Track, Unusable, Workplace

log = logging.getLogger(__name__)


@dataclass
class Delivery:
    shard: Shard | None = None
    names: list[Name] = field(default_factory=list)  # of the shard's videos, now with their contents
    lines: list[Sequence[Line]] = field(default_factory=list)  # of the same videos
    failed: list[Failure] = field(default_factory=list)
    not_started: list[Todo] = field(default_factory=list)
    warning: str = ""  # the first that its videos gave


def make(
    track: Track, todos: list[Todo], store: Path, workplace: Workplace, on_finished: Callable[[str, float], None]
) -> Delivery:
    """Embed videos until the shard is full. `on_finished` is told each video's id, and its length in seconds."""
    delivery = Delivery()
    done: list[Features] = []
    started: dict[str, Todo] = {}
    stamps_before: dict[str, str | None] = {}
    held_bytes = 0
    deadline = time.monotonic() + track.shard_seconds
    copies = LocalCopies(workplace.scratch)

    def fail(name: Name, reason: str) -> None:
        delivery.failed.append(Failure(name.id, name.folder, reason))
        on_finished(name.id, 0)

    def while_there_is_room() -> Iterator[Todo]:
        for todo in todos:
            started[todo.name.id] = todo
            stamps_before[todo.name.id] = _stamp(todo)
            try:
                on_disk = copies.fetch(todo)
            except OSError as error:
                fail(todo.name, f"it cannot be fetched ({first_line(error)})")
                continue
            yield on_disk
            if time.monotonic() > deadline or held_bytes > track.shard_bytes:
                return

    with closing(copies):
        for result in track.embed(while_there_is_room(), workplace):
            copies.drop(result.video)
            todo = started[result.video]
            name = todo.name
            if isinstance(result, Unusable):
                fail(name, result.reason)
                continue
            if track.defines_videos:
                name = _as_read(todo, result.features.content, stamps_before[name.id])
            elif not _still_holds_its_content(todo):
                fail(name, "it changed while it was read")
                continue
            done.append(replace(result.features, content=name.content))
            held_bytes += result.features.rows.vectors.nbytes
            delivery.names.append(name)
            delivery.lines.append(result.lines)
            delivery.warning = delivery.warning or result.warning
            on_finished(name.id, result.features.duration_seconds)
    delivery.shard = write_shard(store, done, track.name) if done else None
    delivery.not_started = todos[len(started) :]
    return delivery


def _stamp(todo: Todo) -> str | None:
    """Imported features have no file of their own, and keep the stamp that they were listed with."""
    if not todo.name.file:
        return todo.name.stamp
    with suppress(OSError):
        return files.stamp(todo.path)
    return None


def _as_read(todo: Todo, content: str, stamp_before: str | None) -> Name:
    """A file is hashed after it is decoded. If it changed meanwhile, the rows are not those of that content."""
    if stamp_before and stamp_before == _stamp(todo):
        return replace(todo.name, content=content, stamp=stamp_before)
    return replace(todo.name, content=PARTIAL_CONTENT + uuid.uuid4().hex)


def _still_holds_its_content(todo: Todo) -> bool:
    return _stamp(todo) == todo.name.stamp


def commit(delivery: Delivery, track: Track, writer: Writer) -> None:
    with writer.transaction():
        for failure in delivery.failed:
            record_failure(failure, track, writer)
        if not delivery.shard:
            return
        if track.defines_videos:
            writer.add_shard(delivery.shard, delivery.names)
        else:
            writer.replace_rows(delivery.shard)
            for name, lines in zip(delivery.names, delivery.lines, strict=True):
                writer.lines(track.name).replace(name.content, lines)
    for name, rows in zip(delivery.names, delivery.shard.rows, strict=True):
        _warn_of_gaps(name, rows)


def record_failure(failure: Failure, track: Track, writer: Writer) -> None:
    """A video that fails in a further track is still searched by its pictures."""
    if track.defines_videos:
        writer.add_failure(failure)
    else:
        log.warning("No %s for %s, until the next `index`: %s", track.name, failure.video, failure.reason)


def _warn_of_gaps(name: Name, rows: Rows) -> None:
    if name.content.startswith(PARTIAL_CONTENT):
        log.warning("%s changed while it was read. Run this again once it is complete", name.id)
    elif rows.lost:
        spans = [f"{start:.1f} to {end:.1f} s" for start, end in rows.lost]
        log.warning("Salvaged %s; lost %s", name.id, abridged(spans))
