"""Takes CEA-608 closed captions out of a video's packets. No picture is decoded."""

import io
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av

from momentloc.media import decoder
from momentloc.media.container import frame_rate, is_broadcast, open_media, open_video, packet_stamp, picture_track

CARRIER_CODECS = ("h264", "hevc", "mpeg2video")
# A video with captions has a block in nearly every frame, even while nothing is said. So a short look finds them.
PROBED_PACKETS = 600
PROBED_BYTES = 4 << 20

# ATSC A/53 puts a block in H.264's and HEVC's SEI messages, and in MPEG-2's user data. A DVD has a form of its own.
A53_BLOCK = re.compile(rb"GA94\x03(?<=\xb5\x00\x31GA94\x03)|GA94\x03(?<=\x00\x01\xb2GA94\x03)")
DVD_BLOCK = re.compile(rb"\x00\x00\x01\xb2CC\x01\xf8.((?:[\xfe\xff]..)+)", re.DOTALL)
COUNT_MASK = 0x1F
# Captions come in triples: a mark and two characters. The first field holds the main language.
FIRST_FIELD = 0xFC
FIELD_MASK = 0x07
PADDING = (b"\x80\x80", b"\x00\x00")
ERASE_SCREEN = b"\xfc\x94\x2c"
# Raw Captions With Time is the simplest format in which FFmpeg takes triples and their times.
RCWT_HEADER = b"\xcc\xcc\xed\xcc\x00\x50\x00\x01\x00\x00\x00"
RCWT_CLUSTER = struct.Struct("<qH")  # milliseconds, and the number of triples that follow


def are_carried(path: Path) -> bool:
    """Whether the opening frames have a place for captions, which may stay empty."""
    with open_media(path) as container, suppress(av.FFmpegError):
        if not can_carry(container):
            return False
        read_bytes = 0
        for packet in islice(container.demux(picture_track(container)), PROBED_PACKETS):
            data = bytes(packet)
            if A53_BLOCK.search(data) or DVD_BLOCK.search(data):
                return True
            read_bytes += len(data)
            if read_bytes > PROBED_BYTES:
                break
    return False


def can_carry(container: av.container.InputContainer) -> bool:
    picture = picture_track(container)
    return picture is not None and picture.codec_context is not None and picture.codec_context.name in CARRIER_CODECS


def extract(path: Path) -> io.BytesIO | None:
    """The captions as an RCWT file, whose time 0 is the video's first frame. None if there are none."""
    timed = sorted(_timed_triples(path), key=lambda item: item[0])  # Frames are stored out of order.
    if not any(triples for _, triples in timed):
        return None
    origin_seconds = next(decoder.decode(path, threads=1, on_loss=decoder.ignore_loss)).origin_seconds
    file = io.BytesIO()
    file.write(RCWT_HEADER)
    for seconds, triples in timed:
        milliseconds = max(round(1000 * (seconds - origin_seconds)), 0)
        for triple in triples or [ERASE_SCREEN]:  # FFmpeg gives a caption once it has left the screen.
            file.write(RCWT_CLUSTER.pack(milliseconds, 1) + triple)
    file.seek(0)
    return file


def _timed_triples(path: Path) -> Iterator[tuple[Fraction, list[bytes]]]:
    """Each packet's time and triples, if it has any. Last comes the video's end, with none."""
    end_seconds = Fraction(0)
    # An error only ends the captions, as it ends the picture.
    with open_video(path) as (container, stream), suppress(av.FFmpegError):
        frame_seconds = 1 / frame_rate(stream)
        for seconds, packet in _timed(container.demux(stream), frame_seconds, is_broadcast(container)):
            end_seconds = max(end_seconds, seconds + frame_seconds)
            if triples := [triple for triple in _triples(bytes(packet)) if _says_something(triple)]:
                yield seconds, triples
    yield end_seconds, []


def _timed(
    packets: Iterable[av.Packet], frame_seconds: Fraction, clock_may_jump: bool
) -> Iterator[tuple[Fraction, av.Packet]]:
    """Where two recordings join, the second goes on from the end of the first, as it does for the decoder."""
    shift_seconds = Fraction(0)
    latest_seconds: Fraction | None = None
    for packet in packets:
        stamp = packet_stamp(packet)
        if stamp is None or not packet.time_base:
            continue
        seconds = stamp * packet.time_base + shift_seconds
        if latest_seconds is None:
            latest_seconds = seconds
        step_seconds = seconds - latest_seconds
        is_steady = -decoder.MAX_BROADCAST_STEP_BACK_SECONDS < step_seconds < decoder.MAX_BROADCAST_GAP_SECONDS
        if clock_may_jump and not is_steady:
            shift_seconds += frame_seconds - step_seconds
            seconds = latest_seconds + frame_seconds
        latest_seconds = max(latest_seconds, seconds)
        yield seconds, packet


def _triples(data: bytes) -> Iterator[bytes]:
    for block in A53_BLOCK.finditer(data):
        count = int.from_bytes(data[block.end() : block.end() + 1]) & COUNT_MASK
        first = block.end() + 2
        for start in range(first, first + 3 * count, 3):
            yield data[start : start + 3]
    for block in DVD_BLOCK.finditer(data):
        # The two fields take turns, and a flag says which begins.
        first_field_begins = data[block.start(1) - 1] & 0x80
        first = block.start(1) + (0 if first_field_begins else 3)
        for start in range(first, block.end(), 6):
            yield bytes([FIRST_FIELD]) + data[start + 1 : start + 3]


def _says_something(triple: bytes) -> bool:
    return len(triple) == 3 and triple[0] & FIELD_MASK == FIRST_FIELD & FIELD_MASK and triple[1:] not in PADDING
