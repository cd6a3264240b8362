"""What runs on a Dask worker: a few videos in, one shard out."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from distributed import get_worker

from momentloc import hardware
from momentloc.errors import MomentlocError
from momentloc.extractors.features import FeatureExtractor
from momentloc.pipeline.video_recipe import WorkConfig, build_extractor
from momentloc.store.manifest import BACKBONE
from momentloc.store.recipe import Recipe
from momentloc.store.shards import Shard, VideoRows, write_shard

MAX_SHARD_BYTES = 256 << 20
_turn = threading.Lock()  # one task at a time: its network already uses all the worker's threads
_loaded: dict[str, FeatureExtractor] = {}


@dataclass(frozen=True)
class Job:
    id: str
    store: Path
    videos: Path
    recipe: Recipe
    work: WorkConfig
    first_seconds: float
    device: str
    precision: str


@dataclass(frozen=True)
class Todo:
    id: str
    file: str
    stamp: str


@dataclass
class Outcome:
    shard: Shard | None = None
    failed: dict[str, str] = field(default_factory=dict)
    lost: dict[str, Sequence[tuple[float, float]]] = field(default_factory=dict)  # damaged seconds of salvaged videos
    not_started: list[Todo] = field(default_factory=list)
    fatal: str = ""  # a fault of the set-up, which would fail every video


def extract_shard(job: Job, todos: list[Todo]) -> Outcome:
    with _turn:
        try:
            return _extract(job, todos)
        except MomentlocError as error:
            return Outcome(fatal=str(error))


def _extract(job: Job, todos: list[Todo]) -> Outcome:
    if not (job.store / BACKBONE).exists() or not job.videos.is_dir():
        raise MomentlocError(blind_worker(get_worker().address, job.videos if not job.videos.is_dir() else job.store))
    extractor = _extractor(job)
    outcome, by_id = Outcome(not_started=todos[::-1]), {todo.id: todo for todo in todos}
    done: list[VideoRows] = []
    deadline = time.monotonic() + job.work.shard_seconds

    def while_there_is_room() -> Iterator[tuple[str, Path]]:
        while outcome.not_started:
            todo = outcome.not_started.pop()
            yield todo.id, job.videos / todo.file
            if time.monotonic() > deadline or sum(video.rows.nbytes for video in done) > MAX_SHARD_BYTES:
                return

    for result in extractor.run(while_there_is_room()):
        if result.rows is None:
            outcome.failed[result.video] = result.error
        else:
            todo = by_id[result.video]
            if result.findings.lost_seconds:
                outcome.lost[todo.id] = result.findings.lost_seconds
            done.append(VideoRows(todo.id, result.rows, result.findings.duration_seconds, todo.file, todo.stamp))
        get_worker().log_event(job.id, [result.video, result.findings.duration_seconds])
    outcome.shard = write_shard(job.store, done) if done else None
    return outcome


def blind_worker(address: str, path: Path) -> str:
    return f"The worker {address} cannot see {path}. Put the videos and the store at the same path on every machine."


def _extractor(job: Job) -> FeatureExtractor:
    """The network is loaded once for each job."""
    if job.id not in _loaded:
        while _loaded:
            _loaded.popitem()[1].close()
        worker = get_worker()
        threads = worker.state.nthreads
        torch.set_num_threads(threads)
        hardware.reuse_freed_memory()
        chosen = hardware.Hardware.choose(job.device, job.precision)
        on_gpu = chosen.device.type == "cuda"
        if on_gpu and ":" not in job.device and isinstance(worker.name, int):  # a local cluster numbers its workers
            chosen = replace(chosen, device=torch.device("cuda", worker.name % torch.cuda.device_count()))
        decoders = job.work.decoders or min(max(threads - 1 if on_gpu else threads // 4, 2), 16)
        work = replace(job.work, decoders=decoders)
        _loaded[job.id] = build_extractor(job.recipe, job.store / BACKBONE, chosen, work, job.first_seconds)
    return _loaded[job.id]
