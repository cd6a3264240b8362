"""Joins the lines that are seen in sampled frames into showings, each of which lasts as long as its words are shown."""

from collections import defaultdict
from dataclasses import dataclass

from momentloc.encoders.ocr.strokes import Box
from momentloc.media.spelling import spell

BLINK_SECONDS = 1  # A line that is hidden for no longer than this is still on show.


@dataclass(eq=False)
class Showing:
    text: str
    start_seconds: float
    end_seconds: float
    box: Box  # where it was first seen
    last_box: Box


class Timeline:
    """Lines that differ by a letter stay apart, since either may be the right one. A search joins them."""

    def __init__(self) -> None:
        self.showings: list[Showing] = []
        self._by_letters: dict[str, list[Showing]] = defaultdict(list)

    def add(self, text: str, box: Box, span_seconds: tuple[float, float], moving_since: float | None = None) -> None:
        """Record a line in one sample.

        Text that moves is seen only when a frame is read. If the picture has moved since some second, then the same
        words in any place at that second are taken for this line.
        """
        start_seconds, end_seconds = span_seconds
        alike = self._by_letters[spell(text).letters]
        free = [old for old in alike if old.end_seconds <= start_seconds]
        fitting = [
            old for old in free if old.end_seconds >= start_seconds - BLINK_SECONDS and box.overlap(old.last_box)
        ]
        if not fitting and moving_since is not None:
            fitting = [old for old in free if old.end_seconds > moving_since]
        if fitting:
            showing = max(fitting, key=lambda old: box.overlap(old.last_box))
            showing.end_seconds = end_seconds
            showing.last_box = box
        else:
            showing = Showing(text, start_seconds, end_seconds, box, box)
            alike.append(showing)
            self.showings.append(showing)
