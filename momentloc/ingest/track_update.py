"""Bring one track of a store up to date."""

import logging
from collections.abc import Sequence

from momentloc.ingest import delivery
from momentloc.ingest.compute import Compute
from momentloc.progress import Progress
from momentloc.store.activity import Activity
from momentloc.store.reader import Store
from momentloc.store.records import Name
from momentloc.store.writer import Writer
from momentloc.tracks.base import Todo, Track, Workplace

log = logging.getLogger(__name__)


def update(track: Track, videos: Sequence[Name], writer: Writer, compute: Compute) -> None:
    track.before_embedding(writer)
    todos = track.pending(videos, Store(writer.path))
    if not track.defines_videos:  # the store was made with the first track's recipe
        writer.follow_track(track.name, track.recipe())
    elif not todos:
        log.info("No video is new or changed")

    light = [todo for todo in todos if not todo.needs_worker]
    heavy = [todo for todo in todos if todo.needs_worker]
    if light:
        _run_here(track, light, writer, compute)
    starts_watching = track.defines_videos and not light and compute.standing and not compute.standing.client
    if heavy or starts_watching:
        from momentloc.ingest import dispatch  # a rerun with nothing to do is spared the import of Dask

        writer.report(Activity(track.name, 0, len(heavy)))
        dispatch.run(track, heavy, writer, compute)
    writer.report(Activity())


def _run_here(track: Track, todos: list[Todo], writer: Writer, compute: Compute) -> None:
    workplace = Workplace(job="", threads=1, start_torch=lambda: compute.device, report=lambda shares: None)
    first = 0
    with Progress(track.activity, len(todos)) as progress:
        while first < len(todos):
            compute.require_wanted()
            writer.report(Activity(track.name, first, len(todos)))
            task = todos[first : first + track.videos_per_task]
            made = delivery.make(track, task, writer.path, workplace, lambda *_: progress.advance())
            delivery.commit(made, track, writer)
            first += len(task) - len(made.not_started)
