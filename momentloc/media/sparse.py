"""Decode only the frames that a slow sampling needs, and those that they are predicted from."""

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

CONTAINERS = ("mov", "matroska")  # whose stamps and key frames can be trusted
CODECS = ("h264", "hevc", "prores", "mjpeg", "dnxhd")
MIN_FRAMES_PER_STEP = 4
MAX_GROUP_BYTES = 256 << 20
LARGE_PIXELS = 1920 * 1088  # above this, a key frame within half a step stands in for the sampled frame


def suits(container: InputContainer, stream: VideoStream, step_seconds: Fraction) -> bool:
    known = container.format.name.split(",")[0] in CONTAINERS and stream.codec_context.name in CODECS
    return known and frame_rate(stream) * step_seconds >= MIN_FRAMES_PER_STEP


class SparseReader(FrameReader):
    """Raises Damaged at anything unexpected; the caller then decodes every frame."""

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream, step_seconds: Fraction) -> None:
        super().__init__(path, container, stream, salvage=False)
        self.tick = Fraction(stream.time_base or 1)
        self.step = step_seconds / self.tick
        self.snaps = stream.codec_context.width * stream.codec_context.height > LARGE_PIXELS
        self._origin: int | None = None
        self._taken = 0  # steps

    def __iter__(self) -> Iterator[Decoded]:
        for group, next_key in self._groups():
            # An open group begins with frames that need the group before. An edit list hides others.
            shown = [packet for packet in group if _stamp(packet) >= _stamp(group[0]) and not packet.is_discard]
            if shown:
                self.end_stamp = max(_stamp(packet) + (packet.duration or 0) for packet in shown)
                yield from self._decode_group(group, self._choose(sorted(map(_stamp, shown)), next_key))
        self._check_declared_length()

    def _groups(self) -> Iterator[tuple[list[av.Packet], int | None]]:
        """The packets from each key frame on, and the stamp of the next."""
        group: list[av.Packet] = []
        size_bytes = 0
        for packet in self._packets():
            if packet is None or not packet.size:
                continue
            if packet.pts is None or not (group or packet.is_keyframe) or size_bytes > MAX_GROUP_BYTES:
                raise Damaged(self.path, "it cannot be read in groups")
            if packet.is_keyframe and group:
                yield group, packet.pts
                group, size_bytes = [], 0
            group.append(packet)
            size_bytes += packet.size
        if group:
            yield group, None

    def _choose(self, stamps: list[int], next_key: int | None) -> dict[int, int]:
        """The stamps of the frames to show, each with the stamp from which to show it."""
        self._origin = stamps[0] if self._origin is None else self._origin
        end = max(self.end_stamp if next_key is None else next_key, stamps[0] + 1)
        rounding = ROUNDING_SECONDS / self.tick
        chosen: dict[int, int] = {}
        while (due := self._origin + self._taken * self.step) + rounding < end:
            to_key, to_next_key = due - stamps[0], math.inf if next_key is None else next_key - due
            snaps = self.snaps and min(to_key, to_next_key) <= self.step / 2
            if snaps and to_next_key < to_key:
                break  # the next group takes this step
            stamp = stamps[0 if snaps else max(bisect.bisect_right(stamps, due + rounding) - 1, 0)]
            chosen.setdefault(stamp, min(stamp, math.floor(due)))
            self._taken += 1
        return chosen

    def _decode_group(self, group: list[av.Packet], chosen: dict[int, int]) -> Iterator[Decoded]:
        if not chosen:
            return
        last = max(index for index, packet in enumerate(group) if packet.pts in chosen)
        needed = [packet for packet in group[: last + 1] if _stamp(packet) >= _stamp(group[0])]
        codec = self.stream.codec_context
        for packet in [*needed, None]:
            if packet is not None:
                codec.skip_frame = "DEFAULT" if packet.pts in chosen else "NONREF"
            for frame in self._decode(packet):
                if frame.is_corrupt:
                    self._damage("a frame is damaged")
                if frame.pts in chosen:
                    yield Decoded(frame, chosen.pop(frame.pts), 0)
        codec.flush_buffers()  # the next group starts as after a seek
        if chosen:
            self._damage("a frame is missing")


def _stamp(packet: av.Packet) -> int:
    return packet.pts or 0
