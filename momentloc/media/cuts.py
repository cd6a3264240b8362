"""Finds the places at which a video can be cut into pieces that decode without each other."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from momentloc.media import sparse
from momentloc.media.container import duration_seconds, open_video

SHORTEST_VIDEO_SECONDS = 60  # A shorter video is done before another decoder has started.
# Each piece costs an opening of the file, and up to two samples that are decoded twice.
SHORTEST_PIECE_SECONDS = 15
FEWEST_PIECE_SAMPLES = 30


@dataclass(frozen=True)
class Cut:
    """A key frame after which no frame is predicted from an earlier one. Stamps are in ticks of the time base."""

    seek_stamp: int  # a forward seek to this finds the key frame
    key_stamp: int
    key_seconds: Fraction  # on the file's own clock


@dataclass(frozen=True)
class _UnitFormat:
    """How to read the types of the NAL units in a packet, as MP4 and Matroska store them (ISO/IEC 14496-15)."""

    length_size_at: int  # the byte of the codec's extradata that gives the size of each unit's length
    type_shift: int
    type_mask: int
    picture_types: range
    clean_types: range


UNIT_FORMATS = {
    # Only an IDR picture is clean. H.264's other key frames open a group, or begin a gradual refresh.
    "h264": _UnitFormat(4, type_shift=0, type_mask=31, picture_types=range(1, 6), clean_types=range(5, 6)),
    # No picture that is shown after a BLA, IDR or CRA picture may depend on one before it, even in an open group.
    "hevc": _UnitFormat(21, type_shift=1, type_mask=63, picture_types=range(32), clean_types=range(16, 22)),
}
INTRA_CODECS = ("prores", "mjpeg", "dnxhd")  # Every frame stands alone.


def find(path: Path, fps: Fraction, wanted_pieces: int, most_piece_samples: int) -> Iterator[Cut]:
    """Yield evenly spaced cuts in order. A short video has none, nor has one whose key frames cannot be trusted."""
    with open_video(path) as (container, stream), suppress(av.FFmpegError):
        video_seconds = duration_seconds(container)
        is_trusted = sparse.is_trusted(container, stream)
        if video_seconds < SHORTEST_VIDEO_SECONDS or not is_trusted or not stream.time_base:
            return
        wanted_seconds = max(video_seconds / wanted_pieces, SHORTEST_PIECE_SECONDS)
        piece_samples = max(min(wanted_seconds * fps, most_piece_samples), FEWEST_PIECE_SAMPLES)
        piece_ticks = max(round(piece_samples / fps / stream.time_base), 1)
        last_cut_stamp = stream.start_time or 0
        container.seek(last_cut_stamp, stream=stream)  # Matroska reads its index at the first seek.
        if not len(stream.index_entries):
            return
        # Past the index, each seek would read the file from its start. The margin leaves the last piece some frames.
        latest_stamp = stream.index_entries[len(stream.index_entries) - 1].timestamp - piece_ticks // 4

        seek_stamp = last_cut_stamp + piece_ticks
        while seek_stamp < latest_stamp:
            packet = _packet_after(container, stream, seek_stamp)
            if packet.pts is not None and last_cut_stamp < packet.pts < latest_stamp and _is_clean(packet, stream):
                yield Cut(seek_stamp, packet.pts, packet.pts * stream.time_base)
                last_cut_stamp = packet.pts
            seek_stamp = max(seek_stamp, packet.pts or 0) + piece_ticks


def _packet_after(container: InputContainer, stream: VideoStream, seek_stamp: int) -> av.Packet:
    container.seek(seek_stamp, stream=stream, backward=False)
    return next(container.demux(stream))


def _is_clean(packet: av.Packet, stream: VideoStream) -> bool:
    """A container's mark is not enough, because it is also put on frames that others reach across."""
    codec = stream.codec_context
    if not packet.is_keyframe or packet.is_discard:
        return False
    if codec.name in INTRA_CODECS:
        return True
    units = UNIT_FORMATS[codec.name]
    configuration = codec.extradata or b""
    if len(configuration) <= units.length_size_at or configuration[0] != 1:
        return False
    length_bytes = (configuration[units.length_size_at] & 3) + 1
    data = bytes(packet)
    position = 0
    while position + length_bytes < len(data):
        unit_type = data[position + length_bytes] >> units.type_shift & units.type_mask
        if unit_type in units.picture_types:
            return unit_type in units.clean_types
        position += length_bytes + int.from_bytes(data[position : position + length_bytes])
    return False
