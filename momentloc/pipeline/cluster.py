"""Hand videos to Dask workers, and commit each shard as it comes back."""

import logging
import math
import os
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import torch
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, wait

from momentloc.errors import MomentlocError, first_line, require
from momentloc.hardware import Hardware
from momentloc.pipeline.worker import Job, Todo, blind_worker, extract_shard
from momentloc.progress import Progress, counted, some
from momentloc.store.manifest import BACKBONE
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
MAX_VIDEOS_PER_TASK = 128
CORES_PER_CPU_WORKER = 4
CONNECT_SECONDS = 10
# By default Dask wakes every 10 and 20 ms, and each time the network's threads wait for the one it displaced.
QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}


def run(job: Job, todos: list[Todo], writer: Writer, workers: int | None, scheduler: str | None) -> None:
    with _connect(job, len(todos), workers, scheduler) as client:
        log.info("Extracting %s; dashboard: %s", counted(len(todos), "video"), client.dashboard_link)
        for path in (job.videos / todos[0].file).parent, job.store / BACKBONE:
            for address, seen in client.run(os.path.exists, str(path), on_error="ignore").items():
                require(seen, blind_worker(address, path))
        if not client.nthreads():
            log.info("Waiting for workers to join")
        with Progress("Videos", len(todos)) as progress:
            seconds: dict[str, float] = {}

            def count(event: tuple[float, Any]) -> None:
                video, duration = event[1]
                seconds[video] = duration
                speed = f"{sum(seconds.values()) / progress.elapsed_seconds:.1f}x real time"
                progress.advance(len(seconds) - progress.done, speed)

            client.subscribe_topic(job.id, count)
            _dispatch(client, job, deque(todos), writer)
            footage = sum(writer.manifest.videos[t.id].duration for t in todos if t.id in writer.manifest.videos)
            elapsed = progress.elapsed_seconds
            log.info("Extracted %.0f s of video in %.1f s, %.1fx real time", footage, elapsed, footage / elapsed)


def _dispatch(client: Client, job: Job, queue: deque[Todo], writer: Writer) -> None:
    """One task for each worker at a time, so that the scheduler stays light and the tail stays even."""
    running: dict[Any, tuple[str, list[Todo]]] = {}
    suspects: set[str] = set()  # were in a task that kept killing workers; now run alone
    while queue or running:
        require(client.status == "running", "Lost the scheduler. Run the same command again to finish.")
        workers = list(client.nthreads())
        busy = {address for address, _ in running.values()}
        for address in [address for address in workers if address not in busy][: max(len(workers) - len(running), 0)]:
            size = min(math.ceil(len(queue) / (2 * len(workers) - 1)), MAX_VIDEOS_PER_TASK)
            todos: list[Todo] = []
            while len(todos) < size and not (todos and {todos[0].id, queue[0].id} & suspects):
                todos.append(queue.popleft())
            if todos:
                key = f"extract-{uuid.uuid4().hex}"
                future = client.submit(extract_shard, job, todos, key=key, workers=[address], allow_other_workers=True)
                running[future] = address, todos
        with suppress(TimeoutError):
            wait(list(running), 1, "FIRST_COMPLETED") if running else client.wait_for_workers(1, 1)
        for future in [future for future in running if future.done()]:
            todos = running.pop(future)[1]
            try:
                outcome = future.result()
            except KilledWorker:
                if len(todos) == 1:
                    writer.add_failure(todos[0].id, "its worker died on every attempt, perhaps out of memory")
                else:
                    suspects.update(todo.id for todo in todos)
                    queue.extend(todos)
                continue
            except Exception as error:
                raise MomentlocError(
                    f"A worker failed with {type(error).__name__}: {first_line(error)}\n"
                    "Finished videos are kept. Fix the cause and run the same command again."
                ) from error
            require(not outcome.fatal, outcome.fatal)
            queue.extendleft(outcome.not_started)
            for video, reason in outcome.failed.items():
                writer.add_failure(video, reason)
            for video, spans in outcome.lost.items():
                log.warning(
                    "Salvaged %s; lost %s", video, some([f"{start:.1f} to {end:.1f} s" for start, end in spans])
                )
            if outcome.shard:
                writer.add_shard(outcome.shard)
        writer.save_if_due()


@contextmanager
def _connect(job: Job, videos: int, workers: int | None, scheduler: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        if scheduler:
            try:
                client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise MomentlocError(
                    f"Cannot reach a scheduler at {scheduler}. Start `dask scheduler`, or leave out --scheduler."
                ) from error
        else:
            device = Hardware.choose(job.device, job.precision).device
            gpus = 0 if device.type != "cuda" else 1 if ":" in job.device else torch.cuda.device_count()
            workers = min(workers or gpus or max(CPU_COUNT // CORES_PER_CPU_WORKER, 1), videos)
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
