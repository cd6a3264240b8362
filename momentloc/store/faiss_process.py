"""faiss in a child process.

On macOS, the wheels of faiss and torch each bring an OpenMP runtime, and a process that starts both is aborted.
The child is a plain program, not a `multiprocessing` one, so that it does not import the user's script again.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from momentloc.errors import MomentlocError

SERVER = Path(__file__).with_name("faiss_server.py")


class FaissError(MomentlocError):
    """faiss refused a request."""


class FaissLost(MomentlocError):
    """The child died."""


class FaissProcess:
    """One child, for one thread at a time."""

    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", str(SERVER)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,  # so that a fork inherits no half-sent request
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        assert self._child.stdin and self._child.stdout
        self._requests = self._child.stdin
        self._answers = self._child.stdout

    def call(self, method: str, *arguments: object) -> Any:
        """Run a method of `faiss_server.Indexes`."""
        try:
            pickle.dump((method, arguments), self, pickle.HIGHEST_PROTOCOL)
            with open(self._answers.fileno(), "rb", closefd=False) as answers:
                result, error = pickle.load(answers)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as lost:
            self.close()
            cause = f"The search index's process stopped (exit code {self._child.returncode})."
            raise FaissLost(f"{cause} Free some memory, and try again.") from lost
        if error:
            raise FaissError(f"The search index failed: {error.splitlines()[0][:200]}")
        return result

    def write(self, data: bytes | pickle.PickleBuffer) -> None:
        """For pickle, which does not expect a pipe to take only some of the bytes."""
        unsent = pickle.PickleBuffer(data).raw()
        while unsent:
            unsent = unsent[self._requests.write(unsent) :]

    def close_pipes(self) -> None:
        self._requests.close()
        self._answers.close()

    def close(self) -> None:
        self.close_pipes()
        self._child.kill()
        self._child.wait()


class Searcher:
    """Holds indexes in one child for all threads. A child that is lost is replaced, and given its indexes again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: FaissProcess | None = None
        self._loaded: set[int] = set()
        self._released: deque[int] = deque()

    def load(self, key: int, read: Callable[[], np.ndarray]) -> None:
        self._call(key, read, None)

    def search(self, key: int, read: Callable[[], np.ndarray], *arguments: object) -> tuple[np.ndarray, np.ndarray]:
        """`read` gives the index's bytes, in case the child lacks them."""
        return self._call(key, read, arguments)

    def release(self, key: int) -> None:
        """The garbage collector may call this while the lock is held, so the unloading waits for the next call."""
        self._released.append(key)

    def stop(self) -> None:
        process = self._process
        self._process = None
        self._loaded.clear()
        if process:
            process.close()

    def leave_to_parent(self) -> None:
        """After a fork. Two processes on one pipe would get each other's answers."""
        if self._process:
            self._process.close_pipes()
        self._process = None
        self._loaded.clear()
        self._lock = threading.Lock()

    def _call(self, key: int, read: Callable[[], np.ndarray], search_arguments: tuple | None) -> Any:
        with self._lock:
            with suppress(FaissLost):
                return self._try_once(key, read, search_arguments)
            return self._try_once(key, read, search_arguments)

    def _try_once(self, key: int, read: Callable[[], np.ndarray], search_arguments: tuple | None) -> Any:
        while self._released:
            released = self._released.popleft()
            if released in self._loaded:
                self._loaded.remove(released)
                self._ask("unload", released)
        if key not in self._loaded:
            self._ask("load", key, read())
            self._loaded.add(key)
        if search_arguments is None:
            return None
        return self._ask("search", key, *search_arguments)

    def _ask(self, method: str, *arguments: object) -> Any:
        if self._process is None:
            self._process = FaissProcess()
        try:
            return self._process.call(method, *arguments)
        except FaissError:
            raise
        except BaseException:  # after Ctrl-C, too, the unread answer would pass for the next one
            self.stop()
            raise


searcher = Searcher()
atexit.register(searcher.stop)
os.register_at_fork(after_in_child=searcher.leave_to_parent)
