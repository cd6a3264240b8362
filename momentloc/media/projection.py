"""Carries the projection of a 360-degree video into an MP4 file, in the boxes of Google's Spherical Video V2.

PyAV reads a projection, but has no way to give one to a stream that it encodes.
"""

import struct
from dataclasses import dataclass
from pathlib import Path

import av

from momentloc.media import mp4_boxes
from momentloc.media.mp4_boxes import pack

# The numbers of FFmpeg's AVSphericalProjection.
EQUIRECTANGULAR = 0
CUBEMAP = 1
EQUIRECTANGULAR_TILE = 2
HALF_EQUIRECTANGULAR = 3
RECTILINEAR = 4  # an ordinary flat picture
WRITABLE = (EQUIRECTANGULAR, CUBEMAP, EQUIRECTANGULAR_TILE, HALF_EQUIRECTANGULAR)

MAPPING = struct.Struct("=4i5I")  # FFmpeg's AVSphericalMapping
STEREO_MODES = {1: 2, 2: 1}  # From FFmpeg's numbers for side by side and for top and bottom, to those of the box.
QUARTER = 1 << 30  # Bounds are shares of the sphere, in 32 bits.
VERSION_AND_FLAGS = bytes(4)
DESCRIPTIONS = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")  # of the first track
PICTURE_DESCRIPTION = (*DESCRIPTIONS, b"avc1")
MESH = (b"sv3d", b"proj", b"mshp")  # within a description


@dataclass(frozen=True)
class Projection:
    """How a picture is wrapped around the viewer."""

    kind: int
    pose: tuple[int, int, int]  # yaw, pitch and roll, in 65,536ths of a degree
    bounds: tuple[int, int, int, int]  # how much of the sphere is left out at the top, bottom, left and right
    padding: int  # around each face of a cube, in pixels
    stereo_mode: int  # 0 for one picture

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Projection | None":
        """None for a flat picture."""
        mapping = frame.side_data.get("SPHERICAL")
        if not mapping:
            return None
        kind, yaw, pitch, roll, left, top, right, bottom, padding = MAPPING.unpack_from(bytes(mapping))
        if kind == RECTILINEAR:
            return None
        bounds = (0, 0, QUARTER, QUARTER) if kind == HALF_EQUIRECTANGULAR else (top, bottom, left, right)
        stereo = frame.side_data.get("STEREO3D")
        packing = struct.unpack_from("=i", bytes(stereo))[0] if stereo else 0
        return cls(kind, (yaw, pitch, roll), bounds, padding, STEREO_MODES.get(packing, 0))

    @property
    def is_writable(self) -> bool:
        return self.kind in WRITABLE

    def add_to(self, path: Path) -> None:
        """The file's first track must be H.264, and its index must follow its samples."""
        with path.open("r+b") as file:
            mp4_boxes.append(file, PICTURE_DESCRIPTION, self._boxes())

    def _boxes(self) -> bytes:
        if self.kind == CUBEMAP:
            shape = pack(b"cbmp", VERSION_AND_FLAGS + struct.pack(">2I", 0, self.padding))  # 0 is the only layout
        else:
            shape = pack(b"equi", VERSION_AND_FLAGS + struct.pack(">4I", *self.bounds))
        pose = pack(b"prhd", VERSION_AND_FLAGS + struct.pack(">3i", *self.pose))
        writer = pack(b"svhd", VERSION_AND_FLAGS + b"momentloc\0")
        stereo = pack(b"st3d", VERSION_AND_FLAGS + bytes([self.stereo_mode]))
        return stereo + pack(b"sv3d", writer + pack(b"proj", pose + shape))


def has_mesh(path: Path) -> bool:
    """VR180 cameras describe their lenses with a mesh, which FFmpeg skips."""
    with path.open("rb") as file:
        return any(mp4_boxes.find(file, [*DESCRIPTIONS, codec, *MESH]) for codec in mp4_boxes.PICTURE_CODECS)
