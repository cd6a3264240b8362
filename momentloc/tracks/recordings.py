"""Enters recordings in a store. Each gets a length and a date where a video has its pictures, and no rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from momentloc import files
from momentloc.errors import first_line
from momentloc.kinds import RECORDING
from momentloc.media.container import VideoError
from momentloc.media.recordings import Recording
from momentloc.moments import TimedRows
from momentloc.store.facts import Json
from momentloc.store.reader import Store
from momentloc.store.records import Name
from momentloc.store.shards import Features
from momentloc.tracks.base import Embedded, Todo, Unusable, Workplace
from momentloc.tracks.pictures import PictureTrack

NO_ROWS = TimedRows(np.zeros((0, 0), np.float32), np.zeros((0, 2)), step_count=0, step_seconds=1)


class RecordingEntries(PictureTrack):
    """It only reads each file, so it needs neither a network nor a worker."""

    activity = "Reading recordings"
    videos_per_task = 128

    def recipe(self) -> Json:
        return {}

    def pending(self, videos: Sequence[Name], store: Store) -> list[Todo]:
        return [replace(todo, needs_worker=False) for todo in super().pending(videos, store)]

    def embed(self, todos: Iterator[Todo], workplace: Workplace) -> Iterator[Embedded | Unusable]:
        return map(_entry_of, todos)


def _entry_of(todo: Todo) -> Embedded | Unusable:
    try:
        recording = Recording.of(todo.path)
        content = files.sha256(todo.path)
    except VideoError as error:
        return Unusable(todo.name.id, error.reason.replace("readable video", "readable recording"))
    except OSError as error:
        return Unusable(todo.name.id, first_line(error))
    features = Features(content, NO_ROWS, recording.duration_seconds, recorded=recording.recorded, mark=RECORDING)
    return Embedded(todo.name.id, features)
