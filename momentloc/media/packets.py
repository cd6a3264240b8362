"""A reader that decodes a stream's packets to frames, and either stops at damage or steps over it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.errors import first_line
from momentloc.media import transparency
from momentloc.media.container import (
    FALLBACK_FPS,
    MAX_SECONDS,
    VideoError,
    duration_seconds,
    is_broadcast,
    packet_stamp,
)

# A file counts as truncated when it ends earlier than it declares by more than the largest of these three.
SLACK_SECONDS = 0.5
SLACK_SHARE = 0.01
SLACK_FRAMES = 2


class Damaged(VideoError):
    """Damage that salvaging would step over."""


@dataclass(frozen=True)
class Decoded:
    """A frame as it comes from the decoder."""

    frame: av.VideoFrame
    stamp: int | None  # its time, in ticks of the stream's time base
    missed: int  # how many frames were lost to damage just before this one


class FrameReader:
    """Yields a stream's good frames. At damage it raises Damaged, or with `salvage` skips to the next key frame."""

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream, salvage: bool) -> None:
        self.path = path
        self.container = container
        self.stream = stream
        self.codec = transparency.decoder_of(stream)
        self.salvage = salvage
        self.missed = 0  # frames lost since the last good one
        self.missing_seconds = 0.0  # what the file declares beyond its last packet
        self.end_stamp = 0  # where the last frame ends; only a reader that leaves frames out sets it
        self._reached_seconds = 0.0
        self._started = False
        self._expected_stamp: int | None = None  # of the packet that a jump is to land on
        self._awaiting_key_packet = False
        self._awaiting_key_frame = False

    def __iter__(self) -> Iterator[Decoded]:
        for packet in self._packets():
            for frame in self._decode(packet):
                if frame.is_corrupt:
                    self._report_damage(f"damaged near {self._reached_seconds:.1f} s")
                    self._awaiting_key_frame = True
                elif frame.key_frame:
                    self._awaiting_key_frame = False
                if self._awaiting_key_frame:  # This frame is damaged, or is predicted from one that is.
                    self.missed += 1
                    continue
                self._started = True
                decoded = Decoded(frame, frame.pts, self.missed)
                self.missed = 0
                yield decoded
        self._check_declared_length()

    def jump(self, seek_stamp: int, key_stamp: int) -> None:
        """After at least one frame, seek forward to a known key frame. The next iteration starts there."""
        self.container.seek(seek_stamp, stream=self.stream, backward=False)
        self._expected_stamp = key_stamp

    def _packets(self) -> Iterator[av.Packet | None]:
        """The video stream's packets. The other streams are read only to see how far the file reaches."""
        try:
            for packet in self.container.demux():
                stamp = packet_stamp(packet)
                if stamp is not None and packet.time_base and packet.stream.type != "data":
                    end_stamp = stamp + (packet.duration or 0)
                    end_seconds = float(end_stamp * packet.time_base)
                    self._reached_seconds = max(self._reached_seconds, end_seconds)
                if packet.stream.index == self.stream.index:
                    if self._expected_stamp not in (None, packet.pts):
                        raise VideoError(self.path, "a seek missed its key frame")
                    self._expected_stamp = None
                    yield packet
        except av.FFmpegError as error:
            self._report_damage(f"damaged near {self._reached_seconds:.1f} s ({first_line(error)})")
            yield None  # This makes the decoder give up the frames that it still holds.

    def _decode(self, packet: av.Packet | None) -> Iterator[av.VideoFrame]:
        if self._awaiting_key_packet and packet is not None and packet.size and not packet.is_keyframe:
            self.missed += 1
            return
        self._awaiting_key_packet = False
        try:
            yield from self.codec.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, av.InvalidDataError) and is_broadcast(self.container) and not self._started:
                return  # A recording of a broadcast may begin between key frames, which is not damage.
            self._report_damage(f"damaged near {self._reached_seconds:.1f} s ({first_line(error)})")
            yield from self._restart_decoder()
            self.missed += 1
            self._awaiting_key_packet = True

    def _restart_decoder(self) -> list[av.VideoFrame]:
        """Returns the frames that the decoder still held, which precede the damage."""
        try:
            return self.codec.decode(None)
        except av.FFmpegError:
            return []
        finally:
            self.codec.flush_buffers()

    def _check_declared_length(self) -> None:
        """FFmpeg raises nothing for a truncated file, so compare how far we read with the declared length."""
        flags = av.format.Flags(self.container.format.flags)
        if is_broadcast(self.container) or flags & av.format.Flags.no_timestamps:
            return  # FFmpeg only guesses the length of such a file.
        declared_seconds = self._declared_seconds()
        fps = float(self.stream.average_rate or FALLBACK_FPS)
        slack_seconds = max(SLACK_SECONDS, SLACK_SHARE * declared_seconds, SLACK_FRAMES / fps)
        if self._reached_seconds < declared_seconds - slack_seconds:
            self._report_damage(f"truncated: it ends at {self._reached_seconds:.1f} s of {declared_seconds:.1f} s")
            self.missing_seconds = declared_seconds - self._reached_seconds

    def _declared_seconds(self) -> float:
        """The length that the file declares for its picture and its sound, which may rightly outlast the picture.

        Data streams do not count, because a camera's timecode track is one packet that lasts for the whole video.
        """
        container = self.container
        if container.format.name == "avi" and self.stream.time_base:
            # FFmpeg shortens the duration of a truncated AVI, but the header's count of frames stays.
            header_seconds = float(self.stream.frames * self.stream.time_base)
            return header_seconds if header_seconds < MAX_SECONDS else 0
        declared_seconds = duration_seconds(container)
        tracks = [track for track in container.streams if track.type != "data"]
        if container.streams.data and all(track.duration for track in tracks):
            longest_seconds = max(float((track.duration or 0) * (track.time_base or 0)) for track in tracks)
            return min(declared_seconds, longest_seconds)
        return declared_seconds

    def _report_damage(self, reason: str) -> None:
        if not self.salvage:
            raise Damaged(self.path, reason)
