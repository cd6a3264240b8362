"""Reads the text of a video, and runs the networks only on frames whose text may have changed.

A frame is read for one of three reasons: a known line has changed, something like text has appeared, or much of the
picture has moved. Even then, only the lines that are new or changed are spelt again.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from momentloc.encoders.ocr import strokes
from momentloc.encoders.ocr.networks import Networks
from momentloc.encoders.ocr.new_text import NewText
from momentloc.encoders.ocr.showings import Showing, Timeline
from momentloc.encoders.ocr.strokes import Box, Frame
from momentloc.encoders.ocr.watched_line import WatchedLine

SAMPLES_PER_SECOND = 2
LONGEST_SIDE = 1920  # of the pictures that it takes
AHEAD_SAMPLES = 16  # how far it looks ahead, to see whether a change is undone
LEAST_GAP_SAMPLES = 2  # between readings
MOVED_SHARE = 0.25  # A picture has moved if more than this share of it has.
STILL_SHARE = 0.02
GLANCE_SAMPLES = 8  # A picture that keeps moving is read this often.
GLANCE_SIDE = 640  # Moving text is blurred, so only large letters can be read anyway.
FEWEST_CROSSINGS = 40  # A picture with fewer edges is blank.
SAME_BOX_SHARE = 0.7
SAME_PLACE_SHARE = 0.5


@dataclass
class Work:
    """What a video cost."""

    samples: int = 0
    readings: int = 0  # frames that went through the detector
    spellings: int = 0  # lines that went through the recogniser


@dataclass(frozen=True)
class ScreenText:
    showings: list[Showing]  # in the order in which they appear, and from the top down
    work: Work


def read_video(pictures: Iterable[np.ndarray], networks: Networks) -> ScreenText:
    """`pictures` are RGB, of one size, and `SAMPLES_PER_SECOND` to a second."""
    reader = _Reader(networks)
    for frame, coming in _with_coming(_frames(pictures)):
        reader.take(frame, coming)
    return ScreenText(reader.timeline.showings, reader.work)


def read_photo(picture: np.ndarray, seconds: float, networks: Networks) -> ScreenText:
    """Each line is shown for the given time."""
    reader = _Reader(networks)
    reader.read(Frame(picture), strokes.LONGEST_SIDE)
    showings = [Showing(line.text, 0, seconds, line.box, line.box) for line in reader.lines]
    return ScreenText(showings, replace(reader.work, samples=1))


class _Reader:
    def __init__(self, networks: Networks) -> None:
        self.timeline = Timeline()
        self.work = Work()
        self.lines: list[WatchedLine] = []  # as of the last reading
        self._networks = networks
        self._new_text = NewText()
        self._previous: Frame | None = None
        self._last_read: Frame | None = None
        self._last_read_sample = -GLANCE_SAMPLES
        self._moving_samples = 0  # since the last reading

    def take(self, frame: Frame, coming: Sequence[Frame]) -> None:
        sample = self.work.samples
        moving_since = None
        if side := self._side_to_read(frame, coming):
            if self._moving_samples >= (sample - self._last_read_sample) / 2:
                moving_since = self._last_read_sample / SAMPLES_PER_SECOND
            self.read(frame, side)
            self._new_text.learn(line.box for line in self.lines)
        span_seconds = sample / SAMPLES_PER_SECOND, (sample + 1) / SAMPLES_PER_SECOND
        for line in self.lines:
            if line.lasting_text and (side or line.is_shown(frame)):
                self.timeline.add(line.lasting_text, line.box, span_seconds, moving_since)
        self._previous = frame
        self.work.samples += 1

    def _side_to_read(self, frame: Frame, coming: Sequence[Frame]) -> int:
        """The size at which the frame is to be read, or 0 if it need not be."""
        sample = self.work.samples
        blank = None if self._last_read and self._previous else Frame(np.zeros_like(frame.picture))
        last_read = self._last_read or blank
        previous = self._previous or blank
        assert last_read and previous
        following = coming[0] if coming else frame
        step_share = frame.moved_share(previous)
        self._moving_samples += step_share > STILL_SHARE

        has_changed_line = [line.needs_reading(frame, coming, sample) for line in self.lines]
        known = [line.strokes.box for line in self.lines if line.is_shown(frame)]
        has_new_text = self._new_text.appears(frame, last_read, following, known)
        waited_samples = sample - self._last_read_sample
        if waited_samples < LEAST_GAP_SAMPLES or frame.crossing_count < FEWEST_CROSSINGS:
            return 0
        if has_new_text or any(has_changed_line):
            return strokes.LONGEST_SIDE
        if frame.moved_share(last_read) > MOVED_SHARE and waited_samples >= GLANCE_SAMPLES:
            return GLANCE_SIDE
        return 0

    def read(self, frame: Frame, longest_side: int) -> None:
        """Bring the lines up to date."""
        self.work.readings += 1
        unchanged = [line for line in self.lines if line.is_unchanged(frame)]
        fresh = []
        for corners in self._networks.detect(frame.picture, min(longest_side, max(frame.picture.shape))):
            box = frame.box_around(corners)
            covered_share = sum(box.overlap(line.strokes.box) for line in unchanged)
            if covered_share < SAME_BOX_SHARE or _sticks_out(box, unchanged):
                self.work.spellings += 1
                if text := self._networks.recognise(frame.picture, corners):
                    fresh.append(self._watched(text, frame, box))
        # The detector may overlook a line, above all in a glance. It stays for as long as its strokes do.
        kept = [line for line in self.lines if line.is_shown(frame) and not _is_replaced(line, fresh)]
        self.lines = sorted(kept + fresh, key=lambda line: (line.box.top, line.box.left))
        for line in kept:
            if line not in unchanged:
                line.overlook(self.work.samples)
        self._last_read = frame
        self._last_read_sample = self.work.samples
        self._moving_samples = 0

    def _watched(self, text: str, frame: Frame, box: Box) -> WatchedLine:
        line = WatchedLine.of(text, frame, box)
        earlier = max(self.lines, key=lambda old: box.overlap(old.box), default=None)
        if earlier and box.overlap(earlier.box) >= SAME_PLACE_SHARE:
            line.follow(earlier, self.work.samples)
        return line


def _sticks_out(box: Box, lines: Sequence[WatchedLine]) -> bool:
    """Whether it goes on beyond the lines that it overlaps, as when a word is added."""
    watched = [line.strokes.box for line in lines if box.overlap(line.box)]
    return not watched or box.left < min(own.left for own in watched) or box.right > max(own.right for own in watched)


def _is_replaced(line: WatchedLine, fresh: Sequence[WatchedLine]) -> bool:
    return any(max(line.box.overlap(new.box), new.box.overlap(line.box)) >= SAME_PLACE_SHARE for new in fresh)


def _frames(pictures: Iterable[np.ndarray]) -> Iterator[Frame]:
    """A picture that is held comes as the same array, and is measured only once."""
    frame = None
    for picture in pictures:
        if not frame or picture is not frame.picture:
            frame = Frame(picture)
        yield frame


def _with_coming(frames: Iterator[Frame]) -> Iterator[tuple[Frame, list[Frame]]]:
    waiting = deque(islice(frames, AHEAD_SAMPLES + 1))
    while waiting:
        yield waiting.popleft(), list(waiting)
        waiting.extend(islice(frames, 1))
