"""Hand a track's videos to Dask's workers, and commit each shard as it comes back."""

import json
import logging
import math
import os
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distributed import Client, KilledWorker, wait

from momentloc import kinds
from momentloc.errors import MomentlocError, first_line, require
from momentloc.ingest import cluster, delivery
from momentloc.ingest.compute import Compute
from momentloc.ingest.worker import Job, Refusal, blind_worker, run_task
from momentloc.media import photos
from momentloc.progress import Progress
from momentloc.store.activity import Activity
from momentloc.store.records import PICTURES, Failure
from momentloc.store.writer import Writer
from momentloc.tracks.base import Todo, Track

log = logging.getLogger(__name__)
PAUSED_SECONDS = 20  # after which a paused worker's task is given to another
MEMORY_CURE = (
    "Dask pauses a worker at 80% of its memory limit, and can spill nothing of ours. Start it with --memory-limit 0."
)


def run(track: Track, todos: list[Todo], writer: Writer, compute: Compute) -> None:
    """With nothing to do, the workers only load the track's model."""
    sent_track = track.for_workers(are_on_this_machine=not compute.scheduler)
    standing = compute.standing
    job_id = standing.job if standing else uuid.uuid4().hex
    is_background = bool(standing) and not compute.scheduler
    job = Job(job_id, sent_track, writer.path.absolute(), compute.device, is_background)
    with cluster.connect(compute, len(todos)) as client:
        if not todos:
            _load_models(client, job, compute)
            return
        log.info("%s %s; %s", track.activity, _counted(todos, writer), cluster.describe(client))
        for path in job.shared_paths(todos):
            for address, is_seen in client.run(os.path.exists, str(path), on_error="ignore").items():
                require(is_seen, blind_worker(address, path))
        if not client.nthreads():
            log.info("Waiting for workers to join")
        with Progress("Videos", len(todos)) as progress:
            tally = _Tally(todos, progress, lambda done: writer.report(Activity(track.name, done, len(todos))))
            client.subscribe_topic(job.id, tally.take)
            Dispatcher(client, job, todos, writer, compute).run()
            if track.defines_videos and not any(photos.is_photo(todo.path) for todo in todos):
                tally.log_speed()


def _load_models(client: Client, job: Job, compute: Compute) -> None:
    """So that a watcher's first video waits no longer than any other."""
    futures = [
        client.submit(run_task, job, [], pure=False, workers=[address], allow_other_workers=True)
        for address in client.nthreads()
    ]
    while not all(future.done() for future in futures):
        cluster.require_running(client)
        compute.require_wanted()
        time.sleep(cluster.POLL_SECONDS)
    for future in futures:
        if isinstance(result := future.result(), Refusal):
            raise MomentlocError(result.message)
    log.info("The workers are ready; %s", cluster.describe(client))


def _counted(todos: list[Todo], writer: Writer) -> str:
    known_kinds = {content: rows.kind for content, rows in writer.rows(PICTURES).items()}
    return kinds.count_each(
        kinds.PHOTO if photos.is_photo(todo.path) else known_kinds.get(todo.name.content, kinds.VIDEO) for todo in todos
    )


class _Tally:
    """Workers' reports as progress. A video counts by its size, so that one long one has a time left too."""

    def __init__(self, todos: list[Todo], progress: Progress, on_done: Callable[[int], None]) -> None:
        total_bytes = sum(todo.name.size_bytes + 1 for todo in todos)
        self.weights = {todo.name.id: (todo.name.size_bytes + 1) / total_bytes for todo in todos}  # of the unfinished
        self.progress = progress
        self.on_done = on_done  # is told how many videos are finished
        self.video_seconds = 0.0
        self.share_finished = 0.0
        self.in_hand: dict[str, float] = {}  # the share that is done of each
        self.has_advised = False

    def take(self, event: tuple[float, Any]) -> None:
        shares, durations_seconds, advice = json.loads(event[1])
        if advice and not self.has_advised:  # Every task of every worker may give it.
            self.has_advised = True
            log.info("%s", advice)
        # The videos of a worker that was lost are reported twice.
        finished = [video for video in durations_seconds if video in self.weights]
        for video in finished:
            self.share_finished += self.weights.pop(video)
            self.video_seconds += durations_seconds[video]
        self.in_hand = {video: share for video, share in (self.in_hand | shares).items() if video in self.weights}
        share = self.share_finished + sum(self.weights[video] * done for video, done in self.in_hand.items())
        self.progress.advance(len(finished), f"{share:.0%}", share)
        self.on_done(self.progress.done)

    def log_speed(self) -> None:
        elapsed_seconds = self.progress.elapsed_seconds
        speed = self.video_seconds / elapsed_seconds
        log.info("Extracted %.0f s of video in %.1f s, %.1fx real time", self.video_seconds, elapsed_seconds, speed)


@dataclass(frozen=True)
class Task:
    worker: str
    todos: list[Todo]


class Dispatcher:
    """Gives each worker one task at a time, so that the scheduler stays light and the workers finish together."""

    def __init__(self, client: Client, job: Job, todos: list[Todo], writer: Writer, compute: Compute) -> None:
        self.compute = compute
        self.client = client
        self.job = job
        self.writer = writer
        self.queue = deque(todos)
        self.running: dict[Any, Task] = {}  # by future
        self.suspects: set[str] = set()  # were in a task that kept killing workers, and now run alone
        self.paused_since: dict[str, float] = {}
        self.has_warned = False

    def run(self) -> None:
        while self.queue or self.running:
            cluster.require_running(self.client)
            self.compute.require_wanted()
            self._hand_out(self._usable_workers())
            if self.running:
                with suppress(TimeoutError):
                    wait(list(self.running), 1, "FIRST_COMPLETED")
            else:
                time.sleep(cluster.POLL_SECONDS)
            finished = [future for future in self.running if future.done()]
            for future in finished:
                self._collect(future, self.running.pop(future))

    def _usable_workers(self) -> list[str]:
        """A paused worker finishes the task in hand, and never starts another."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        idle = [address for address in paused if not workers[address]["metrics"]["task_counts"].get("executing")]
        stuck = self._paused_for_long(idle)
        if workers and len(stuck) == len(workers):
            raise MomentlocError(f"Every worker is paused; finished videos are kept.\n{MEMORY_CURE}")
        abandoned = [future for future, task in self.running.items() if task.worker in stuck and not future.done()]
        for future in abandoned:
            future.cancel()
            self.queue.extend(self.running.pop(future).todos)
        return [address for address in workers if address not in paused]

    def _paused_for_long(self, paused: list[str]) -> list[str]:
        now = time.monotonic()
        for address in set(paused) - self.paused_since.keys():
            log.warning("The worker %s is paused. %s", address, MEMORY_CURE)
        self.paused_since = {address: self.paused_since.get(address, now) for address in paused}
        return [address for address, since in self.paused_since.items() if now > since + PAUSED_SECONDS]

    def _hand_out(self, workers: list[str]) -> None:
        busy = {task.worker for task in self.running.values()}
        free = [address for address in workers if address not in busy]
        room = max(len(workers) - len(self.running), 0)
        for address in free[:room]:
            # Tasks shrink as the queue does, so that no worker is left with a long one at the end.
            fair_share = math.ceil(len(self.queue) / (2 * len(workers) - 1))
            if todos := self._take(min(fair_share, self.job.track.videos_per_task)):
                key = f"{self.job.track.name}-{uuid.uuid4().hex}"
                future = self.client.submit(
                    run_task, self.job, todos, key=key, workers=[address], allow_other_workers=True
                )
                self.running[future] = Task(address, todos)

    def _take(self, most: int) -> list[Todo]:
        todos: list[Todo] = []
        while len(todos) < most:
            if todos and (todos[0].name.id in self.suspects or self.queue[0].name.id in self.suspects):
                break
            todos.append(self.queue.popleft())
        return todos

    def _collect(self, future: Any, task: Task) -> None:
        try:
            result = future.result()
        except KilledWorker:
            self._isolate(task.todos)
            return
        except Exception as error:
            raise MomentlocError(
                f"A worker failed with {type(error).__name__}: {first_line(error)}\n"
                "Finished videos are kept. Fix the cause and run the same command again."
            ) from error
        if isinstance(result, Refusal):
            raise MomentlocError(result.message)
        if result.warning and not self.has_warned:
            log.warning("%s", result.warning)
            self.has_warned = True
        self.queue.extendleft(reversed(result.not_started))
        delivery.commit(result, self.job.track, self.writer)

    def _isolate(self, todos: list[Todo]) -> None:
        if len(todos) > 1:
            self.suspects.update(todo.name.id for todo in todos)
            self.queue.extend(todos)
            return
        name = todos[0].name
        failure = Failure(name.id, name.folder, "its worker died on every attempt, perhaps out of memory")
        delivery.record_failure(failure, self.job.track, self.writer)
