"""Reads the text of a video, and runs the networks only on frames whose text may have changed.

A frame is read for one of three reasons: a known line has changed, something like text has appeared, or much of the
picture has moved. Even then, only the lines that are new or changed are spelt again.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from momentloc.encoders.ocr import strokes
from momentloc.encoders.ocr.networks import Networks
from momentloc.encoders.ocr.new_text import NewText
from momentloc.encoders.ocr.showings import Showing, ShowingLog
from momentloc.encoders.ocr.strokes import MeasuredFrame, Rectangle
from momentloc.encoders.ocr.watched_line import LineChange, WatchedLine
from momentloc.media.spelling import spell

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
    checks: int = 0  # frames in which a line changed so little that it alone was spelt again
    spellings: int = 0  # lines that went through the recogniser


@dataclass(frozen=True)
class ScreenText:
    showings: list[Showing]  # in the order in which they appear, and from the top down
    work: Work


def read_video(pictures: Iterable[np.ndarray], networks: Networks) -> ScreenText:
    """`pictures` are RGB, and come `SAMPLES_PER_SECOND` to a second. There is at least one, and all have one size."""
    reader = None
    for frame, coming in _with_coming(_frames(pictures)):
        reader = reader or _Reader(networks, blank=MeasuredFrame(np.zeros_like(frame.picture)))
        reader.take(frame, coming)
    assert reader
    return ScreenText(reader.timeline.showings, reader.work)


def read_photo(picture: np.ndarray, seconds: float, networks: Networks) -> ScreenText:
    """Each line is shown for the given time."""
    frame = MeasuredFrame(picture)
    timeline = ShowingLog()
    found = networks.detect(picture, min(strokes.LONGEST_SIDE, max(picture.shape)))
    for corners in found:
        if text := networks.recognise(picture, corners):
            timeline.add(text, frame.box_around(corners), (0, seconds))
    return ScreenText(timeline.showings, Work(samples=1, readings=1, spellings=len(found)))


class _Reader:
    def __init__(self, networks: Networks, blank: MeasuredFrame) -> None:
        self.timeline = ShowingLog()
        self.work = Work()
        self._networks = networks
        self._new_text = NewText()
        self._lines: list[WatchedLine] = []  # as of the last reading
        self._previous = blank
        self._last_read = blank
        self._last_read_sample = -GLANCE_SAMPLES
        self._moving_samples = 0  # since the last reading

    @property
    def _sample(self) -> int:
        return self.work.samples

    @property
    def _waited_samples(self) -> int:
        return self._sample - self._last_read_sample

    def take(self, frame: MeasuredFrame, coming: Sequence[MeasuredFrame]) -> None:
        self._moving_samples += frame.moved_share(self._previous) > STILL_SHARE
        side = self._side_to_read(frame, coming)
        moving_since = None
        if side and self._moving_samples > max(self._waited_samples / 3, 1):  # A cut is no movement.
            moving_since = self._last_read_sample / SAMPLES_PER_SECOND
        if side:
            self._read(frame, side)

        start_seconds = self._sample / SAMPLES_PER_SECOND
        span_seconds = start_seconds, start_seconds + 1 / SAMPLES_PER_SECOND
        for line in self._lines:
            if line.lasting_text and (side or line.is_shown(frame)):
                self.timeline.add(line.lasting_text, line.box, span_seconds, moving_since)
        self.timeline.close_before(start_seconds - GLANCE_SAMPLES / SAMPLES_PER_SECOND)
        self._previous = frame
        self.work.samples += 1

    def _side_to_read(self, frame: MeasuredFrame, coming: Sequence[MeasuredFrame]) -> int:
        """The size at which the frame is to be read, or 0 if it need not be."""
        changes = {line: line.change(frame, coming, self._sample) for line in self._lines}
        if self._waited_samples < LEAST_GAP_SAMPLES or frame.crossing_count < FEWEST_CROSSINGS:
            return 0
        following = coming[0] if coming else frame
        known = [line.surround for line in self._lines if line.is_shown(frame)]
        if self._new_text.appears(frame, self._last_read, following, known) or LineChange.LARGE in changes.values():
            return strokes.LONGEST_SIDE
        doubtful = [line for line, change in changes.items() if change is LineChange.SMALL]
        self.work.checks += bool(doubtful)
        if not all(self._still_says_the_same(line, frame) for line in doubtful):
            return strokes.LONGEST_SIDE
        if self._waited_samples >= GLANCE_SAMPLES and frame.moved_share(self._last_read) > MOVED_SHARE:
            return GLANCE_SIDE
        return 0

    def _still_says_the_same(self, line: WatchedLine, frame: MeasuredFrame) -> bool:
        text = self._spell(frame, frame.corners_of(line.surround))
        is_same = spell(text).letters == spell(line.text).letters
        if is_same:
            line.confirm(frame, self._sample)
        return is_same

    def _read(self, frame: MeasuredFrame, longest_side: int) -> None:
        """Bring the lines up to date."""
        self.work.readings += 1
        unchanged = [line for line in self._lines if line.is_unchanged(frame)]
        fresh = []
        for corners in self._networks.detect(frame.picture, min(longest_side, max(frame.picture.shape))):
            box = frame.box_around(corners)
            if not _is_known(box, unchanged) and (text := self._spell(frame, corners)):
                fresh.append(self._watched(text, frame, box))

        # The detector may overlook a line, above all in a glance. It stays for as long as its strokes do.
        kept = [line for line in self._lines if line.is_shown(frame) and not _is_replaced(line, fresh)]
        for line in kept:
            if line not in unchanged:
                line.rest(self._sample)
        self._lines = sorted(kept + fresh, key=lambda line: (line.box.top, line.box.left))
        self._new_text.learn(line.box for line in self._lines)
        self._last_read = frame
        self._last_read_sample = self._sample
        self._moving_samples = 0

    def _spell(self, frame: MeasuredFrame, corners: np.ndarray) -> str:
        self.work.spellings += 1
        return self._networks.recognise(frame.picture, corners)

    def _watched(self, text: str, frame: MeasuredFrame, box: Rectangle) -> WatchedLine:
        line = WatchedLine(text, frame, box)
        earlier = max(self._lines, key=lambda old: box.overlap(old.box), default=None)
        if earlier and box.overlap(earlier.box) >= SAME_PLACE_SHARE:
            line.follow(earlier, self._sample)
        return line


def _is_known(box: Rectangle, lines: Sequence[WatchedLine]) -> bool:
    """Whether the lines fill the box, and it does not go on beyond them, as it does when a word is added."""
    places = [line.surround for line in lines if box.overlap(line.box)]
    if sum(map(box.overlap, places)) < SAME_BOX_SHARE:
        return False
    return min(place.left for place in places) <= box.left and box.right <= max(place.right for place in places)


def _is_replaced(line: WatchedLine, fresh: Sequence[WatchedLine]) -> bool:
    return any(max(line.box.overlap(new.box), new.box.overlap(line.box)) >= SAME_PLACE_SHARE for new in fresh)


def _frames(pictures: Iterable[np.ndarray]) -> Iterator[MeasuredFrame]:
    """A picture that is held comes as the same array, and is measured only once."""
    frame = None
    for picture in pictures:
        if not frame or picture is not frame.picture:
            frame = MeasuredFrame(picture)
        yield frame


def _with_coming(frames: Iterator[MeasuredFrame]) -> Iterator[tuple[MeasuredFrame, list[MeasuredFrame]]]:
    waiting = deque(islice(frames, AHEAD_SAMPLES + 1))
    while waiting:
        yield waiting.popleft(), list(waiting)
        waiting.extend(islice(frames, 1))
