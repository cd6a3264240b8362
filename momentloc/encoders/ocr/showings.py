"""Joins the lines that are seen in sampled frames into showings, each of which lasts as long as its words are shown."""

import re
from collections import Counter
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from momentloc.encoders.ocr.strokes import Rectangle
from momentloc.media.spelling import spell

BLINK_SECONDS = 1  # A line that is hidden for no longer than this is still on show.
ALIKE_SHARE = 0.8  # Readings of a moving line are one line if they share this much of their letters, and all numbers.
STANDING_SAMPLES = 3


@dataclass(eq=False)
class Showing:
    start_seconds: float
    end_seconds: float
    box: Rectangle  # where it was first seen
    last_box: Rectangle
    readings: Counter[str] = field(default_factory=Counter)  # with the number of samples that had each

    @property
    def text(self) -> str:
        """The commonest reading. Of equally common ones, the longest is least likely to be cut off."""
        return max(self.readings, key=lambda text: (self.readings[text], len(text)))


class ShowingLog:
    def __init__(self) -> None:
        self.showings: list[Showing] = []
        self._open: list[Showing] = []  # those that may yet be prolonged

    def add(
        self, text: str, box: Rectangle, span_seconds: tuple[float, float], moving_since: float | None = None
    ) -> None:
        """Record a line in one sample.

        On a still screen, a line that differs by a letter is another line. Text that moves is seen only when a frame
        is read, and is often misread. So if the picture has moved since some second, a like line that was lost since
        then, in any place, is taken for this one.
        """
        start_seconds, end_seconds = span_seconds
        free = [old for old in self._open if old.end_seconds <= start_seconds]
        fitting = [old for old in free if _is_in_place(old, text, box, start_seconds)]
        if not fitting and moving_since is not None:
            fitting = [old for old in free if old.end_seconds > moving_since and _may_be(old, text)]
        if fitting:
            showing = max(fitting, key=lambda old: (text in old.readings, box.overlap(old.last_box)))
        else:
            showing = Showing(start_seconds, end_seconds, box, box)
            self.showings.append(showing)
            self._open.append(showing)
        showing.end_seconds = end_seconds
        showing.last_box = box
        showing.readings[text] += 1

    def close_before(self, seconds: float) -> None:
        self._open = [showing for showing in self._open if showing.end_seconds >= seconds - BLINK_SECONDS]


def _is_in_place(showing: Showing, text: str, box: Rectangle, seconds: float) -> bool:
    if showing.end_seconds < seconds - BLINK_SECONDS or not box.overlap(showing.last_box):
        return False
    return any(spell(reading).letters == spell(text).letters for reading in showing.readings)


def _may_be(showing: Showing, text: str) -> bool:
    """Whether the text may be another reading of a line that moves. One that has stood still was read well."""
    letters = spell(text).letters
    known_letters = spell(showing.text).letters
    if letters == known_letters:
        return True
    has_stood = max(showing.readings.values()) >= STANDING_SAMPLES
    shows_more = known_letters in letters  # as when a name comes out from behind something
    if has_stood or shows_more or re.findall(r"\d", letters) != re.findall(r"\d", known_letters):
        return False
    return SequenceMatcher(None, known_letters, letters).ratio() >= ALIKE_SHARE
