"""What a worker keeps loaded to extract pictures: a backbone, and the decoders that feed it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from momentloc.encoders import int8
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.feature_extractor import (
    FEWEST_DECODERS,
    Embeds,
    FeatureExtractor,
    Outcome,
    WorkConfig,
    build_extractor,
)
from momentloc.media import photos
from momentloc.media.decoder_team import DecoderTeam
from momentloc.recipes import Extracted
from momentloc.store.shards import Features
from momentloc.tracks import photo_worker
from momentloc.tracks.base import Embedded, Todo, Unusable, Workplace

MOST_DECODERS = 16
CPU_THREADS_PER_DECODER = 4  # on a CPU, the network needs most of the threads
NOTABLE_WAIT_SECONDS = 20  # A shorter wait for frames may be only the decoders' start, and is not worth a message.


@dataclass(frozen=True)
class PictureWorker:
    job: str
    extractor: FeatureExtractor
    recipe: Extracted

    _loaded: ClassVar["PictureWorker | None"] = None
    _idle_team: ClassVar[DecoderTeam | None] = None  # Starting decoders can take longer than a small job.

    @classmethod
    def of_job(
        cls,
        workplace: Workplace,
        embedder: Embedder,
        work: WorkConfig,
        first_seconds: float,
        precision: str,
        is_library: bool,
    ) -> "PictureWorker":
        """The network is loaded once for each job, and replaces that of the job before."""
        if cls._loaded and cls._loaded.job == workplace.job:
            return cls._loaded
        if cls._loaded:
            cls._idle_team = cls._loaded.extractor.team
            cls._loaded = None
        network, is_on_gpu = _load_network(embedder, precision, is_library, workplace)
        work = replace(work, decoders=work.decoders or _decoder_count(workplace.threads, is_on_gpu))
        extractor = build_extractor(network, embedder.pictures, work, first_seconds)
        if cls._idle_team and len(cls._idle_team.decoders) == work.decoders:
            extractor.team = cls._idle_team
        elif cls._idle_team:
            cls._idle_team.close()
        cls._idle_team = None
        cls._loaded = cls(workplace.job, extractor, embedder.pictures)
        return cls._loaded

    def embed(self, todos: Iterator[Todo], workplace: Workplace) -> Iterator[Embedded | Unusable]:
        waiting_photos: list[Todo] = []

        def videos() -> Iterator[tuple[str, Path]]:
            for todo in todos:
                if photos.is_photo(todo.path):
                    waiting_photos.append(todo)
                else:
                    yield todo.name.id, todo.path

        for outcome in self.extractor.run(videos(), lambda: self._report(workplace)):
            self._report(workplace)
            if outcome.rows is None:
                yield Unusable(outcome.video, outcome.error)
            else:
                yield Embedded(outcome.video, self._features(outcome))
        threads = len(self.extractor.team.decoders)
        yield from photo_worker.embed(waiting_photos, self.extractor.network, self.recipe, threads)

    def _report(self, workplace: Workplace) -> None:
        workplace.report(self.extractor.shares_done())
        if advice := waiting_advice(self.extractor, workplace.threads):
            workplace.advise(advice)

    def _features(self, outcome: Outcome) -> Features:
        rows = outcome.timed_rows(self.recipe.step_seconds)
        return Features(
            content=outcome.sha256,
            rows=rows.merged() if self.recipe.skip_alike else rows,
            duration_seconds=outcome.findings.duration_seconds,
            precision=self.extractor.network.precision,
            hdr=outcome.findings.hdr,
            lost=outcome.findings.lost_seconds,
            recorded=outcome.findings.recorded,
            skip_alike=self.recipe.skip_alike,
        )


def waiting_advice(extractor: FeatureExtractor, threads: int) -> str | None:
    """What to change, if the network has spent most of its time waiting for frames."""
    waiting_seconds = extractor.waiting_seconds
    if waiting_seconds <= max(extractor.network_seconds, NOTABLE_WAIT_SECONDS):
        return None
    share = waiting_seconds / (waiting_seconds + extractor.network_seconds)
    decoders = len(extractor.team.decoders)
    if decoders < threads:
        cure = f"Try --set decoders={threads} (it is {decoders})"
    else:
        cure = "Each of the worker's threads has a decoder already, so give it more cores or add machines"
    return (
        f"The backbone has waited for frames {share:.0%} of the time, so reading the videos limits the speed. "
        f"{cure}. If cores are idle, put the videos on a faster disk."
    )


def _decoder_count(threads: int, is_on_gpu: bool) -> int:
    spare_threads = threads - 1 if is_on_gpu else threads // CPU_THREADS_PER_DECODER
    return min(max(spare_threads, FEWEST_DECODERS), MOST_DECODERS)


def _load_network(embedder: Embedder, precision: str, is_library: bool, workplace: Workplace) -> tuple[Embeds, bool]:
    """The network, and whether it runs on a GPU."""
    if precision == int8.NAME:
        int8.require_support(embedder)
        return int8.Int8Network(embedder, workplace.threads), False

    from momentloc.encoders import picture_recipes  # int8 is spared the seconds that torch takes to import

    device = workplace.start_torch()
    hardware, precision = picture_recipes.choose_hardware(embedder, device, precision, is_library)
    return picture_recipes.load_network(embedder, hardware, precision), hardware.device.type == "cuda"
