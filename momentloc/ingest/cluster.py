"""Start or join a Dask cluster, and show how its work is going."""

import json
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import dask
import torch
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from momentloc.encoders import int8, picture_recipes
from momentloc.errors import MomentlocError, require
from momentloc.hardware import Hardware
from momentloc.ingest.dispatch import Dispatcher
from momentloc.ingest.worker import Job, blind_worker
from momentloc.progress import Progress, counted
from momentloc.store.formats import MANIFEST
from momentloc.store.records import Name
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
CORES_PER_CPU_WORKER = 4
CONNECT_SECONDS = 10
# By default Dask wakes every 10 and 20 ms, and each time the network's threads wait for the one it displaced.
QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}

Item = TypeVar("Item")
Result = TypeVar("Result")


def run(job: Job, todos: list[Name], writer: Writer, workers: int | None, scheduler: str | None) -> None:
    if not scheduler:
        hardware, precision = picture_recipes.choose_hardware(job.embedder, job.device, job.precision, job.for_library)
        log.info("The backbone runs on %s in %s", hardware.device, precision)
        job = replace(job, precision=precision) if precision == int8.NAME else job
    with _connect(job.device, len(todos), workers, scheduler) as client:
        log.info("Extracting %s; dashboard: %s", counted(len(todos), "video"), client.dashboard_link)
        for path in job.path_of(todos[0]).parent, job.store / MANIFEST:
            for address, seen in client.run(os.path.exists, str(path), on_error="ignore").items():
                require(seen, blind_worker(address, path))
        if not client.nthreads():
            log.info("Waiting for workers to join")
        with Progress("Videos", len(todos)) as progress:
            tally = _Tally(todos, progress)
            client.subscribe_topic(job.id, tally.take)
            Dispatcher(client, job, todos, writer).run()
            log.info("Extracted %.0f s of video in %.1f s, %s", tally.seconds, progress.elapsed_seconds, tally.speed())


class _Tally:
    """Workers' reports as progress. A video counts by its size, so that one long one has a time left too."""

    def __init__(self, todos: list[Name], progress: Progress) -> None:
        total_bytes = sum(todo.size_bytes + 1 for todo in todos)
        self.weights = {todo.id: (todo.size_bytes + 1) / total_bytes for todo in todos}
        self.progress, self.seconds, self.share_finished = progress, 0.0, 0.0
        self.in_hand: dict[str, float] = {}

    def take(self, event: tuple[float, Any]) -> None:
        shares, durations = json.loads(event[1])
        finished = [video for video in durations if video in self.weights]  # a lost worker's are reported twice
        for video in finished:
            self.share_finished += self.weights.pop(video)
            self.seconds += durations[video]
        self.in_hand = {video: share for video, share in (self.in_hand | shares).items() if video in self.weights}
        share = self.share_finished + sum(self.weights[video] * done for video, done in self.in_hand.items())
        self.progress.advance(len(finished), f"{share:.0%}", share)

    def speed(self) -> str:
        return f"{self.seconds / self.progress.elapsed_seconds:.1f}x real time"


def run_each(
    task: Callable[[Item], Result], items: Sequence[Item], device: str, workers: int | None, scheduler: str | None
) -> Iterator[tuple[Item, Result | Exception]]:
    """Long tasks, one on each worker at a time, in the order they finish."""
    with _connect(device, len(items), workers, scheduler) as client:
        waiting, running = deque(items), dict[Any, tuple[str, Item]]()
        while waiting or running:
            require(client.status == "running", "Lost the scheduler. Run the same command again to finish.")
            present = client.nthreads()
            free = sorted(present.keys() - {address for address, _ in running.values()})
            for address in free[: max(min(len(present) - len(running), len(waiting)), 0)]:
                item = waiting.popleft()
                future = client.submit(task, item, pure=False, workers=[address], allow_other_workers=True)
                running[future] = address, item
            time.sleep(0.2)
            for future in [future for future in running if future.done()]:
                yield running.pop(future)[1], future.exception() or future.result()


@contextmanager
def _connect(device: str, tasks: int, workers: int | None, scheduler: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        if scheduler:
            try:
                client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise MomentlocError(
                    f"Cannot reach a scheduler at {scheduler}. Start `dask scheduler`, or leave out --scheduler."
                ) from error
        else:
            on_gpu = Hardware.choose(device).device.type == "cuda"
            gpus = 0 if not on_gpu else 1 if ":" in device else torch.cuda.device_count()
            workers = min(workers or gpus or max(CPU_COUNT // CORES_PER_CPU_WORKER, 1), tasks)
            stack.enter_context(_worker_environment())
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=max(CPU_COUNT // workers, 1),
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                memory_limit=0,  # Dask can spill none of what a worker holds
                silence_logs=logging.CRITICAL,
            )
            client = Client(stack.enter_context(cluster), set_as_default=False)
        stack.callback(client.close)
        with client.as_current():
            yield client


@contextmanager
def _worker_environment() -> Iterator[None]:
    """Dask passes settings to its workers through our own environment, and would leave them there."""
    key = "distributed.nanny.pre-spawn-environ"
    # Tasks run in a thread, and a thread's own arena faults every block over 64 MB in afresh.
    wanted = dict.fromkeys([*dask.config.get(key), "PYTHONHASHSEED"]) | {"MALLOC_ARENA_MAX": 1}
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    try:
        with dask.config.set({key: wanted, **QUIET}):
            yield
    finally:
        for name in wanted:
            os.environ.pop(name, None)
        os.environ.update(before)
