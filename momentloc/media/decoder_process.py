"""Decoding in a child process, so that a hang or a crash in a codec can be stopped and survived.

The parent writes one JSON request a line. The child answers with FRAME and its pixels, REPEAT,
ALIVE or LENGTH and a number, any number of times, then END and a line of JSON.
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

from momentloc.media import decoder as decoding
from momentloc.media import decord_decoder
from momentloc.media.alike import Anchor
from momentloc.media.container import Header, VideoError
from momentloc.media.decoder import Shown
from momentloc.media.frames import Resize, Sampler
from momentloc.media.packets import Damaged

FRAME, REPEAT, ALIVE, LENGTH, END = b"F", b"R", b"A", b"L", b"E"
DECODERS: dict[str, Callable[..., Iterator[Shown]]] = {"pyav": decoding.decode, "decord": decord_decoder.decode}
START_SECONDS = 120


class DecoderLost(Exception):
    """The child hung or died. Unlike a VideoError, this may not happen again."""


@dataclass(frozen=True)
class Request:
    fps: Fraction
    resize: Resize
    decoder: str = "pyav"
    first_seconds: float = 0
    stall_seconds: float = 60
    salvage: bool = False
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
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self.findings = Findings()  # of the video last read to its end
        self.share_done = 0.0  # of the video in hand, where it declares a length

    def frames(self, path: Path, request: Request) -> Iterator[np.ndarray]:
        finished = False
        try:
            child = self._start()
            assert child.stdin
            message = asdict(request) | {"path": str(path.absolute()), "fps": str(request.fps)}
            child.stdin.write(json.dumps(message).encode() + b"\n")
            side, patience = request.resize.crop, request.stall_seconds
            self.share_done = share_per_frame = 0.0
            while (tag := self._read(1, patience)) != END:
                if tag == FRAME:
                    frame = np.frombuffer(self._read(side * side * 3, patience), np.uint8).reshape(side, side, 3)
                elif tag == LENGTH:
                    share_per_frame = 1 / max(int.from_bytes(self._read(8, patience)) * float(request.fps), 1)
                if tag in (FRAME, REPEAT):
                    self.share_done = min(self.share_done + share_per_frame, 1)
                    yield frame
            result = json.loads(self._read(int.from_bytes(self._read(4, patience)), patience))
            finished = True
        except BrokenPipeError as error:
            raise DecoderLost("the decoder crashed") from error
        finally:
            if not finished:
                self.close()
        if "error" in result:
            raise VideoError(path, result["error"])
        self.findings = Findings(**result | {"lost_seconds": tuple(map(tuple, result["lost_seconds"]))})

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            with child:
                child.kill()

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._child is None:
            # The package may be in a clone that is not installed.
            package_home = str(Path(__file__).parents[2])
            start = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import serve; serve()"
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", start, package_home],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
            self._read(1, START_SECONDS)
        return self._child

    def _read(self, size: int, patience_seconds: float) -> bytearray:
        assert self._child and self._child.stdout
        data, done = bytearray(size), 0
        with selectors.PollSelector() as selector:
            selector.register(self._child.stdout, selectors.EVENT_READ)
            while done < size:
                if not selector.select(patience_seconds):
                    raise DecoderLost(f"the decoder gave no frame for {patience_seconds:g} s")
                count = os.readv(self._child.stdout.fileno(), [memoryview(data)[done:]])
                if not count:
                    raise DecoderLost(f"the decoder crashed (exit code {self._child.wait()})")
                done += count
        return data


def serve() -> None:
    """The child's main function."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a codec prints must not reach the parent as pixels
    requests: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)  # the parent is gone, and the main thread may be stuck

    threading.Thread(target=listen, daemon=True).start()
    try:
        _send(answers, ALIVE)
        while True:
            result = json.dumps(_answer(json.loads(requests.get()), answers)).encode()
            _send(answers, END + len(result).to_bytes(4) + result)
    except BrokenPipeError:
        os._exit(0)


def _answer(request: dict[str, Any], answers: BinaryIO) -> dict[str, Any]:
    def with_heartbeat(frames: Iterator[Shown]) -> Iterator[Shown]:
        # At a low sampling rate, a healthy decoder can work for long between two frames sent.
        beat = time.monotonic()
        for shown in frames:
            if not headers:
                headers.append(shown.header)
                if shown.header.declared_seconds:
                    _send(answers, LENGTH + round(shown.header.declared_seconds).to_bytes(8))
            if time.monotonic() - beat > request["stall_seconds"] / 4:
                _send(answers, ALIVE)
                beat = time.monotonic()
            yield shown

    lost: list[tuple[float, float]] = []
    headers: list[Header] = []
    decode, fps = DECODERS[request["decoder"]], Fraction(request["fps"])
    if request["sparse"]:
        decode = partial(decoding.decode, step_seconds=1 / fps)
    shown = with_heartbeat(decode(Path(request["path"]), 1, lost.append if request["salvage"] else None))
    sampler = Sampler(shown, fps, Resize(**request["resize"]), request["first_seconds"])
    previous, anchor = None, Anchor()
    try:
        for frame in sampler:
            repeats = frame is previous or (request["skip_alike"] and anchor.is_alike(frame))
            _send(answers, REPEAT if repeats else FRAME + frame.tobytes())
            previous = frame
    except Damaged as error:
        return {"error": f"{error.reason}; --set salvage=true keeps what decodes"}
    except VideoError as error:
        return {"error": error.reason}
    except BrokenPipeError:
        raise
    except Exception as error:  # whatever one file provokes must cost only that file
        return {"error": f"{type(error).__name__}: {error}"[:200]}
    return asdict(Findings(sampler.duration_seconds, tuple(lost), sampler.saw_hdr, headers[0].recorded))


def _send(answers: BinaryIO, data: bytes) -> None:
    answers.write(data)
    answers.flush()
