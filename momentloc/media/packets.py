"""Packets to frames: find damage, and either stop at it or step over it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.errors import first_line
from momentloc.media.container import MAX_SECONDS, VideoError, is_broadcast


class Damaged(VideoError):
    """Damage that salvaging would step over."""


@dataclass(frozen=True)
class Decoded:
    frame: av.VideoFrame
    stamp: int | None
    missed: int  # frames lost to damage just before this one


class FrameReader:
    def __init__(self, path: Path, container: InputContainer, stream: VideoStream, salvage: bool) -> None:
        self.path, self.container, self.stream, self.salvage = path, container, stream, salvage
        self.missed = 0  # since the last good frame
        self.missing_seconds = 0.0  # that the file declares beyond its last packet
        self.end_stamp = 0  # of the last frame, where a reader leaves frames out
        self._reached_seconds = 0.0
        self._started = self._awaiting_key_packet = self._awaiting_key_frame = False

    def __iter__(self) -> Iterator[Decoded]:
        for packet in self._packets():
            for frame in self._decode(packet):
                if frame.is_corrupt:
                    self._damage(f"damaged near {self._reached_seconds:.1f} s")
                    self._awaiting_key_frame = True
                elif frame.key_frame:
                    self._awaiting_key_frame = False
                if self._awaiting_key_frame:  # it is predicted from a damaged frame
                    self.missed += 1
                    continue
                self._started = True
                missed, self.missed = self.missed, 0
                yield Decoded(frame, frame.pts, missed)
        self._check_declared_length()

    def _packets(self) -> Iterator[av.Packet | None]:
        try:
            for packet in self.container.demux():
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None and packet.time_base and packet.stream.type != "data":
                    end_seconds = float((stamp + (packet.duration or 0)) * packet.time_base)
                    self._reached_seconds = max(self._reached_seconds, end_seconds)
                if packet.stream.index == self.stream.index:
                    yield packet
        except av.FFmpegError as error:
            self._damage(f"damaged near {self._reached_seconds:.1f} s ({first_line(error)})")
            yield None  # drains the decoder

    def _decode(self, packet: av.Packet | None) -> Iterator[av.VideoFrame]:
        if self._awaiting_key_packet and packet is not None and packet.size and not packet.is_keyframe:
            self.missed += 1
            return
        self._awaiting_key_packet = False
        try:
            yield from self.stream.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, av.InvalidDataError) and is_broadcast(self.container) and not self._started:
                return  # a recording may begin between key frames
            self._damage(f"damaged near {self._reached_seconds:.1f} s ({first_line(error)})")
            yield from self._restart_decoder()
            self.missed += 1
            self._awaiting_key_packet = True

    def _restart_decoder(self) -> list[av.VideoFrame]:
        """Returns the frames that it still held, which precede the damage."""
        try:
            return self.stream.decode(None)
        except av.FFmpegError:
            return []
        finally:
            self.stream.codec_context.flush_buffers()

    def _check_declared_length(self) -> None:
        """Truncation raises nothing. Sound counts, since it may rightly outlast the picture.

        Data does not: a camera's timecode track is one packet that lasts for the whole video.
        """
        container, stream, reached = self.container, self.stream, self._reached_seconds
        declared = (container.duration or 0) / av.time_base
        media = [track for track in container.streams if track.type != "data"]
        if container.streams.data and all(track.duration for track in media):
            declared = min(declared, max(float((track.duration or 0) * (track.time_base or 0)) for track in media))
        if container.format.name == "avi" and stream.time_base:  # FFmpeg shortens the duration of a cut AVI
            header = float(stream.frames * stream.time_base)
            declared = header if header < MAX_SECONDS else 0
        slack = max(0.5, 0.01 * declared, 2 / float(stream.average_rate or 25))
        unstamped = av.format.Flags(container.format.flags) & av.format.Flags.no_timestamps  # its length is a guess
        if not is_broadcast(container) and not unstamped and reached < declared - slack:
            self._damage(f"truncated: it ends at {reached:.1f} s of {declared:.1f} s")
            self.missing_seconds = declared - reached

    def _damage(self, reason: str) -> None:
        if not self.salvage:
            raise Damaged(self.path, reason)
