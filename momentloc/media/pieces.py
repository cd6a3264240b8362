"""A piece of a video, and the seams that show whether it joins its neighbours.

A piece holds the frames that start after its first cut, up to and including its last. So the first frame after a cut
is decoded twice: by the piece that it begins, after a seek, and by the piece before, which runs on into it. The pieces
join only if both get the same time, the same colour tags and the same pixels.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from momentloc.media.cuts import Cut
from momentloc.media.decoder import Shown


@dataclass(frozen=True)
class Piece:
    start: Cut | None = None  # None for the start of the video
    end: Cut | None = None  # None for its end


@dataclass(frozen=True)
class Seam:
    """The first frame after a cut."""

    start_seconds: Fraction
    colour_tags: tuple[int, ...]
    digest: bytes  # of its pixels, as they were decoded

    @classmethod
    def of(cls, shown: Shown) -> "Seam":
        frame = shown.frame
        sample_bytes = math.ceil(frame.format.components[0].bits / 8)
        digest = hashlib.sha1()
        for plane in frame.planes:
            padded = np.frombuffer(bytes(plane), np.uint8).reshape(plane.height, plane.line_size)
            digest.update(padded[:, : plane.width * sample_bytes].tobytes())
        colour_tags = frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc
        return cls(shown.start_seconds, colour_tags, digest.digest())


class PieceFilter:
    """Passes on the frames of one piece, and notes its seams."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self.start_seam: Seam | None = None
        self.end_seam: Seam | None = None

    def follow(self, frames: Iterable[Shown]) -> Iterator[Shown]:
        for shown in frames:
            if self.piece.start and not self.start_seam:
                if not _is_after(shown, self.piece.start):
                    continue
                self.start_seam = Seam.of(shown)
            if self.piece.end and _is_after(shown, self.piece.end):
                self.end_seam = Seam.of(shown)
                return
            yield shown


def _is_after(shown: Shown, cut: Cut) -> bool:
    return shown.origin_seconds + shown.start_seconds > cut.key_seconds
