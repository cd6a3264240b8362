"""Reads the text of one video or photo, on a worker."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import numpy as np

from momentloc.encoders.ocr import screen_reader
from momentloc.encoders.ocr.networks import Networks
from momentloc.encoders.ocr.screen_reader import LONGEST_SIDE, SAMPLES_PER_SECOND, ScreenText
from momentloc.errors import first_line
from momentloc.media import decoder, photos
from momentloc.media.frames import Sampler
from momentloc.media.lines import Line
from momentloc.media.packets import Damaged
from momentloc.moments import TimedRows
from momentloc.store.shards import Features
from momentloc.tracks.base import Embedded, Todo, Unusable, Workplace


def embed(todo: Todo, workplace: Workplace) -> Embedded | Unusable:
    networks = _networks(workplace.threads)
    duration_seconds = todo.detail

    def report(seconds: float) -> None:
        workplace.report({todo.name.id: min(seconds / duration_seconds, 1)})

    try:
        if photos.is_photo(todo.path):
            text = read_photo(todo.path, duration_seconds, networks)
        else:
            text = read_video(todo.path, networks, workplace.threads, report)
    except Exception as error:  # whatever one file provokes must cost only that file
        return Unusable(todo.name.id, first_line(error))

    showings = [showing for showing in text.showings if showing.start_seconds < duration_seconds]
    lines = [Line(shown.start_seconds, min(shown.end_seconds, duration_seconds), shown.text) for shown in showings]
    boxes = np.array([showing.box for showing in showings], np.float32)  # [lines, 4]
    seconds = np.array([(line.start, line.end) for line in lines])  # [lines, 2]
    rows = TimedRows(boxes, seconds, step_count=len(lines), step_seconds=1)
    return Embedded(todo.name.id, Features(todo.name.content, rows, duration_seconds), lines)


def read_photo(path: Path, seconds: float, networks: Networks) -> ScreenText:
    photo = photos.read(path, shortest_side=LONGEST_SIDE)
    photo.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return screen_reader.read_photo(np.asarray(photo), seconds, networks)


def read_video(
    path: Path, networks: Networks, threads: int, report: Callable[[float], None] = lambda seconds: None
) -> ScreenText:
    """`report` is told how many seconds are done."""

    def pictures(shown: Iterator[decoder.Shown]) -> Iterator[np.ndarray]:
        for sample, picture in enumerate(Sampler(shown, Fraction(SAMPLES_PER_SECOND), longest_side=LONGEST_SIDE)):
            report(sample / SAMPLES_PER_SECOND)
            yield picture

    try:
        quickly = decoder.decode(path, threads, step_seconds=Fraction(1, SAMPLES_PER_SECOND))
        return screen_reader.read_video(pictures(quickly), networks)
    except Damaged:  # The picture track has already told the user what is lost.
        carefully = decoder.decode(path, threads, on_loss=decoder.ignore_loss)
        return screen_reader.read_video(pictures(carefully), networks)


@lru_cache(1)
def _networks(threads: int) -> Networks:
    return Networks(threads)
