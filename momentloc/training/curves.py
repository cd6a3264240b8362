"""Writing a run's loss and validation curves in the format that TensorBoard reads.

An event file is a series of TFRecords, each of which holds one `Event` protocol buffer. Scalars need only a few of
its fields, so they are encoded here, and training does not depend on TensorBoard.
"""

import struct
import time
from collections.abc import Mapping
from pathlib import Path

# The key of each protocol buffer field: its number times eight, plus its wire type.
EVENT_WALL_TIME = b"\x09"  # field 1, a double
EVENT_STEP = b"\x10"  # field 2, a varint
EVENT_FILE_VERSION = b"\x1a"  # field 3, a string
EVENT_SUMMARY = b"\x2a"  # field 5, a message
SUMMARY_VALUE = b"\x0a"  # field 1, a repeated message
VALUE_TAG = b"\x0a"  # field 1, a string
VALUE_NUMBER = b"\x15"  # field 2, a float

FILE_VERSION = b"brain.Event:2"
CRC32C_POLYNOMIAL = 0x82F63B78
CRC_MASK = 0xA282EAD8  # TFRecord adds this to a rotated checksum
UINT32_MAX = 0xFFFFFFFF


class CurveWriter:
    """A new event file in a folder. TensorBoard joins a folder's files, so a resumed run continues its curves."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        # TensorBoard reads the files that have "tfevents" in their names, in the order of those names.
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._append_event(EVENT_FILE_VERSION + _with_length(FILE_VERSION))

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        """Add a point to each of the named curves."""
        summary = b""
        for name, number in scalars.items():
            value = VALUE_TAG + _with_length(name.encode()) + VALUE_NUMBER + struct.pack("<f", number)
            summary += SUMMARY_VALUE + _with_length(value)
        self._append_event(EVENT_STEP + _varint(step) + EVENT_SUMMARY + _with_length(summary))

    def _append_event(self, fields: bytes) -> None:
        event = EVENT_WALL_TIME + struct.pack("<d", time.time()) + fields
        length = struct.pack("<Q", len(event))
        with self.path.open("ab") as file:
            file.write(length + _checksum(length) + event + _checksum(event))


def _with_length(content: bytes) -> bytes:
    return _varint(len(content)) + content


def _varint(number: int) -> bytes:
    """Encode a number seven bits to a byte, lowest first. A byte's top bit says that another follows."""
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(0x80 | (number & 0x7F))
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _checksum(content: bytes) -> bytes:
    """Return TFRecord's masked CRC-32C."""
    crc = _crc32c(content)
    rotated = (crc >> 15) | (crc << 17)
    return struct.pack("<I", (rotated + CRC_MASK) & UINT32_MAX)


def _crc32c(content: bytes) -> int:
    crc = UINT32_MAX
    for byte in content:
        crc ^= byte
        for _ in range(8):
            lowest_bit = crc & 1
            crc >>= 1
            if lowest_bit:
                crc ^= CRC32C_POLYNOMIAL
    return crc ^ UINT32_MAX
