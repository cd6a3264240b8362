"""Start a local Dask cluster, or join a running one."""

import logging
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import dask
import torch
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.scheduler import DEFAULT_EXTENSIONS

from momentloc.errors import MomentlocError, require
from momentloc.hardware import Hardware
from momentloc.ingest import standing_worker
from momentloc.ingest.compute import Compute

CORES_PER_CPU_WORKER = 4
CONNECT_SECONDS = 10
POLL_SECONDS = 0.2
# By default Dask wakes every 10 and 20 ms, and each time the network's threads wait for the one it displaced.
QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
# By default Dask keeps its last 1,000 messages, with their tasks, so a watcher would grow for thousands of videos.
SHORT_LOGS = {"distributed.admin.low-level-log-length": 10}

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def connect(compute: Compute, task_count: int) -> Iterator[Client]:
    with ExitStack() as stack:
        client = _standing_client(compute) if compute.standing else _start(compute, task_count, stack)
        with client.as_current():
            yield client


def _standing_client(compute: Compute) -> Client:
    """A scheduler that was lost is joined or started again."""
    standing = compute.standing
    assert standing
    if standing.client is None or standing.client.status != "running":
        standing.close()
        standing.client = _start(compute, sys.maxsize, standing.resources)
    return standing.client


def _start(compute: Compute, task_count: int, resources: ExitStack) -> Client:
    if compute.scheduler:
        client = _join(compute.scheduler)
    else:
        workers = min(compute.workers or _usual_worker_count(compute.device), task_count)
        resources.enter_context(_worker_environment())
        preload = [standing_worker.__name__] if compute.standing else None
        client = Client(resources.enter_context(_local_cluster(workers, preload)), set_as_default=False)
    resources.callback(client.close)
    return client


def describe(client: Client) -> str:
    return f"dashboard: {client.dashboard_link}"


def require_running(client: Client) -> None:
    require(client.status == "running", "Lost the scheduler. Run the same command again to finish.")


def run_each(
    task: Callable[[Item], Result], items: Sequence[Item], compute: Compute
) -> Iterator[tuple[Item, Result | Exception]]:
    """Run long tasks, one on each worker at a time, and yield them in the order in which they finish."""
    waiting = deque(items)
    running: dict[Any, tuple[str, Item]] = {}  # each future's worker and item
    with connect(compute, len(items)) as client:
        while waiting or running:
            require_running(client)
            present = client.nthreads()
            free = sorted(present.keys() - {address for address, _ in running.values()})
            room = min(len(present) - len(running), len(waiting))
            for address in free[: max(room, 0)]:
                item = waiting.popleft()
                future = client.submit(task, item, pure=False, workers=[address], allow_other_workers=True)
                running[future] = address, item
            time.sleep(POLL_SECONDS)
            finished = [future for future in running if future.done()]
            for future in finished:
                _, item = running.pop(future)
                yield item, future.exception() or future.result()


def _join(scheduler: str) -> Client:
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MomentlocError(
            f"Cannot reach a scheduler at {scheduler}. Start `dask scheduler`, or leave out --scheduler."
        ) from error


def _usual_worker_count(device: str) -> int:
    """One for each GPU that may be used, or else one for every few cores."""
    if Hardware.choose(device).device.type != "cuda":
        return max(CPU_COUNT // CORES_PER_CPU_WORKER, 1)
    names_one_gpu = ":" in device
    return 1 if names_one_gpu else torch.cuda.device_count()


def _local_cluster(workers: int, preload: list[str] | None) -> LocalCluster:
    # Dask records a "span" for each burst of work and never frees it, which a watcher cannot afford.
    without_spans = {name: extension for name, extension in DEFAULT_EXTENSIONS.items() if name != "spans"}
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=max(CPU_COUNT // workers, 1),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"extensions": without_spans},
        extensions={},  # A worker's only one reports on spans.
        preload=preload,
        memory_limit=0,  # Dask can spill none of what a worker holds
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def _worker_environment() -> Iterator[None]:
    """Dask passes settings to its workers through our own environment, and would leave them there."""
    key = "distributed.nanny.pre-spawn-environ"
    unset_defaults = dict.fromkeys([*dask.config.get(key), "PYTHONHASHSEED"])
    # Tasks run in a thread, and a thread's own arena faults every block over 64 MB in afresh.
    wanted = unset_defaults | {"MALLOC_ARENA_MAX": 1}
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    try:
        with dask.config.set({key: wanted, **QUIET, **SHORT_LOGS}):
            yield
    finally:
        for name in wanted:
            os.environ.pop(name, None)
        os.environ.update(before)
