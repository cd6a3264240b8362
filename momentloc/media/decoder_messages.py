"""What a decoder's parent and child say to each other. Pixels go through shared memory instead.

The parent sends a job. The child answers with any number of Alive and Block, and then with Done or Failed.
"""

import pickle
import socket
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from momentloc.media.alike import Anchor
from momentloc.media.pieces import Piece, Seam
from momentloc.recipes import Resize

AHEAD_BYTES = 64 << 20  # of the frames that a child may hold while it waits for its Turn


@dataclass(frozen=True)
class Request:
    """How to sample a video's frames."""

    fps: Fraction
    resize: Resize
    decoder: str = "pyav"
    first_seconds: float = 0  # read only this much of the video; 0 for all of it
    stall_seconds: float = 60  # a child that is silent for this long is stopped
    salvage: bool = False  # step over damage instead of failing
    skip_alike: bool = False  # a frame that is like the last one sent comes as a repeat of it
    sparse: bool = False  # decode only the frames that are needed, where the file allows

    @property
    def frames_ahead(self) -> int:
        return max(AHEAD_BYTES // (self.resize.crop**2 * 3), 1)


@dataclass(frozen=True)
class Findings:
    """What reading a video to its end showed."""

    duration_seconds: float = 0
    lost_seconds: tuple[tuple[float, float], ...] = ()  # damaged spans that were stepped over
    hdr: bool = False
    recorded: float | None = None  # seconds since 1970, where the file says


@dataclass(frozen=True)
class DecodingJob:
    path: Path
    request: Request


@dataclass(frozen=True)
class Hash(DecodingJob):
    """Its result is the file's SHA-256."""


@dataclass(frozen=True)
class FindCuts(DecodingJob):
    """Its result is a list of Cut."""

    wanted_pieces: int


@dataclass(frozen=True)
class Decode(DecodingJob):
    """Its result is a PieceEnd. The child starts at once, but sends no frame before its Turn."""

    piece: Piece


@dataclass(frozen=True)
class Turn:
    """The parent is ready for the frames. Which of them are alike depends on all the earlier ones, hence the anchor."""

    anchor: Anchor


@dataclass(frozen=True)
class Freed:
    """The parent has finished with the oldest block."""


@dataclass(frozen=True)
class Alive:
    """The child is not stuck."""


@dataclass(frozen=True)
class Block:
    """A block of the shared memory holds the next frames."""

    index: int
    digests: list[bytes | None]  # of each sample's pixels; None for a repeat of the sample before, which takes no room
    share_done: float  # of the whole video; it stays 0 if the video declares no length


@dataclass(frozen=True)
class PieceEnd:
    findings: Findings
    start_seam: Seam | None
    end_seam: Seam | None
    anchor: Anchor  # for the next piece


@dataclass(frozen=True)
class Done:
    result: Any


@dataclass(frozen=True)
class Failed:
    reason: str


class Channel:
    """One end of a pair of sockets. It raises TimeoutError if the socket has a timeout, and EOFError once it is cut."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._reader = end.makefile("rb")

    def send(self, message: object) -> None:
        try:
            self.socket.sendall(pickle.dumps(message))
        except ConnectionError as error:
            raise EOFError from error

    def receive(self) -> Any:
        with suppress(ConnectionError, pickle.UnpicklingError):  # The other end died within a message.
            return pickle.load(self._reader)
        raise EOFError

    def close(self) -> None:
        self._reader.close()
        self.socket.close()
