"""Tells speech from the readings that dashcams, drones and camcorders save as subtitles.

A device fills in one form again and again, with measurements. Speech that is full of numbers lacks one or the other.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from momentloc.media.lines import Line

MEASUREMENT = re.compile(
    r"""
      \d:\d\d:\d\d                                          # a clock with seconds
    | \d{4}[-/.]\d\d?[-/.]\d\d? | \d\d[-/.]\d\d[-/.]\d{4}   # a date
    | \d\.\d{4}                                             # a coordinate
    | [^\W\d]\ ?[:=]\ ?[-+(]?\d                             # a named value
    | \d\ ?(?:km/?h|kph|mph|m/s|ft/s|kts?|rpm|bpm|hpa|dbm?|mah|mbps|°)(?![a-z]{2})
    | \b(?:gps|iso|ev|lat|lon|alt|g[pn](?:rmc|gga))\b
    | (?:,[-+]?[\d.]*){4}                                   # a row of a table
    """,
    re.IGNORECASE | re.VERBOSE,
)
WORD = re.compile(r"[^\W\d_]+")
NUMBER = re.compile(r"\d+")
STOPS = tuple(".!?\u2026\u3002\uff01\uff1f")
MANY_MEASUREMENTS = 3  # A cue with so many needs no repeats, and may end in a stop.
FEWEST_REPEATS = 3  # of a form with fewer measurements
MOST_FREE_SHARE = 0.25  # of a reading's words and numbers: the words that change, such as a heading or a street
OPENING_CUES = 100  # If all of these are readings, the rest are not read. A drone writes one for every frame.


def without_readings(cues: Iterable[Line]) -> list[Line]:
    """All the cues, unless most are readings. Then only the sentences among them."""
    remaining = (cue for cue in cues if cue.text.strip())
    found = list(islice(remaining, OPENING_CUES))
    if _count_readings(found) == len(found):
        return []
    found += remaining
    if 2 * _count_readings(found) <= len(found):
        return found
    return [cue for cue in found if _is_sentence(cue.text) and not MEASUREMENT.search(cue.text)]


def _count_readings(cues: Sequence[Line]) -> int:
    needed_measurements = 1 if len(cues) >= FEWEST_REPEATS else MANY_MEASUREMENTS
    measured = [cue.text for cue in cues if _is_measured(cue.text, needed_measurements)]
    cues_by_word = Counter(word for text in measured for word in set(WORD.findall(text)))
    form = {word for word, count in cues_by_word.items() if 2 * count > len(measured)}
    return sum(_fills_in(text, form) for text in measured)


def _is_measured(text: str, needed_measurements: int) -> bool:
    needed = MANY_MEASUREMENTS if _is_sentence(text) else needed_measurements
    return len(MEASUREMENT.findall(text)) >= needed


def _fills_in(text: str, form: set[str]) -> bool:
    words = WORD.findall(text)
    free_count = sum(word not in form for word in words)
    return free_count <= MOST_FREE_SHARE * (len(words) + len(NUMBER.findall(text)))


def _is_sentence(text: str) -> bool:
    return text.rstrip().endswith(STOPS)
