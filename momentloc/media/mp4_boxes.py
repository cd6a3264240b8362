"""Finds the boxes of an MP4 or MOV file (ISO/IEC 14496-12), for the few fields that PyAV does not pass on."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

HEADER_BYTES = 8
# Two sizes have a meaning of their own.
TO_THE_END = 0
LONG_SIZE_FOLLOWS = 1
PICTURE_CODECS = (b"avc1", b"avc3", b"hvc1", b"hev1", b"vp09", b"av01")
FIELD_BYTES = {b"stsd": 8} | dict.fromkeys(PICTURE_CODECS, 78)  # what a box holds before the boxes inside it


@dataclass(frozen=True)
class Box:
    """Places are in bytes from the start of the file."""

    kind: bytes
    start: int
    body_start: int
    end: int


def find(file: BinaryIO, kinds: Sequence[bytes]) -> list[Box]:
    """The first box of each kind, each inside the one before. Empty if one of them is missing."""
    boxes = []
    start = 0
    end = file.seek(0, os.SEEK_END)
    for kind in kinds:
        box = next((box for box in _between(file, start, end) if box.kind == kind), None)
        if box is None:
            return []
        boxes.append(box)
        start = box.body_start + FIELD_BYTES.get(kind, 0)
        end = box.end
    return boxes


def pack(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", HEADER_BYTES + len(body), kind) + body


def append(file: BinaryIO, kinds: Sequence[bytes], data: bytes) -> None:
    """Add to the end of a nested box. All that follows moves, so the file's samples must come before it."""
    boxes = find(file, kinds)
    place = boxes[-1].end
    file.seek(place)
    rest = file.read()
    file.seek(place)
    file.write(data + rest)
    for box in boxes:
        file.seek(box.start)
        file.write(struct.pack(">I", box.end - box.start + len(data)))


def _between(file: BinaryIO, start: int, end: int) -> Iterator[Box]:
    while start + HEADER_BYTES <= end:
        file.seek(start)
        size = int.from_bytes(file.read(4))
        kind = file.read(4)
        if size == LONG_SIZE_FOLLOWS:
            size = int.from_bytes(file.read(8))
        elif size == TO_THE_END:
            size = end - start
        if size < HEADER_BYTES:
            return
        yield Box(kind, start, file.tell(), min(start + size, end))
        start += size
