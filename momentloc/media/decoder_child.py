"""The child process of a decoder. It decodes, scales, compares and hashes, so that its parent only has to copy."""

import hashlib
import os
import queue
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from momentloc.errors import first_line
from momentloc.media import cuts, decoder, decord_decoder, shared_frames
from momentloc.media import decoder_messages as messages
from momentloc.media.alike import Anchor
from momentloc.media.container import Header, VideoError
from momentloc.media.decoder import OnLoss, Shown
from momentloc.media.frames import Sampler
from momentloc.media.packets import Damaged
from momentloc.media.pieces import PieceFilter

DECODERS: dict[str, Callable[..., Iterator[Shown]]] = {"pyav": decoder.decode, "decord": decord_decoder.decode}
HEARTBEATS_PER_STALL = 4  # how many times the child sends Alive within the parent's `stall_seconds`
BLOCK_SECONDS = 0.25  # A block that has been filling for this long is sent as it is.
HASH_READ_BYTES = 1 << 20


def serve(memory_descriptor: int, side: int) -> None:
    """The child's main function. Its standard input is a socket, and it does jobs until the parent goes away."""
    os.dup2(2, 1)  # Whatever a codec prints must not end up in the command's output.
    parent = _Parent(messages.Channel(socket.socket(fileno=0)))
    blocks = _BlockWriter(parent, shared_frames.map_blocks(memory_descriptor, side))
    parent.send(messages.Alive())
    while True:
        job = parent.inbox.get()
        if isinstance(job, messages.DecodingJob):  # Otherwise it is the Turn of a job that failed before it.
            parent.stall_seconds = job.request.stall_seconds
            parent.send(_attempt(job, parent, blocks))


class _Parent:
    """The child's end of the channel."""

    def __init__(self, channel: messages.Channel) -> None:
        self.inbox: queue.Queue[object] = queue.Queue()
        self.free_blocks = threading.Semaphore(shared_frames.BLOCKS)
        self.stall_seconds = 0.0
        self._channel = channel
        self._last_sent = time.monotonic()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        try:
            self._channel.send(message)
        except EOFError:
            os._exit(0)
        self._last_sent = time.monotonic()

    def beat(self) -> None:
        """At a low sampling rate, a healthy decoder can work for a long time between two frames that it sends."""
        if time.monotonic() - self._last_sent > self.stall_seconds / HEARTBEATS_PER_STALL:
            self.send(messages.Alive())

    def _listen(self) -> None:
        try:
            while True:
                message = self._channel.receive()
                if isinstance(message, messages.Freed):
                    self.free_blocks.release()
                else:
                    self.inbox.put(message)
        finally:
            os._exit(0)  # The parent is gone, and the main thread may be stuck in a codec.


class _BlockWriter:
    """Fills the shared blocks in rotation, and announces each to the parent."""

    def __init__(self, parent: _Parent, blocks: np.ndarray) -> None:
        self._parent = parent
        self._blocks = blocks  # [BLOCKS, frames_per_block, side, side, 3]
        self._index = 0
        self._digests: list[bytes | None] = []
        self._frames_held = 0
        self._due = 0.0
        self._share_done = 0.0

    def add(self, image: np.ndarray | None, share_done: float) -> None:
        """Add a sample, which is None if it repeats the one before."""
        if not self._digests:
            self._parent.free_blocks.acquire()
            self._due = time.monotonic() + BLOCK_SECONDS
        if image is None:
            self._digests.append(None)
        else:
            self._digests.append(hashlib.sha1(image.data).digest())
            self._blocks[self._index, self._frames_held] = image
            self._frames_held += 1
        self._share_done = share_done
        if self._frames_held == self._blocks.shape[1] or time.monotonic() > self._due:
            self.flush()

    def flush(self) -> None:
        if self._digests:
            self._parent.send(messages.Block(self._index, self._digests, self._share_done))
            self._index = (self._index + 1) % len(self._blocks)
            self._digests = []
            self._frames_held = 0


def _attempt(job: messages.DecodingJob, parent: _Parent, blocks: _BlockWriter) -> messages.Done | messages.Failed:
    try:
        if isinstance(job, messages.Decode):
            return messages.Done(_Decoding(job, parent).send_to(blocks))
        if isinstance(job, messages.FindCuts):
            return messages.Done(_find_cuts(job, parent))
        return messages.Done(_sha256(job.path, parent))
    except Damaged as error:
        return messages.Failed(f"{error.reason}; --set salvage=true keeps what decodes")
    except VideoError as error:
        return messages.Failed(error.reason)
    except OSError as error:  # The file went away while it was being read.
        return messages.Failed(first_line(error))
    except Exception as error:  # Whatever one file provokes must cost only that file.
        return messages.Failed(f"{type(error).__name__}: {error}"[:200])
    finally:
        blocks.flush()


def _sha256(path: Path, parent: _Parent) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while data := file.read(HASH_READ_BYTES):
            digest.update(data)
            parent.beat()
    return digest.hexdigest()


def _find_cuts(job: messages.FindCuts, parent: _Parent) -> list[cuts.Cut]:
    # A piece should fit in what a child may hold, even after it has been stretched to the next key frame.
    most_piece_samples = job.request.frames_ahead // 2
    found = []
    for cut in cuts.find(job.path, job.request.fps, job.wanted_pieces, most_piece_samples):
        found.append(cut)
        parent.beat()
    return found


@lru_cache(maxsize=1)
def _scaler_for(path: Path) -> VideoReformatter:
    """The pieces of a video share a scaler, because for HDR it takes seconds to build its table."""
    return VideoReformatter()


class _Decoding:
    """One Decode job."""

    def __init__(self, job: messages.Decode, parent: _Parent) -> None:
        self._job = job
        self._parent = parent
        self._header = Header()  # known from the first frame on

    def send_to(self, blocks: _BlockWriter) -> messages.PieceEnd:
        request = self._job.request
        piece = self._job.piece
        lost_seconds: list[tuple[float, float]] = []
        frames = self._with_heartbeat(self._decode(lost_seconds.append if request.salvage else None))
        piece_filter = PieceFilter(piece)
        sampler = Sampler(
            piece_filter.follow(frames),
            request.fps,
            request.resize,
            request.first_seconds,
            resumes=piece.start is not None,
            scaler=_scaler_for(self._job.path),
        )
        samples = iter(sampler)
        ahead, anchor = self._await_turn(samples)

        previous = None
        while (image := ahead.popleft() if ahead else next(samples, None)) is not None:
            repeats = image is previous or (request.skip_alike and anchor.is_alike(image))
            blocks.add(None if repeats else image, self._share_at(sampler.duration_seconds))
            previous = image
        findings = messages.Findings(
            duration_seconds=sampler.duration_seconds,
            lost_seconds=tuple(lost_seconds),
            hdr=sampler.saw_hdr,
            recorded=self._header.recorded,
        )
        next_anchor = anchor if piece.end else Anchor()  # A used one is large, so it is sent only if it is needed.
        return messages.PieceEnd(findings, piece_filter.start_seam, piece_filter.end_seam, next_anchor)

    def _decode(self, on_loss: OnLoss | None) -> Iterator[Shown]:
        request = self._job.request
        decode = DECODERS[request.decoder]
        if request.sparse:
            decode = partial(decoder.decode, step_seconds=1 / request.fps)
        if self._job.piece.start:
            decode = partial(decode, jump_to=self._job.piece.start)
        return decode(self._job.path, threads=1, on_loss=on_loss)

    def _with_heartbeat(self, frames: Iterable[Shown]) -> Iterator[Shown]:
        for shown in frames:
            self._header = shown.header
            self._parent.beat()
            yield shown

    def _await_turn(self, samples: Iterator[np.ndarray]) -> tuple[deque[np.ndarray], Anchor]:
        """Decode ahead while the parent reads earlier pieces. Returns those samples, and the anchor to go on from."""
        ahead: deque[np.ndarray] = deque()
        for image in islice(samples, self._job.request.frames_ahead):
            ahead.append(image)
            if not self._parent.inbox.empty():
                break
        turn = self._parent.inbox.get()
        assert isinstance(turn, messages.Turn)
        return ahead, turn.anchor

    def _share_at(self, seconds: float) -> float:
        declared_seconds = self._header.declared_seconds
        return min(seconds / declared_seconds, 1) if declared_seconds else 0
