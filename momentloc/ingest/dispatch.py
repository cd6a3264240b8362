"""Hand videos to workers, and commit each shard as it comes back."""

import logging
import math
import time
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distributed import Client, KilledWorker, wait

from momentloc.errors import MomentlocError, first_line, require
from momentloc.ingest.worker import Delivery, Job, extract_shard
from momentloc.progress import abridged
from momentloc.store.records import PARTIAL_CONTENT, Failure, Name
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
MAX_VIDEOS_PER_TASK = 128
PAUSED_SECONDS = 20
MEMORY_CURE = (
    "Dask pauses a worker at 80% of its memory limit, and can spill nothing of ours. Start it with --memory-limit 0."
)


@dataclass(frozen=True)
class Task:
    worker: str
    todos: list[Name]


class Dispatcher:
    """One task for each worker at a time, so that the scheduler stays light and the tail stays even."""

    def __init__(self, client: Client, job: Job, todos: list[Name], writer: Writer) -> None:
        self.client, self.job, self.queue, self.writer = client, job, deque(todos), writer
        self.running: dict[Any, Task] = {}
        self.suspects: set[str] = set()  # were in a task that kept killing workers; now run alone
        self.paused_since: dict[str, float] = {}

    def run(self) -> None:
        while self.queue or self.running:
            require(self.client.status == "running", "Lost the scheduler. Run the same command again to finish.")
            self._hand_out(self._usable_workers())
            if self.running:
                with suppress(TimeoutError):
                    wait(list(self.running), 1, "FIRST_COMPLETED")
            else:
                time.sleep(0.2)
            for future in [future for future in self.running if future.done()]:
                self._collect(future, self.running.pop(future))

    def _usable_workers(self) -> list[str]:
        """A paused worker finishes the task in hand, and never starts another."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        idle = [address for address in paused if not workers[address]["metrics"]["task_counts"].get("executing")]
        for address in set(idle) - self.paused_since.keys():
            log.warning("The worker %s is paused. %s", address, MEMORY_CURE)
        self.paused_since = {address: self.paused_since.get(address, time.monotonic()) for address in idle}
        stuck = [address for address, since in self.paused_since.items() if time.monotonic() > since + PAUSED_SECONDS]
        require(
            not workers or len(stuck) < len(workers),
            f"Every worker is paused; finished videos are kept.\n{MEMORY_CURE}",
        )
        for future in [future for future, task in self.running.items() if task.worker in stuck and not future.done()]:
            future.cancel()
            self.queue.extend(self.running.pop(future).todos)
        return [address for address in workers if address not in paused]

    def _hand_out(self, workers: list[str]) -> None:
        busy = {task.worker for task in self.running.values()}
        free = [address for address in workers if address not in busy]
        for address in free[: max(len(workers) - len(self.running), 0)]:
            if todos := self._take(min(math.ceil(len(self.queue) / (2 * len(workers) - 1)), MAX_VIDEOS_PER_TASK)):
                key = f"extract-{uuid.uuid4().hex}"
                future = self.client.submit(
                    extract_shard, self.job, todos, key=key, workers=[address], allow_other_workers=True
                )
                self.running[future] = Task(address, todos)

    def _take(self, most: int) -> list[Name]:
        todos: list[Name] = []
        while len(todos) < most and not (todos and {todos[0].id, self.queue[0].id} & self.suspects):
            todos.append(self.queue.popleft())
        return todos

    def _collect(self, future: Any, task: Task) -> None:
        try:
            self._commit(future.result())
        except KilledWorker:
            self._isolate(task.todos)
        except MomentlocError:
            raise
        except Exception as error:
            raise MomentlocError(
                f"A worker failed with {type(error).__name__}: {first_line(error)}\n"
                "Finished videos are kept. Fix the cause and run the same command again."
            ) from error

    def _isolate(self, todos: list[Name]) -> None:
        if len(todos) == 1:
            reason = "its worker died on every attempt, perhaps out of memory"
            self.writer.add_failure(Failure(todos[0].id, todos[0].folder, reason))
        else:
            self.suspects.update(todo.id for todo in todos)
            self.queue.extend(todos)

    def _commit(self, delivery: Delivery) -> None:
        require(not delivery.fatal, delivery.fatal)
        self.queue.extendleft(delivery.not_started)
        with self.writer.transaction():
            for failure in delivery.failed:
                self.writer.add_failure(failure)
            if delivery.shard:
                self.writer.add_shard(delivery.shard, delivery.names)
        for name, rows in zip(delivery.names, delivery.shard.rows if delivery.shard else [], strict=True):
            if name.content.startswith(PARTIAL_CONTENT):
                log.warning("%s changed while it was read. Run this again once it is complete", name.id)
            elif rows.lost:
                log.warning("Salvaged %s; lost %s", name.id, abridged([f"{a:.1f} to {b:.1f} s" for a, b in rows.lost]))
