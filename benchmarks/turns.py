"""Run a command a few seconds at a time, and count only the time in which it ran."""

import math
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


class Command:
    """Starts at its first turn. Between turns it is suspended, with all its child processes."""

    def __init__(self, *command: object) -> None:
        self.command = list(map(str, command))
        self.process: subprocess.Popen[str] | None = None
        self.turns: list[tuple[float, float]] = []
        self.log: list[tuple[float, str]] = []  # each line of stderr, with the time it came
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.done = False

    def take_turn(self, seconds: float) -> None:
        if self.done:
            return
        start = time.perf_counter()
        if self.process is None:
            self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            self.reader.start()
        self._signal(psutil.Process.resume)
        try:
            self.process.wait(seconds)
            self.done = True
        except subprocess.TimeoutExpired:
            self._signal(psutil.Process.suspend)
        self.turns.append((start, time.perf_counter()))
        if self.done:
            self.reader.join()
            if self.process.returncode:
                raise SystemExit(f"{self.command} failed:\n" + "".join(line for _, line in self.log))

    def seconds(self, since: float = -math.inf, until: float = math.inf) -> float:
        """How long it ran between two readings of `time.perf_counter`."""
        return sum(max(0, min(end, until) - max(start, since)) for start, end in self.turns)

    def close(self) -> None:
        self._signal(psutil.Process.kill)

    def _read(self) -> None:
        assert self.process and self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self.log.append((time.perf_counter(), line))

    def _signal(self, send: Callable[[psutil.Process], None]) -> None:
        if self.process and not self.done:
            parent = psutil.Process(self.process.pid)
            for process in [parent, *parent.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    send(process)
