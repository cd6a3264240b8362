"""Spreads a long video over the decoders that have no video of their own.

They take its pieces in turn, and each decodes ahead while the earlier pieces are read. So the frames arrive in order,
exactly as one decoder would give them.
"""

import queue
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from momentloc.media.container import VideoError
from momentloc.media.cuts import Cut
from momentloc.media.decoder_process import DecoderProcess, Frame, Reading, Request
from momentloc.media.pieces import Piece, Seam

PIECES_PER_DECODER = 8  # With more, the decoders finish closer together.
PIECES_WHEN_ALONE = 8  # A decoder with no help takes this many as one, and then looks for help again.


class DecoderTeam:
    """A worker's decoders. Each belongs to one thread, until that thread declares it spare."""

    def __init__(self, size: int) -> None:
        self.decoders = [DecoderProcess() for _ in range(size)]
        self._spare: queue.SimpleQueue[DecoderProcess] = queue.SimpleQueue()

    def close(self) -> None:
        for decoder in self.decoders:
            decoder.close()

    def declare_spare(self, decoder: DecoderProcess) -> None:
        self._spare.put(decoder)

    def assign(self, count: int) -> list[DecoderProcess]:
        """Begin a run, with a decoder for each of `count` threads. The others are spare from the start."""
        self._spare = queue.SimpleQueue()
        for decoder in self.decoders[count:]:
            self.declare_spare(decoder)
        return self.decoders[:count]

    def cuts(self, own: DecoderProcess, path: Path, request: Request) -> list[Cut]:
        """Where to cut a video. There is nowhere if it is to be decoded in one piece."""
        if len(self.decoders) == 1 or request.decoder != "pyav" or request.first_seconds:
            return []
        return own.cuts(path, request, PIECES_PER_DECODER * len(self.decoders))

    def frames(
        self, own: DecoderProcess, path: Path, request: Request, cuts: list[Cut], reading: Reading
    ) -> Generator[Frame, None, None]:
        """Yield a video's frames. With cuts, a VideoError says only that the video must be read without them."""
        if cuts:  # What is lost to damage depends on all that came before, so a piece does not salvage.
            request = replace(request, salvage=False)
        piece_ends: deque[Cut | None] = deque([*cuts, None])
        next_start: Cut | None = None
        idle = [own]
        borrowed: list[DecoderProcess] = []
        busy: deque[DecoderProcess] = deque()  # in the order of their pieces
        seam: Seam | None = None
        saw_hdr = False
        try:
            while piece_ends or busy:
                helpers = self._borrow(len(piece_ends) - len(idle))
                borrowed += helpers
                idle += helpers
                while idle and piece_ends:
                    piece = _take_piece(next_start, piece_ends, 1 if borrowed else PIECES_WHEN_ALONE)
                    next_start = piece.end
                    busy.append(idle.pop(0))
                    busy[-1].begin(path, request, piece)

                decoder = busy.popleft()
                end = yield from decoder.receive(path, reading)
                idle.append(decoder)
                is_last = not piece_ends and not busy
                if end.start_seam != seam or not (end.end_seam or is_last):
                    raise VideoError(path, "its pieces do not join")
                seam = end.end_seam
                saw_hdr |= end.findings.hdr
            reading.findings = replace(reading.findings, hdr=saw_hdr)
        finally:
            for decoder in busy:
                decoder.close()
            for decoder in borrowed:
                self.declare_spare(decoder)

    def _borrow(self, most: int) -> list[DecoderProcess]:
        helpers: list[DecoderProcess] = []
        with suppress(queue.Empty):
            while len(helpers) < most:
                helpers.append(self._spare.get_nowait())
        return helpers


def _take_piece(start: Cut | None, piece_ends: deque[Cut | None], count: int) -> Piece:
    """The next `count` pieces as one."""
    taken = [piece_ends.popleft() for _ in range(min(count, len(piece_ends)))]
    return Piece(start, taken[-1])
