"""Gathers the clips of several decoders' threads into a few batches, whose memory is used again and again."""

import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np

from momentloc.recipes import Preprocessing

BUFFERS = 3  # One is in the network, one is ready for it, and one is being filled.
POLL_SECONDS = 0.2  # how often a thread that waits for a buffer checks whether it is still wanted

Video = TypeVar("Video")


class Embeds(Protocol):
    """A backbone, ready to run."""

    preprocessing: Preprocessing
    precision: str
    batch: int  # how many clips it should be given at once

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """Embed `[B, frames, side, side, 3]` RGB bytes as `[B, feature_dim]`. The bytes are overwritten afterwards."""


@runtime_checkable
class Uploads(Protocol):
    """A backbone whose device may have memory of its own."""

    def new_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        """Bytes that `upload` can copy quickly."""

    def upload(self, clips: np.ndarray) -> Any:
        """The clips on the device, which the backbone also takes. It may be running in another thread meanwhile."""


class Abandoned(Exception):
    """Nobody wants the batches any longer."""


@dataclass
class Batch(Generic[Video]):
    buffer: np.ndarray | None = None  # [network.batch, frames, side, side, 3]; None if there are no clips
    digests: list[bytes] = field(default_factory=list)  # of the clips
    clips: Any = None  # the filled part of the buffer, as the network takes it
    completes: list[Video] = field(default_factory=list)  # videos whose clips are all in this batch or earlier ones


def new_buffers(network: Embeds, side: int) -> list[np.ndarray]:
    shape = network.batch, network.preprocessing.frames, side, side, 3
    if isinstance(network, Uploads):
        return [network.new_buffer(shape) for _ in range(BUFFERS)]
    return [np.empty(shape, np.uint8) for _ in range(BUFFERS)]


class Batcher(Generic[Video]):
    """Any thread may add to it. One thread takes the batches from `ready`, and gives each back with `release`."""

    def __init__(self, network: Embeds, buffers: list[np.ndarray], producers: int) -> None:
        self.ready: queue.SimpleQueue[Batch[Video] | Exception | None] = queue.SimpleQueue()  # None comes last
        self.is_abandoned = False
        self._upload = network.upload if isinstance(network, Uploads) else np.asarray
        self._producers = producers
        self._free: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
        for buffer in buffers:
            self._free.put(buffer)
        self._lock = threading.Lock()
        self._filling: Batch[Video] = Batch()
        self._seen: set[bytes] = set()

    def add_clip(self, digest: bytes, frames: Sequence[np.ndarray]) -> None:
        """Copy a clip into a batch, unless an identical one is already in some batch."""
        with self._lock:
            self.require_wanted()
            if digest in self._seen:
                return
            self._seen.add(digest)
            batch = self._filling
            if batch.buffer is None:
                batch.buffer = self._free_buffer()
            clip = batch.buffer[len(batch.digests)]
            for index, frame in enumerate(frames):
                clip[index] = frame
            batch.digests.append(digest)
            if len(batch.digests) == len(batch.buffer):
                self._send()

    def add_video(self, video: Video) -> None:
        """Add a video after the last of its clips."""
        with self._lock:
            self._filling.completes.append(video)
            if not self._filling.digests:
                self._send()

    def producer_done(self) -> None:
        with self._lock:
            self._producers -= 1
            if not self._producers:
                self._send()
                self.ready.put(None)

    def release(self, batch: Batch[Video]) -> None:
        if batch.buffer is not None:
            self._free.put(batch.buffer)

    def require_wanted(self) -> None:
        if self.is_abandoned:
            raise Abandoned

    def _send(self) -> None:
        batch = self._filling
        self._filling = Batch()
        if batch.buffer is not None:
            batch.clips = self._upload(batch.buffer[: len(batch.digests)])
        self.ready.put(batch)

    def _free_buffer(self) -> np.ndarray:
        while True:
            self.require_wanted()
            with suppress(queue.Empty):
                return self._free.get(timeout=POLL_SECONDS)
