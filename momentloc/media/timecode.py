"""A video's frames as an editor counts them."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from momentloc.media.container import frame_rate, open_video

USUAL_RATES = tuple(map(Fraction, "24000/1001 24 25 30000/1001 30 48000/1001 48 50 60000/1001 60".split()))
NEAR_ENOUGH = 0.005  # a phone's average rate wanders about the one that it aims at


@dataclass(frozen=True)
class Timebase:
    rate: Fraction
    start: str = "00:00:00:00"  # the timecode of the first frame; ";" before the frames marks drop-frame

    @classmethod
    def of(cls, path: Path) -> "Timebase":
        with open_video(path) as (container, stream):
            rate = frame_rate(stream)
            notes = stream.metadata, container.metadata, *(track.metadata for track in container.streams.data)
            stated = [note.get("timecode") for note in notes]
            stated.append(container.metadata.get("TIMECODE"))  # Matroska's spelling
        nearest = min(USUAL_RATES, key=lambda usual: abs(usual - rate))
        timebase = cls(nearest if abs(nearest / rate - 1) < NEAR_ENOUGH else rate)
        for timecode in filter(None, stated):
            try:
                timebase.frame_number(timecode)
            except ValueError:
                continue
            return cls(timebase.rate, timecode)
        return timebase

    @property
    def drops_frames(self) -> bool:
        return ";" in self.start

    @property
    def first_frame(self) -> int:
        return self.frame_number(self.start)

    def frame_number(self, timecode: str) -> int:
        """Counted from midnight. Raises ValueError if this rate has no such frame."""
        hours, minutes, seconds, frames = map(int, timecode.replace(";", ":").split(":"))
        nominal, minutes = max(round(self.rate), 1), 60 * hours + minutes
        if frames >= nominal:
            raise ValueError(f"'{timecode}' has frame {frames}, and its video has {float(self.rate):.5g} a second")
        number = (60 * minutes + seconds) * nominal + frames
        if (self.drops_frames or ";" in timecode) and self.rate.denominator == 1001 and nominal % 30 == 0:
            number -= nominal // 15 * (minutes - minutes // 10)  # skipped in every minute but each tenth
        return number

    def seconds(self, timecode: str) -> float:
        """Since the first frame. A log may count from the file's own timecode, or from zero."""
        number = self.frame_number(timecode)
        return float((number - self.first_frame if number >= self.first_frame else number) / self.rate)
