"""What runs on a Dask worker."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from distributed import get_worker

from momentloc import addresses, process
from momentloc.errors import MomentlocError, require
from momentloc.ingest import delivery
from momentloc.ingest.delivery import Delivery
from momentloc.store.formats import MANIFEST
from momentloc.tracks.base import Todo, Track, Workplace

REPORT_EVERY_SECONDS = 1
BACKGROUND_NICENESS = 4  # Against searches that never pause, this leaves it about a quarter of each core.
_turn = threading.Lock()  # one task at a time, since its network already uses all the worker's threads


@dataclass(frozen=True)
class Job:
    """One track's share of one command."""

    id: str
    track: Track
    store: Path
    device: str
    is_background: bool = False  # whether it gives way to the searches on its machine

    def shared_paths(self, todos: list[Todo]) -> list[Path]:
        """What a worker must be able to see on its disks."""
        folders = [todo.path.parents[len(Path(todo.name.file).parts) - 1] for todo in todos[:1]]
        return [*(folder for folder in folders if not addresses.is_remote(folder)), self.store / MANIFEST]


@dataclass(frozen=True)
class Refusal:
    """A fault of the set-up, which would fail every video."""

    message: str


def run_task(job: Job, todos: list[Todo]) -> Delivery | Refusal:
    with whole_worker() as threads:
        if job.is_background:  # On Linux this is for one thread, and those that it starts.
            os.nice(max(BACKGROUND_NICENESS - os.nice(0), 0))
        reporter = _Reporter(job)
        start = partial(start_torch, job.device, threads)
        scratch = Path(get_worker().local_directory)  # Dask clears it, even after a kill
        workplace = Workplace(job.id, threads, start, reporter.report_shares, reporter.advise, scratch)
        try:
            for path in job.shared_paths(todos):
                require(path.exists(), blind_worker(get_worker().address, path))
            return delivery.make(job.track, todos, job.store, workplace, reporter.report_finished)
        except MomentlocError as error:
            return Refusal(str(error))


class _Reporter:
    """Tells the driver how the work is going."""

    def __init__(self, job: Job) -> None:
        self._topic = job.id
        self._has_advised = False
        self._last_report = time.monotonic()

    def report_shares(self, shares_done: dict[str, float]) -> None:
        if time.monotonic() > self._last_report + REPORT_EVERY_SECONDS:
            self._last_report = time.monotonic()
            self._send(shares_done, {})

    def report_finished(self, video: str, duration_seconds: float) -> None:
        self._send({}, {video: duration_seconds})

    def advise(self, advice: str) -> None:
        if not self._has_advised:
            self._has_advised = True
            self._send({}, {}, advice)

    def _send(self, shares_done: dict[str, float], finished_seconds: dict[str, float], advice: str = "") -> None:
        # As JSON, because a file name that is not UTF-8 would break the worker's line to the scheduler.
        get_worker().log_event(self._topic, json.dumps([shares_done, finished_seconds, advice]))


def blind_worker(address: str, path: Path) -> str:
    return f"The worker {address} cannot see {path}. Put the videos and the store at the same path on every machine."


@contextmanager
def whole_worker() -> Iterator[int]:
    """Give one task all of this worker's threads, and yield their number."""
    with _turn:
        process.reuse_freed_memory()
        process.exit_quickly()
        yield get_worker().state.nthreads


def start_torch(device: str, threads: int) -> str:
    """Returns this worker's own device."""
    import torch  # a worker that runs in int8 never needs it

    torch.set_num_threads(threads)
    return own_device(device, get_worker().name, torch.cuda.device_count())


def own_device(device: str, worker_name: object, gpus: int) -> str:
    """A local cluster numbers its workers, and each takes the GPU of its number."""
    if gpus and device in ("auto", "cuda") and isinstance(worker_name, int):
        return f"cuda:{worker_name % gpus}"
    return device
