"""A line of text that has been read, and is then followed from frame to frame without a network."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from momentloc.encoders.ocr.strokes import Box, Difference, Frame, Strokes

SHOWN_SHARE = 0.6  # A line is still on show while it keeps this share of its strokes.
LEAST_INK_SHARE = 0.15  # With fewer strokes than this, its place is empty and there is nothing to read.
# A letter has changed if this many pixels did, for each pixel of the line's height, within half that height's width.
LETTER_PIXELS = 0.4
POINTER_HEIGHTS = 1.2  # A change that is no wider than this many heights of the line may be a pointer resting on it.
HOLD_SAMPLES = 3  # Such a change must also be in this many of the next samples.
LONGEST_REST_SAMPLES = 32

TIME = re.compile(r"\d{1,2}([:.]\d\d)*:\d\d([:.;]\d+)*")
CLOCK_TICKS = 2  # A line is a clock once its time, and nothing else, has changed this many times in a row.


@dataclass(eq=False)
class WatchedLine:
    text: str
    box: Box
    strokes: Strokes
    ticks: int = 0
    rest_samples: int = 0  # how long it is left alone after a change that proved to be none
    rests_until: int = 0  # a sample
    _differences: dict[Frame, Difference] = field(default_factory=dict)

    @classmethod
    def of(cls, text: str, frame: Frame, box: Box) -> Self:
        """It is watched a little beyond its ends, where a letter may be added."""
        margin = min(box.height, box.width) // 2
        watched = box._replace(left=max(box.left - margin, 0), right=min(box.right + margin, frame.grey.shape[1]))
        return cls(text, box, Strokes.of(frame, watched))

    @property
    def is_clock(self) -> bool:
        return self.ticks >= CLOCK_TICKS

    @property
    def lasting_text(self) -> str:
        """Its text, without a time that keeps changing."""
        return " ".join(TIME.sub("", self.text).split()) if self.is_clock else self.text

    def follow(self, earlier: "WatchedLine", sample: int) -> None:
        """Take over what is known of the line that was in its place."""
        if self.text == earlier.text:
            self.ticks = earlier.ticks
            self._rest(earlier.rest_samples, sample)
        elif TIME.search(self.text) and TIME.sub("", self.text).split() == TIME.sub("", earlier.text).split():
            self.ticks = earlier.ticks + 1

    def overlook(self, sample: int) -> None:
        """It has changed a little, but a reading found nothing in its place."""
        self._rest(self.rest_samples, sample)

    def is_shown(self, frame: Frame) -> bool:
        return self._difference(frame).kept_share >= SHOWN_SHARE

    def is_unchanged(self, frame: Frame) -> bool:
        return self.is_shown(frame) and not self._changed_columns(self._difference(frame).changed).any()

    def needs_reading(self, frame: Frame, coming: Sequence[Frame], sample: int) -> bool:
        """Whether other text seems to have taken its place. What passes over it, or is soon undone, does not count."""
        now = self._difference(frame)
        self._differences = {kept: self._differences[kept] for kept in (frame, *coming) if kept in self._differences}
        if sample < self.rests_until or now.ink_share < LEAST_INK_SHARE or not now.changed.any():
            return False
        columns = self._held_columns(frame, coming[:1])
        if np.count_nonzero(columns) > POINTER_HEIGHTS * self.box.height:
            return True
        columns = self._held_columns(frame, coming[:HOLD_SAMPLES])
        return bool(columns.any()) and not any(self._is_restored(columns, later) for later in coming)

    def _held_columns(self, frame: Frame, coming: Sequence[Frame]) -> np.ndarray:
        """`[width]`: where letters have changed, and then stay as they are."""
        changed = self._difference(frame).changed
        if self._changed_columns(changed).any():
            present = Strokes.of(frame, self.strokes.box)
            for later in coming:
                changed = changed & self._difference(later).changed & ~present.difference(later).changed
        return self._changed_columns(changed)

    def _is_restored(self, columns: np.ndarray, later: Frame) -> bool:
        return not (columns & self._changed_columns(self._difference(later).changed)).any()

    def _changed_columns(self, changed: np.ndarray) -> np.ndarray:
        """`[width]`, from `[height, width]` changed pixels."""
        counts = changed.sum(0)
        if self.is_clock:
            counts[self._clock_columns()] = 0
        window = np.ones(min(max(self.box.height // 2, 1), len(counts)))
        return np.convolve(counts, window, "same") >= LETTER_PIXELS * self.box.height

    def _clock_columns(self) -> slice:
        """Roughly, since letters differ in width."""
        time = TIME.search(self.text)
        assert time
        letter_width = self.box.width / len(self.text)
        margin = self.box.left - self.strokes.box.left
        first = margin + (time.start() - 1) * letter_width if time.start() else 0
        end = margin + (time.end() + 1) * letter_width if time.end() < len(self.text) else self.strokes.box.width
        return slice(round(first), round(end))

    def _difference(self, frame: Frame) -> Difference:
        if frame not in self._differences:
            self._differences[frame] = self.strokes.difference(frame)
        return self._differences[frame]

    def _rest(self, last_rest_samples: int, sample: int) -> None:
        self.rest_samples = min(max(2 * last_rest_samples, 2), LONGEST_REST_SAMPLES)
        self.rests_until = sample + self.rest_samples
