"""A reader that decodes only the frames that a slow sampling needs, and those that they are predicted from.

It works a group at a time. A group is a key frame and the packets that follow it, up to the next key frame.
"""

import bisect
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.media.container import ROUNDING_SECONDS, frame_rate
from momentloc.media.packets import Damaged, Decoded, FrameReader

# The stamps and key frames of these containers and codecs can be trusted.
CONTAINERS = ("mov", "matroska")
CODECS = ("h264", "hevc", "prores", "mjpeg", "dnxhd")
MIN_FRAMES_PER_STEP = 4  # With fewer frames between samples, there is too little to skip.
MAX_GROUP_BYTES = 256 << 20  # A whole group is held in memory.
LARGE_PIXELS = 1920 * 1088  # Above this size, a key frame within half a step stands in for the sampled frame.


def is_trusted(container: InputContainer, stream: VideoStream) -> bool:
    container_name = container.format.name.split(",")[0]
    return container_name in CONTAINERS and stream.codec_context.name in CODECS


def suits(container: InputContainer, stream: VideoStream, step_seconds: Fraction) -> bool:
    """Whether a SparseReader can read this stream, for one sample every `step_seconds`."""
    return is_trusted(container, stream) and frame_rate(stream) * step_seconds >= MIN_FRAMES_PER_STEP


class SparseReader(FrameReader):
    """Yields a frame for each step. It raises Damaged at anything unexpected; the caller then decodes every frame."""

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream, step_seconds: Fraction) -> None:
        super().__init__(path, container, stream, salvage=False)
        self.tick_seconds = Fraction(stream.time_base or 1)
        self.step_ticks = step_seconds / self.tick_seconds
        self.prefers_key_frames = stream.codec_context.width * stream.codec_context.height > LARGE_PIXELS
        self._first_stamp: int | None = None
        self._steps_taken = 0

    def __iter__(self) -> Iterator[Decoded]:
        for group, next_key_stamp in self._groups():
            # An open group begins with frames that need the group before. An edit list hides others.
            key_stamp = _stamp(group[0])
            shown = [packet for packet in group if _stamp(packet) >= key_stamp and not packet.is_discard]
            if shown:
                self.end_stamp = max(_stamp(packet) + (packet.duration or 0) for packet in shown)
                stamps = sorted(_stamp(packet) for packet in shown)
                chosen = self._choose(stamps, next_key_stamp)
                yield from self._decode_group(group, chosen)
        self._check_declared_length()

    def jump(self, seek_stamp: int, key_stamp: int) -> None:
        """Go on with the first step that shows the key frame or a later one."""
        super().jump(seek_stamp, key_stamp)
        assert self._first_stamp is not None
        ticks_passed = key_stamp - self._first_stamp - ROUNDING_SECONDS / self.tick_seconds
        self._steps_taken = math.ceil(ticks_passed / self.step_ticks)

    def _groups(self) -> Iterator[tuple[list[av.Packet], int | None]]:
        """Each group's packets, and the stamp of the next group's key frame, if there is one."""
        group: list[av.Packet] = []
        size_bytes = 0
        for packet in self._packets():
            if packet is None or not packet.size:
                continue
            lacks_key_frame = not group and not packet.is_keyframe
            if packet.pts is None or lacks_key_frame or size_bytes > MAX_GROUP_BYTES:
                raise Damaged(self.path, "it cannot be read in groups")
            if packet.is_keyframe and group:
                yield group, packet.pts
                group = []
                size_bytes = 0
            group.append(packet)
            size_bytes += packet.size
        if group:
            yield group, None

    def _choose(self, stamps: list[int], next_key_stamp: int | None) -> dict[int, int]:
        """Choose a frame for each step that falls in a group, given the group's sorted stamps.

        The result maps a chosen frame's own stamp to the stamp from which it is to be shown.
        """
        key_stamp = stamps[0]
        if self._first_stamp is None:
            self._first_stamp = key_stamp
        end_stamp = self.end_stamp if next_key_stamp is None else next_key_stamp
        end_stamp = max(end_stamp, key_stamp + 1)
        rounding_ticks = ROUNDING_SECONDS / self.tick_seconds

        chosen: dict[int, int] = {}
        while True:
            due_stamp = self._first_stamp + self._steps_taken * self.step_ticks
            if due_stamp + rounding_ticks >= end_stamp:
                break
            ticks_since_key = due_stamp - key_stamp
            ticks_to_next_key = math.inf if next_key_stamp is None else next_key_stamp - due_stamp
            if self.prefers_key_frames and min(ticks_since_key, ticks_to_next_key) <= self.step_ticks / 2:
                if ticks_to_next_key < ticks_since_key:
                    break  # The next group's key frame takes this step.
                stamp = key_stamp
            else:
                on_show = bisect.bisect_right(stamps, due_stamp + rounding_ticks) - 1
                stamp = stamps[max(on_show, 0)]
            chosen.setdefault(stamp, min(stamp, math.floor(due_stamp)))
            self._steps_taken += 1
        return chosen

    def _decode_group(self, group: list[av.Packet], chosen: dict[int, int]) -> Iterator[Decoded]:
        if not chosen:
            return
        key_stamp = _stamp(group[0])
        last_chosen = max(index for index, packet in enumerate(group) if packet.pts in chosen)
        needed = [packet for packet in group[: last_chosen + 1] if _stamp(packet) >= key_stamp]
        codec = self.stream.codec_context
        for packet in [*needed, None]:  # None makes the decoder give up the frames that it still holds.
            if packet is not None:
                # "NONREF" skips a frame unless others are predicted from it.
                codec.skip_frame = "DEFAULT" if packet.pts in chosen else "NONREF"
            for frame in self._decode(packet):
                if frame.is_corrupt:
                    self._report_damage("a frame is damaged")
                if frame.pts in chosen:
                    shown_from_stamp = chosen.pop(frame.pts)
                    yield Decoded(frame, shown_from_stamp, missed=0)
        codec.flush_buffers()  # The next group starts as it would after a seek.
        if chosen:
            self._report_damage("a frame is missing")


def _stamp(packet: av.Packet) -> int:
    return packet.pts or 0
