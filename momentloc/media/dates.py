"""When a video or a sound was recorded, by its own tags."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from av.container import InputContainer

from momentloc import addresses
from momentloc.media import mp4_boxes

# These name the recording itself, and survive a copy. FFmpeg gives "date" for BWF, ID3, Vorbis and QuickTime alike.
RECORDING_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "origination_date", "date")
FILE_TAG = "creation_time"  # when this file was written, which for a camera's own file is the same
DAY = re.compile(r"(\d{4})[-_:./ ]?(\d\d)[-_:./ ]?(\d\d)(?!\d)")  # BWF allows any of several separators.
YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")

DAY_SECONDS = 24 * 3600
YEAR_SECONDS = 366 * DAY_SECONDS
MP4_EPOCH = datetime(1904, 1, 1, tzinfo=UTC).timestamp()
FIRST_RECORDING = datetime(1860, 1, 1, tzinfo=UTC).timestamp()
# A clock that was never set counts from the start of its calendar: those of MP4, Unix, FAT and Matroska.
EPOCHS = tuple(datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1904, 1970, 1980, 2001))


def recorded(container: InputContainer) -> float | None:
    """Seconds since 1970, negative before it. None if the file does not say, or its clock was never set."""
    tags = _tags(container)
    texts = [tags[name] for name in RECORDING_TAGS if name in tags]
    times = [_time(text) for text in texts]
    times.append(_file_time(container, tags.get(FILE_TAG, "")))
    believable = [seconds for seconds in times if seconds is not None and not _is_unset(seconds)]
    believable += [seconds for seconds in map(_first_day, texts) if seconds is not None]
    latest_seconds = time.time() + 2 * DAY_SECONDS
    return next((seconds for seconds in believable if FIRST_RECORDING < seconds < latest_seconds), None)


def _tags(container: InputContainer) -> dict[str, str]:
    """Ogg keeps its tags on the stream, and formats differ in letter case."""
    tags = dict(container.metadata)
    if container.format.name == "ogg":
        for stream in container.streams:
            tags |= stream.metadata
    return {name.lower(): text.strip() for name, text in tags.items()}


def _time(text: str) -> float | None:
    """A time in UTC is an instant. Any other was read from a clock at the place of recording, which decides the day."""
    with suppress(ValueError, OverflowError):
        if text.endswith("Z"):
            return datetime.fromisoformat(text).timestamp()
        if day := DAY.match(text):
            return _noon(int(day[1]), int(day[2]), int(day[3]))
    return None


def _first_day(text: str) -> float | None:
    """Of a tag that gives only a year or a month."""
    with suppress(ValueError, OverflowError):
        if period := YEAR_OR_MONTH.fullmatch(text):
            return _noon(int(period[1]), int(period[2] or 1), 1)
    return None


def _noon(year: int, month: int, day: int) -> float:
    """Filters read a time in their own zone. Local noon is on the same day in zones up to twelve hours from here."""
    return datetime(year, month, day, hour=12).timestamp()


def _file_time(container: InputContainer, text: str) -> float | None:
    """MP4 counts from 1904, but FFmpeg counts from 1970 whenever that would give a day before 1970."""
    seconds = _time(text)
    if seconds is None or "mp4" not in container.format.name:
        return seconds
    path = addresses.parse(container.name)
    with suppress(OSError):
        was_counted_from_1970 = seconds == _mp4_creation_field(path)
        # A few devices do count from 1970. The date of a file that comes straight from one shows it.
        is_confirmed = abs(seconds - path.stat().st_mtime) < DAY_SECONDS
        if was_counted_from_1970 and not is_confirmed:
            return MP4_EPOCH + seconds if seconds > YEAR_SECONDS else None  # An unset clock goes on running.
    return seconds


def _mp4_creation_field(path: Path) -> int | None:
    with path.open("rb") as file:
        boxes = mp4_boxes.find(file, [b"moov", b"mvhd"])
        if not boxes:
            return None
        file.seek(boxes[-1].body_start)
        is_long = file.read(4).startswith(b"\x01")  # by the box's version
        return int.from_bytes(file.read(8 if is_long else 4))


def _is_unset(seconds: float) -> bool:
    """A day either way allows for the camera's time zone."""
    return any(abs(seconds - epoch) < DAY_SECONDS for epoch in EPOCHS)
