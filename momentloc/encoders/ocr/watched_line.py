"""A line of text that has been read, and is then followed from frame to frame without a network."""

import re
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from momentloc.encoders.ocr.strokes import Difference, MeasuredFrame, Rectangle, Strokes

SHOWN_SHARE = 0.6  # A line is still on show while it keeps this share of its strokes.
STILL_SHARE = 0.9  # A line that never keeps this share is moving, and a change in its place means nothing.
LEAST_INK_SHARE = 0.15  # With fewer strokes than this, its place is empty and there is nothing to read.
# A letter has changed if this share of the pixels did, in a window as high as the line and half as wide. That is about
# half of what the most alike digits differ by.
LETTER_SHARE = 0.045
FEWEST_LETTER_PIXELS = 6
POINTER_HEIGHTS = 1.5  # A change that is no wider than this many heights of the line may be a pointer resting on it.
HOLD_SAMPLES = 3  # Such a change must also be in this many of the next samples.
LONGEST_REST_SAMPLES = 32

TIME = re.compile(r"\d{1,2}([:.]\d\d)*:\d\d([:.;]\d+)*")
CLOCK_TICKS = 2  # A line is a clock once its time, and nothing else, has changed this many times in a row.


class LineChange(Enum):
    NONE = auto()
    SMALL = auto()  # a letter, or something that covers one
    LARGE = auto()


class WatchedLine:
    def __init__(self, text: str, frame: MeasuredFrame, box: Rectangle) -> None:
        self.text = text
        self.box = box
        margin = min(box.height, box.width) // 2  # where a letter may be added
        self.surround = box._replace(left=max(box.left - margin, 0), right=min(box.right + margin, frame.grey.shape[1]))
        self._looks = [Strokes.of(frame, self.surround)]  # as it was read, and as it was last confirmed
        self._differences: dict[MeasuredFrame, Difference] = {}
        self._has_stood = False
        self._ticks = 0
        self._rest_samples = 0  # how long it is left alone after a change that proved to be none
        self._rests_until = 0  # a sample

    @property
    def is_clock(self) -> bool:
        return self._ticks >= CLOCK_TICKS

    @property
    def lasting_text(self) -> str:
        """Its text, without a time that keeps changing."""
        return _without_time(self.text) if self.is_clock else self.text

    def follow(self, earlier: "WatchedLine", sample: int) -> None:
        """Take over what is known of the line that was in its place."""
        if self.text == earlier.text:
            self._ticks = earlier._ticks
            self._rest_samples = earlier._rest_samples
            self.rest(sample)
        elif TIME.search(self.text) and _without_time(self.text) == _without_time(earlier.text):
            self._ticks = earlier._ticks + 1

    def confirm(self, frame: MeasuredFrame, sample: int) -> None:
        """The frame shows the same text, though it looks a little different."""
        self._looks = [self._looks[0], Strokes.of(frame, self.surround)]
        self._differences.clear()
        self.rest(sample)

    def rest(self, sample: int) -> None:
        """Ignore changes for a while, and for twice as long the next time."""
        self._rest_samples = min(max(2 * self._rest_samples, 2), LONGEST_REST_SAMPLES)
        self._rests_until = sample + self._rest_samples

    def is_shown(self, frame: MeasuredFrame) -> bool:
        return self._difference(frame).kept_share >= SHOWN_SHARE

    def is_unchanged(self, frame: MeasuredFrame) -> bool:
        return self.is_shown(frame) and not self._changed_columns(self._difference(frame).changed).any()

    def change(self, frame: MeasuredFrame, coming: Sequence[MeasuredFrame], sample: int) -> LineChange:
        """Give it each later sample in turn. What only passes over the line, or is soon undone, is no change."""
        now = self._difference(frame)
        self._differences = {kept: self._differences[kept] for kept in (frame, *coming) if kept in self._differences}
        self._has_stood |= now.kept_share >= STILL_SHARE
        if not self._has_stood or sample < self._rests_until or now.ink_share < LEAST_INK_SHARE:
            return LineChange.NONE
        if np.count_nonzero(self._held_columns(frame, coming[:1])) > POINTER_HEIGHTS * self.box.height:
            return LineChange.LARGE
        columns = self._held_columns(frame, coming[:HOLD_SAMPLES])
        if columns.any() and not any(self._is_restored(columns, later) for later in coming):
            return LineChange.SMALL
        return LineChange.NONE

    def _held_columns(self, frame: MeasuredFrame, coming: Sequence[MeasuredFrame]) -> np.ndarray:
        """`[width]`: where letters have changed, and then stay as they are."""
        changed = self._difference(frame).changed
        if self._changed_columns(changed).any():
            present = Strokes.of(frame, self.surround)
            for later in coming:
                changed = changed & self._difference(later).changed & ~present.difference(later).changed
        return self._changed_columns(changed)

    def _is_restored(self, columns: np.ndarray, later: MeasuredFrame) -> bool:
        return not (columns & self._changed_columns(self._difference(later).changed)).any()

    def _changed_columns(self, changed: np.ndarray) -> np.ndarray:
        """`[width]`, from `[height, width]` changed pixels."""
        counts = changed.sum(0)
        if self.is_clock:
            counts[self._clock_columns()] = 0
        window = np.ones(min(max(self.box.height // 2, 1), len(counts)))
        least_pixels = max(LETTER_SHARE * len(window) * self.box.height, FEWEST_LETTER_PIXELS)
        return np.convolve(counts, window, "same") >= least_pixels

    def _clock_columns(self) -> slice:
        """Roughly, since letters differ in width."""
        time = TIME.search(self.text)
        assert time
        letter_width = self.box.width / len(self.text)
        margin = self.box.left - self.surround.left
        first = margin + (time.start() - 1) * letter_width if time.start() else 0
        end = margin + (time.end() + 1) * letter_width if time.end() < len(self.text) else self.surround.width
        return slice(round(first), round(end))

    def _difference(self, frame: MeasuredFrame) -> Difference:
        if frame not in self._differences:
            differences = [look.difference(frame) for look in self._looks]
            self._differences[frame] = min(differences, key=lambda own: int(np.count_nonzero(own.changed)))
        return self._differences[frame]


def _without_time(text: str) -> str:
    return " ".join(TIME.sub("", text).split())
