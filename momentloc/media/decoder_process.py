"""Decoding in a child process, so that a hang or a crash in a codec can be stopped and survived.

The parent writes each request as one line of JSON. The child answers with messages that each begin with a one-byte
tag, and the last of them is END.
"""

import json
import os
import queue
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from momentloc.media import decoder, decord_decoder
from momentloc.media.alike import Anchor
from momentloc.media.container import Header, VideoError
from momentloc.media.decoder import Shown
from momentloc.media.frames import Resize, Sampler
from momentloc.media.packets import Damaged

FRAME = b"F"  # The frame's pixels follow.
REPEAT = b"R"  # The frame that was last sent comes again.
ALIVE = b"A"  # The child has no frame to send yet, but it is not stuck.
LENGTH = b"L"  # The video's declared length follows, in whole seconds.
END = b"E"  # The size of a JSON result follows, and then the result: Findings, or an error.
LENGTH_BYTES = 8  # of the number after LENGTH
RESULT_SIZE_BYTES = 4  # of the number after END

DECODERS: dict[str, Callable[..., Iterator[Shown]]] = {"pyav": decoder.decode, "decord": decord_decoder.decode}
START_SECONDS = 120  # how long the parent waits for a new child to be ready
HEARTBEATS_PER_STALL = 4  # how many times the child sends ALIVE within the parent's `stall_seconds`


class DecoderLost(Exception):
    """The child hung or died. Unlike a VideoError, this may not happen again."""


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


@dataclass(frozen=True)
class Findings:
    """What reading a video to its end showed."""

    duration_seconds: float = 0
    lost_seconds: tuple[tuple[float, float], ...] = ()  # damaged spans that were stepped over
    hdr: bool = False
    recorded: float | None = None  # seconds since 1970, where the file says


class DecoderProcess:
    """The parent's end of one child, which is started on first use and decodes one video at a time."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self.findings = Findings()  # of the video that was last read to its end
        self.share_done = 0.0  # of the video being read; it stays 0 if the video declares no length

    def frames(self, path: Path, request: Request) -> Iterator[np.ndarray]:
        """Yield the sampled frames as `[side, side, 3]` RGB bytes. Raises VideoError or DecoderLost."""
        finished = False
        try:
            self._send_request(path, request)
            yield from self._receive_frames(request)
            result_bytes = self._read_number(RESULT_SIZE_BYTES, request.stall_seconds)
            result = json.loads(self._read(result_bytes, request.stall_seconds))
            finished = True
        except BrokenPipeError as error:
            raise DecoderLost("the decoder crashed") from error
        finally:
            if not finished:  # The rest of this answer would be taken for the next one.
                self.close()
        if "error" in result:
            raise VideoError(path, result["error"])
        result["lost_seconds"] = tuple(tuple(span) for span in result["lost_seconds"])
        self.findings = Findings(**result)

    def close(self) -> None:
        child = self._child
        self._child = None
        if child:
            with child:
                child.kill()

    def _send_request(self, path: Path, request: Request) -> None:
        child = self._start()
        assert child.stdin
        message = asdict(request) | {"path": str(path.absolute()), "fps": str(request.fps)}
        child.stdin.write(json.dumps(message).encode() + b"\n")

    def _receive_frames(self, request: Request) -> Iterator[np.ndarray]:
        """Read the child's messages, up to the tag END."""
        side = request.resize.crop
        self.share_done = 0.0
        share_per_frame = 0.0
        while (tag := self._read(1, request.stall_seconds)) != END:
            if tag == FRAME:
                pixels = self._read(side * side * 3, request.stall_seconds)
                frame = np.frombuffer(pixels, np.uint8).reshape(side, side, 3)
            elif tag == LENGTH:
                declared_seconds = self._read_number(LENGTH_BYTES, request.stall_seconds)
                expected_frames = declared_seconds * float(request.fps)
                share_per_frame = 1 / max(expected_frames, 1)
            if tag in (FRAME, REPEAT):
                self.share_done = min(self.share_done + share_per_frame, 1)
                yield frame

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._child is None:
            # The package may be in a clone that is not installed.
            package_home = str(Path(__file__).parents[2])
            program = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import serve; serve()"
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", program, package_home],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Only the parent is to handle Ctrl-C.
            )
            self._read(1, START_SECONDS)  # The child sends ALIVE when it is ready.
        return self._child

    def _read_number(self, size_bytes: int, timeout_seconds: float) -> int:
        return int.from_bytes(self._read(size_bytes, timeout_seconds))

    def _read(self, size_bytes: int, timeout_seconds: float) -> bytearray:
        """Exactly so many bytes. Raises DecoderLost if the child dies, or is silent for `timeout_seconds`."""
        assert self._child and self._child.stdout
        data = bytearray(size_bytes)
        filled_bytes = 0
        with selectors.PollSelector() as selector:
            selector.register(self._child.stdout, selectors.EVENT_READ)
            while filled_bytes < size_bytes:
                if not selector.select(timeout_seconds):
                    raise DecoderLost(f"the decoder gave no frame for {timeout_seconds:g} s")
                read_bytes = os.readv(self._child.stdout.fileno(), [memoryview(data)[filled_bytes:]])
                if not read_bytes:
                    raise DecoderLost(f"the decoder crashed (exit code {self._child.wait()})")
                filled_bytes += read_bytes
        return data


def serve() -> None:
    """The child's main function. It answers requests until the parent goes away."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a codec prints must not reach the parent as pixels.
    requests: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)  # The parent is gone, and the main thread may be stuck in a codec.

    threading.Thread(target=listen, daemon=True).start()
    try:
        _send(answers, ALIVE)
        while True:
            path, request = _parse_request(requests.get())
            result = _send_frames(path, request, answers)
            encoded = json.dumps(result).encode()
            _send(answers, END + len(encoded).to_bytes(RESULT_SIZE_BYTES) + encoded)
    except BrokenPipeError:
        os._exit(0)


def _parse_request(line: str) -> tuple[Path, Request]:
    message = json.loads(line)
    path = Path(message.pop("path"))
    message["fps"] = Fraction(message["fps"])
    message["resize"] = Resize(**message["resize"])
    return path, Request(**message)


def _send_frames(path: Path, request: Request, answers: BinaryIO) -> dict[str, Any]:
    """Send a video's sampled frames to the parent, and return the result that goes after END."""
    lost_seconds: list[tuple[float, float]] = []
    decode = DECODERS[request.decoder]
    if request.sparse:
        decode = partial(decoder.decode, step_seconds=1 / request.fps)
    frames = decode(path, threads=1, on_loss=lost_seconds.append if request.salvage else None)
    heartbeat = _Heartbeat(answers, request.stall_seconds / HEARTBEATS_PER_STALL)
    sampler = Sampler(heartbeat.follow(frames), request.fps, request.resize, request.first_seconds)
    anchor = Anchor()
    previous = None
    try:
        for frame in sampler:
            repeats = frame is previous or (request.skip_alike and anchor.is_alike(frame))
            _send(answers, REPEAT if repeats else FRAME + frame.tobytes())
            previous = frame
    except Damaged as error:
        return {"error": f"{error.reason}; --set salvage=true keeps what decodes"}
    except VideoError as error:
        return {"error": error.reason}
    except BrokenPipeError:
        raise
    except Exception as error:  # Whatever one file provokes must cost only that file.
        return {"error": f"{type(error).__name__}: {error}"[:200]}
    assert heartbeat.header
    findings = Findings(
        duration_seconds=sampler.duration_seconds,
        lost_seconds=tuple(lost_seconds),
        hdr=sampler.saw_hdr,
        recorded=heartbeat.header.recorded,
    )
    return asdict(findings)


class _Heartbeat:
    """Sends LENGTH at a video's first frame, and then ALIVE at intervals.

    At a low sampling rate, a healthy decoder can work for a long time between two frames that it sends.
    """

    def __init__(self, answers: BinaryIO, interval_seconds: float) -> None:
        self.answers = answers
        self.interval_seconds = interval_seconds
        self.header: Header | None = None  # known from the first frame on

    def follow(self, frames: Iterator[Shown]) -> Iterator[Shown]:
        """Pass the frames on unchanged."""
        last_beat = time.monotonic()
        for shown in frames:
            if self.header is None:
                self.header = shown.header
                if shown.header.declared_seconds:
                    _send(self.answers, LENGTH + round(shown.header.declared_seconds).to_bytes(LENGTH_BYTES))
            if time.monotonic() - last_beat > self.interval_seconds:
                _send(self.answers, ALIVE)
                last_beat = time.monotonic()
            yield shown


def _send(answers: BinaryIO, data: bytes) -> None:
    answers.write(data)
    answers.flush()
