"""Timecodes, by which a video editor counts a video's frames."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.media.container import open_video
from momentloc.media.frame_grid import FrameGrid


@dataclass(frozen=True)
class Timebase:
    """A video's frame rate and the timecode at which it starts."""

    rate: Fraction
    start: str = "00:00:00:00"  # the timecode of the first frame; ";" before the frames marks drop-frame

    @classmethod
    def of(cls, path: Path) -> "Timebase":
        """Read it from a video. The start is the first valid timecode that the file states, or else zero."""
        with open_video(path) as (container, stream):
            timecodes = _stated_timecodes(container, stream)
        from_zero = cls(FrameGrid.of(path).rate)
        for timecode in timecodes:
            try:
                from_zero.frame_number(timecode)
            except ValueError:
                continue
            return cls(from_zero.rate, timecode)
        return from_zero

    @property
    def drops_frames(self) -> bool:
        return ";" in self.start and self._skipped_per_minute > 0

    @property
    def nominal_fps(self) -> int:
        """How many frames timecode counts to a second, such as 30 at 29.97."""
        return max(round(self.rate), 1)

    @property
    def _skipped_per_minute(self) -> int:
        """Drop-frame timecode skips two numbers for each 30 fps, in every minute but each tenth."""
        rate_can_drop = self.rate.denominator == 1001 and self.nominal_fps % 30 == 0
        return self.nominal_fps // 15 if rate_can_drop else 0

    @property
    def first_frame(self) -> int:
        return self.frame_number(self.start)

    def frame_number(self, timecode: str) -> int:
        """The number of frames from 00:00:00:00 to a timecode. Raises ValueError if this rate has no such frame."""
        hours, minutes, seconds, frames = map(int, timecode.replace(";", ":").split(":"))
        if frames >= self.nominal_fps:
            raise ValueError(f"'{timecode}' has frame {frames}, and its video has {float(self.rate):.5g} a second")
        total_minutes = 60 * hours + minutes
        number = (60 * total_minutes + seconds) * self.nominal_fps + frames
        if self.drops_frames or ";" in timecode:
            skipping_minutes = total_minutes - total_minutes // 10
            number -= self._skipped_per_minute * skipping_minutes
        return number

    def timecode(self, frame_number: int) -> str:
        """The timecode that is this many frames from 00:00:00:00. It begins again at midnight."""
        count = frame_number
        if self.drops_frames:
            skipped = self._skipped_per_minute
            short_minute_frames = 60 * self.nominal_fps - skipped
            tens_of_minutes, rest_frames = divmod(frame_number, 10 * short_minute_frames + skipped)
            skipping_minutes = 9 * tens_of_minutes + max(rest_frames - skipped, 0) // short_minute_frames
            count += skipped * skipping_minutes
        total_seconds, frames = divmod(count, self.nominal_fps)
        total_minutes, seconds = divmod(total_seconds, 60)
        hours, minutes = divmod(total_minutes, 60)
        separator = ";" if self.drops_frames else ":"
        return f"{hours % 24:02d}:{minutes:02d}:{seconds:02d}{separator}{frames:02d}"

    def seconds(self, timecode: str) -> float:
        """The seconds from the video's first frame to a timecode.

        An editor's log may count from the file's own start or from zero, so one before the start counts from zero.
        """
        number = self.frame_number(timecode)
        if number >= self.first_frame:
            number -= self.first_frame
        return float(number / self.rate)


def _stated_timecodes(container: InputContainer, stream: VideoStream) -> list[str]:
    """The start timecodes in a file's metadata, in the order in which to try them."""
    stated = [stream.metadata.get("timecode"), container.metadata.get("timecode")]
    stated += [track.metadata.get("timecode") for track in container.streams.data]
    stated.append(container.metadata.get("TIMECODE"))  # Matroska spells it in capitals.
    return [timecode for timecode in stated if timecode]
