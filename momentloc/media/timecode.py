"""Timecodes, by which a video editor counts a video's frames."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.media.container import frame_rate, open_video

USUAL_RATES = tuple(map(Fraction, "24000/1001 24 25 30000/1001 30 48000/1001 48 50 60000/1001 60".split()))
# A rate within this share of a usual one counts as that one. A phone's average rate wanders about its target.
RATE_TOLERANCE = 0.005


@dataclass(frozen=True)
class Timebase:
    """A video's frame rate and the timecode at which it starts."""

    rate: Fraction
    start: str = "00:00:00:00"  # the timecode of the first frame; ";" before the frames marks drop-frame

    @classmethod
    def of(cls, path: Path) -> "Timebase":
        """Read it from a video. The start is the first valid timecode that the file states, or else zero."""
        with open_video(path) as (container, stream):
            measured_rate = frame_rate(stream)
            timecodes = _stated_timecodes(container, stream)
        nearest_rate = min(USUAL_RATES, key=lambda usual: abs(usual - measured_rate))
        is_usual = abs(nearest_rate / measured_rate - 1) < RATE_TOLERANCE
        from_zero = cls(nearest_rate if is_usual else measured_rate)
        for timecode in timecodes:
            try:
                from_zero.frame_number(timecode)
            except ValueError:
                continue
            return cls(from_zero.rate, timecode)
        return from_zero

    @property
    def drops_frames(self) -> bool:
        return ";" in self.start

    @property
    def first_frame(self) -> int:
        return self.frame_number(self.start)

    def frame_number(self, timecode: str) -> int:
        """The number of frames from 00:00:00:00 to a timecode. Raises ValueError if this rate has no such frame."""
        hours, minutes, seconds, frames = map(int, timecode.replace(";", ":").split(":"))
        nominal_fps = max(round(self.rate), 1)
        if frames >= nominal_fps:
            raise ValueError(f"'{timecode}' has frame {frames}, and its video has {float(self.rate):.5g} a second")
        total_minutes = 60 * hours + minutes
        number = (60 * total_minutes + seconds) * nominal_fps + frames
        is_drop_frame = self.drops_frames or ";" in timecode
        rate_can_drop = self.rate.denominator == 1001 and nominal_fps % 30 == 0
        if is_drop_frame and rate_can_drop:
            # Drop-frame timecode skips two numbers for each 30 fps, in every minute but each tenth.
            skipped_per_minute = nominal_fps // 15
            skipping_minutes = total_minutes - total_minutes // 10
            number -= skipped_per_minute * skipping_minutes
        return number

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
