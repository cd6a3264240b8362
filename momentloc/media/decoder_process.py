"""Decoding in a child process, so that a hang or a crash in a codec can be stopped and survived."""

import os
import socket
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from momentloc.media import decoder_child, shared_frames
from momentloc.media import decoder_messages as messages
from momentloc.media.alike import Anchor
from momentloc.media.container import VideoError
from momentloc.media.cuts import Cut
from momentloc.media.decoder_child import DECODERS
from momentloc.media.decoder_messages import Findings, Request
from momentloc.media.pieces import Piece

__all__ = ["DECODERS", "DecoderLost", "DecoderProcess", "Findings", "Frame", "Reading", "Request"]

START_SECONDS = 120  # how long the parent waits for a new child to be ready


class DecoderLost(Exception):
    """The child hung or died. Unlike a VideoError, this may not happen again."""


class Frame(NamedTuple):
    digest: bytes  # of its pixels
    pixels: np.ndarray  # [side, side, 3] RGB bytes


class Reading:
    """How far one pass over a video has got. It is handed from each piece to the next."""

    def __init__(self) -> None:
        self.share_done = 0.0  # It stays 0 if the video declares no length.
        self.last_frame: Frame | None = None
        self.anchor = Anchor()
        self.findings = Findings()  # complete once the last piece has been read


class DecoderProcess:
    """The parent's end of one child, which is started on first use and does one job at a time.

    Whatever waits for the child raises VideoError or DecoderLost.
    """

    def __init__(self) -> None:
        self.findings = Findings()  # of the video that `frames` last read to its end
        self._child: _Child | None = None

    def frames(self, path: Path, request: Request) -> Iterator[np.ndarray]:
        """Yield the sampled frames of a whole video as `[side, side, 3]` RGB bytes."""
        reading = Reading()
        self.begin(path, request, Piece())
        with closing(self.receive(path, reading)) as frames:
            for frame in frames:
                yield frame.pixels
        self.findings = reading.findings

    def begin(self, path: Path, request: Request, piece: Piece) -> None:
        """Start decoding a piece, without waiting for it. Either `receive` or `close` must follow."""
        self._send(messages.Decode(path.absolute(), request, piece))

    def receive(self, path: Path, reading: Reading) -> Generator[Frame, None, messages.PieceEnd]:
        """Yield the frames of the piece that was begun, which must be the next one of this reading."""
        with self._conversation() as child:
            child.channel.send(messages.Turn(reading.anchor))
            while isinstance(answer := child.answer(), messages.Block):
                reading.share_done = answer.share_done
                images = iter(child.take(answer))
                for digest in answer.digests:
                    if digest is not None:
                        reading.last_frame = Frame(digest, next(images))
                    assert reading.last_frame
                    yield reading.last_frame
        end: messages.PieceEnd = _result(path, answer)
        reading.anchor = end.anchor
        reading.findings = end.findings
        return end

    def cuts(self, path: Path, request: Request, wanted_pieces: int) -> list[Cut]:
        return self._ask(messages.FindCuts(path.absolute(), request, wanted_pieces))

    def sha256(self, path: Path, request: Request) -> str:
        return self._ask(messages.Hash(path.absolute(), request))

    def close(self) -> None:
        child = self._child
        self._child = None
        if child:
            child.stop()

    def _ask(self, job: messages.DecodingJob) -> Any:
        self._send(job)
        with self._conversation() as child:
            answer = child.answer()
        return _result(job.path, answer)

    def _send(self, job: messages.DecodingJob) -> None:
        side = job.request.resize.crop
        if self._child is None or self._child.side != side:
            self.close()
            self._child = _Child(side)
        with self._conversation() as child:
            child.set_stall_seconds(job.request.stall_seconds)
            child.channel.send(job)

    @contextmanager
    def _conversation(self) -> Iterator["_Child"]:
        child = self._child
        if child is None:
            raise DecoderLost("the decoder was closed")
        finished = False
        try:
            yield child
            finished = True
        except TimeoutError as error:
            raise DecoderLost(f"the decoder gave no frame for {child.channel.socket.gettimeout():g} s") from error
        except EOFError as error:
            raise DecoderLost(f"the decoder crashed (exit code {child.process.wait()})") from error
        finally:
            if not finished:  # The rest of this answer would be taken for the next one.
                self.close()


def _result(path: Path, answer: messages.Done | messages.Failed) -> Any:
    if isinstance(answer, messages.Failed):
        raise VideoError(path, answer.reason)
    return answer.result


class _Child:
    """A running child, with the channel and the memory that lead to it."""

    def __init__(self, side: int) -> None:
        self.side = side
        # The package may be in a clone that is not installed.
        package_home = str(Path(__file__).parents[2])
        our_end, its_end = socket.socketpair()
        its_end.setblocking(True)  # The program may have set a default timeout for sockets.
        self.channel = messages.Channel(our_end)
        with its_end, shared_frames.new_file(side) as memory:
            self._blocks = shared_frames.map_blocks(memory.fileno(), side)
            program = (
                f"import sys; sys.path.append(sys.argv[1]); from {decoder_child.__name__} import serve; "
                f"serve({memory.fileno()}, {side})"
            )
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, package_home],
                stdin=its_end.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=[memory.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Only the parent is to handle Ctrl-C.
            )
        self._is_ready = False
        self._stall_seconds: float = START_SECONDS
        our_end.settimeout(START_SECONDS)

    def set_stall_seconds(self, stall_seconds: float) -> None:
        """How long the child may be silent, once it has started."""
        self._stall_seconds = stall_seconds
        if self._is_ready:
            self.channel.socket.settimeout(stall_seconds)

    def answer(self) -> Any:
        """The next message that is more than a sign of life."""
        while isinstance(message := self.channel.receive(), messages.Alive):
            self._is_ready = True
            self.channel.socket.settimeout(self._stall_seconds)
        return message

    def take(self, block: messages.Block) -> np.ndarray:
        """A copy of the block's frames, as `[frames, side, side, 3]`. The child may then fill it again."""
        frame_count = len(block.digests) - block.digests.count(None)
        images = self._blocks[block.index, :frame_count].copy()
        self.channel.send(messages.Freed())
        return images

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.channel.close()
        self._blocks = np.empty(0, np.uint8)  # This unmaps them now, though a traceback may keep this object.
