"""Writes a timeline as CMX 3600 edit decision lists."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from momentloc.exports.shots import SourceFile, Timeline

log = logging.getLogger(__name__)

TITLE_CHARACTERS = 70
REEL_CHARACTERS = 8
# Editors take these for black, colour bars or an unnamed source, and not for a file.
RESERVED_REELS = ("BL", "BLK", "BLACK", "BARS", "AX", "AUX")


def render(timeline: Timeline, path: Path) -> dict[Path, str]:
    """Return one EDL for each way of counting frames, since an EDL can have only one. The first goes to `path`."""
    groups = defaultdict(list)
    for shot in timeline.shots:
        timebase = shot.source.timebase
        groups[timebase.rate, timebase.drops_frames].append(shot)
    reels = _reels(timeline.sources)
    texts: dict[Path, str] = {}
    for (rate, drops_frames), shots in groups.items():
        target = path
        if texts:
            unit = "df" if drops_frames else "fps"
            target = path.with_stem(f"{path.stem}-{float(rate):.5g}{unit}")
            log.warning("An EDL has one frame rate: the moments at %.5g go to %s", float(rate), target)
        texts[target] = _text(Timeline(timeline.title, shots), reels)
    return texts


def _text(timeline: Timeline, reels: Mapping[SourceFile, str]) -> str:
    record = timeline.timebase
    counting = "DROP FRAME" if record.drops_frames else "NON-DROP FRAME"
    lines = [f"TITLE: {timeline.title[:TITLE_CHARACTERS]}", f"FCM: {counting}"]
    for number, place in enumerate(timeline.places(), 1):
        shot = place.shot
        source = shot.source
        timecodes = [
            source.timebase.timecode(source.timebase.first_frame + shot.first_frame),
            source.timebase.timecode(source.timebase.first_frame + shot.end_frame),
            record.timecode(place.first_frame),
            record.timecode(place.end_frame),
        ]
        lines.append("")
        lines.append(
            f"{number:03d}  {reels[source]:{REEL_CHARACTERS}} {_channels(source):5} C        {' '.join(timecodes)}"
        )
        lines.append(f"* FROM CLIP NAME:  {source.name}")
        lines.append(f"* FROM CLIP: {source.url}")
        lines.extend(f"* {note}" for note in shot.notes())
    return "\n".join(lines) + "\n"


def _channels(source: SourceFile) -> str:
    """V is the picture, A the first channel of sound, and AA the first two."""
    if source.has_picture:
        return "V"
    return "AA" if source.sound and len(source.sound.played_channels) > 1 else "A"


def _reels(sources: Sequence[SourceFile]) -> dict[SourceFile, str]:
    """Give each source a reel of its own, as like its name as eight capitals and digits can be."""
    names = {source: _capitals_and_digits(source.path.stem) for source in sources}
    beginnings = Counter(name[:REEL_CHARACTERS] for name in names.values())
    taken = set(RESERVED_REELS)
    reels = {}
    for source, name in names.items():
        shares_beginning = beginnings[name[:REEL_CHARACTERS]] > 1
        reel = next(reel for reel in _possible_reels(name, shares_beginning) if reel and reel not in taken)
        taken.add(reel)
        reels[source] = reel
    return reels


def _possible_reels(name: str, shares_beginning: bool) -> Iterator[str]:
    if shares_beginning and len(name) > REEL_CHARACTERS:
        half = REEL_CHARACTERS // 2
        yield name[:half] + name[-half:]  # A camera's files differ in the number at their end.
    else:
        yield name[:REEL_CHARACTERS]
    for number in count(1):
        digits = f"{number:03d}"
        yield (name or "REEL")[: REEL_CHARACTERS - len(digits)] + digits


def _capitals_and_digits(text: str) -> str:
    with_accents_apart = unicodedata.normalize("NFKD", text)
    return re.sub(r"[^A-Z0-9]", "", with_accents_apart.upper())
