"""What runs on a Dask worker: a few videos in, one shard out."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from distributed import get_worker

from momentloc import files, process
from momentloc.encoders import int8
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.feature_extractor import Embeds, FeatureExtractor, Outcome, WorkConfig, build_extractor
from momentloc.errors import MomentlocError, require
from momentloc.store.formats import MANIFEST
from momentloc.store.records import PARTIAL_CONTENT, Failure, Name
from momentloc.store.shards import Features, Shard, write_shard

MAX_SHARD_BYTES = 256 << 20
REPORT_EVERY_SECONDS = 1
_turn = threading.Lock()  # one task at a time: its network already uses all the worker's threads
_loaded: dict[str, FeatureExtractor] = {}


@dataclass(frozen=True)
class Job:
    id: str
    folders: dict[int, Path]
    embedder: Embedder  # its home is the store
    model_copy: Path | None  # the driver's copy of an image-text model; a worker that sees it needs no network
    work: WorkConfig
    first_seconds: float
    device: str
    precision: str
    for_library: bool

    @property
    def store(self) -> Path:
        return self.embedder.home

    def path_of(self, name: Name) -> Path:
        return self.folders[name.folder] / name.file


@dataclass
class Delivery:
    shard: Shard | None = None
    names: list[Name] = field(default_factory=list)  # of the shard's videos, now with their content
    failed: list[Failure] = field(default_factory=list)
    not_started: list[Name] = field(default_factory=list)
    fatal: str = ""  # a fault of the set-up, which would fail every video


def extract_shard(job: Job, todos: list[Name]) -> Delivery:
    with whole_worker() as threads:
        try:
            return _extract(job, todos, threads)
        except MomentlocError as error:
            return Delivery(fatal=str(error))


def _extract(job: Job, todos: list[Name], threads: int) -> Delivery:
    for path in job.folders[todos[0].folder], job.store / MANIFEST:
        require(path.exists(), blind_worker(get_worker().address, path))
    extractor = _extractor(job, threads)
    delivery, by_id = Delivery(not_started=todos[::-1]), {todo.id: todo for todo in todos}
    done: list[Features] = []
    stamps_before: dict[str, str | None] = {}
    reported = started = time.monotonic()

    def while_there_is_room() -> Iterator[tuple[str, Path]]:
        while delivery.not_started:
            todo = delivery.not_started.pop()
            stamps_before[todo.id] = _stamp(job.path_of(todo))
            yield todo.id, job.path_of(todo)
            held_bytes = sum(video.rows.vectors.nbytes for video in done)
            if time.monotonic() > started + job.work.shard_seconds or held_bytes > MAX_SHARD_BYTES:
                return

    def report_shares() -> None:
        nonlocal reported
        if time.monotonic() > reported + REPORT_EVERY_SECONDS:
            reported = time.monotonic()
            _report(job, extractor.shares_done(), {})

    for outcome in extractor.run(while_there_is_room(), report_shares):
        todo = by_id[outcome.video]
        if outcome.rows is None:
            delivery.failed.append(Failure(todo.id, todo.folder, outcome.error))
        else:
            name = _as_read(todo, outcome.sha256, stamps_before[todo.id], _stamp(job.path_of(todo)))
            done.append(_features(name.content, outcome, job, extractor.network.precision))
            delivery.names.append(name)
        _report(job, {}, {todo.id: outcome.findings.duration_seconds})
    delivery.shard = write_shard(job.store, done) if done else None
    return delivery


def _stamp(path: Path) -> str | None:
    with suppress(OSError):
        return files.stamp(path)
    return None


def _as_read(todo: Name, sha256: str, stamp_before: str | None, stamp_after: str | None) -> Name:
    """The hash is taken after decoding. If the file changed meanwhile, the rows are not those of that content."""
    if stamp_before and stamp_before == stamp_after:
        return replace(todo, content=sha256, stamp=stamp_before)
    return replace(todo, content=PARTIAL_CONTENT + uuid.uuid4().hex)


def _report(job: Job, shares_done: dict[str, float], finished_seconds: dict[str, float]) -> None:
    # As JSON, because a file name that is not UTF-8 would break the worker's line to the scheduler.
    get_worker().log_event(job.id, json.dumps([shares_done, finished_seconds]))


def _features(content: str, outcome: Outcome, job: Job, precision: str) -> Features:
    found, rows = outcome.findings, outcome.timed_rows(job.embedder.pictures.step_seconds)
    skips = job.embedder.pictures.skip_alike
    return Features(
        content=content,
        rows=rows.merged() if skips else rows,
        duration_seconds=found.duration_seconds,
        precision=precision,
        hdr=found.hdr,
        lost=found.lost_seconds,
        recorded=found.recorded,
        skip_alike=skips,
    )


def blind_worker(address: str, path: Path) -> str:
    return f"The worker {address} cannot see {path}. Put the videos and the store at the same path on every machine."


def own_device(device: str, worker_name: object, gpus: int) -> str:
    """A local cluster numbers its workers, and each takes the GPU of its number."""
    return (
        f"cuda:{worker_name % gpus}" if gpus and device in ("auto", "cuda") and isinstance(worker_name, int) else device
    )


@contextmanager
def whole_worker() -> Iterator[int]:
    """Give one task all of this worker's threads, and yield their number."""
    with _turn:
        process.reuse_freed_memory()
        yield get_worker().state.nthreads


def start_torch(device: str, threads: int) -> str:
    """Returns this worker's own device."""
    import torch

    torch.set_num_threads(threads)
    return own_device(device, get_worker().name, torch.cuda.device_count())


def _extractor(job: Job, threads: int) -> FeatureExtractor:
    """The network is loaded once for each job."""
    if job.id not in _loaded:
        while _loaded:
            _loaded.popitem()[1].close()
        embedder = job.embedder
        if job.model_copy and job.model_copy.is_dir():
            embedder = replace(embedder, model_folder=job.model_copy)
        network, on_gpu = _network(job, embedder, threads)
        decoders = job.work.decoders or min(max(threads - 1 if on_gpu else threads // 4, 2), 16)
        work = replace(job.work, decoders=decoders)
        _loaded[job.id] = build_extractor(network, embedder.pictures, work, job.first_seconds)
    return _loaded[job.id]


def _network(job: Job, embedder: Embedder, threads: int) -> tuple[Embeds, bool]:
    """Also whether it runs on a GPU."""
    if job.precision == int8.NAME:  # which spares the seconds that torch takes to import
        int8.require_support(embedder)
        return int8.Int8Network(embedder, threads), False
    from momentloc.encoders import picture_recipes

    # The GPU first: which precision is fastest depends on it.
    hardware, precision = picture_recipes.choose_hardware(
        embedder, start_torch(job.device, threads), job.precision, job.for_library
    )
    return picture_recipes.load_network(embedder, hardware, precision), hardware.device.type == "cuda"
