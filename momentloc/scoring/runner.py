"""The scoring stage: run a scorer over videos and sentences, in batches that fit in memory.

Validation, `evaluate`, `locate`, `search` and the viewer all get their moments here.
"""

import heapq
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from momentloc.errors import MomentlocError
from momentloc.models.scorer import Encoded, Scorer, Video
from momentloc.moments import Moment, TimedRows, resized
from momentloc.progress import Progress
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples
from momentloc.scoring.windowing import Excerpt, Windowing

if TYPE_CHECKING:
    from momentloc.hardware import Hardware
    from momentloc.models.base import Model

# The limits of one batch: in videos, in their total length, and in the memory of their queries.
MAX_BATCH = 64
MAX_BATCH_SECONDS = 8000
BATCH_BYTES = 2 << 30
# All three are multiplied by one for each this much memory that a GPU has, since small batches leave it idle.
GPU_BYTES_PER_BATCH = 8 << 30


class Window(NamedTuple):
    start_seconds: float
    encoded: Encoded


Windows = list[Window]  # of one video; most have one


@dataclass(frozen=True)
class Footage:
    """A video as a scorer has encoded it."""

    video: Video
    file: Path | None
    windows: Windows

    def moment(self, start: float, end: float, score: float) -> Moment:
        path = str(self.file) if self.file else None
        return Moment(self.video.id, start, min(end, self.video.duration_seconds), score, path)

    @property
    def size_bytes(self) -> int:
        return sum(tensor.nbytes for window in self.windows for tensor in window.encoded.tensors.values())


class Wanted(NamedTuple):
    """Which moments a search is to return."""

    top: int
    per_video: int
    length_seconds: float | None = None  # None lets the scorer choose


class NotFinite(MomentlocError):
    """The scorer's numbers have overflowed."""


@dataclass(frozen=True)
class ScorerRunner:
    scorer: Scorer
    hardware: "Hardware | None" = None  # None for a scorer that runs no network
    windowing: Windowing | None = None  # None for a scorer that takes any length

    @classmethod
    def of_model(
        cls, model: "Model", hardware: "Hardware", typical_seconds: float, longest_seconds: float
    ) -> "ScorerRunner":
        """The seconds are the median and the greatest length of its training videos."""
        windowing = None if model.any_length else Windowing(typical_seconds, longest_seconds, model.config.nms)
        return cls(model.to(hardware.device).eval(), hardware, windowing)

    @classmethod
    def of_run(cls, run: Run, hardware: "Hardware") -> "ScorerRunner":
        from momentloc.runs import weights  # imports torch

        return cls.of_model(weights.load_best(run), hardware, run.typical_seconds, run.longest_seconds)

    @property
    def precision(self) -> str:
        return self.hardware.precision if self.hardware else "fp32"

    def computing(self) -> AbstractContextManager[None]:
        """Call the scorer's methods inside this."""
        return self.hardware.answering() if self.hardware else nullcontext()

    def encode(self, videos: Sequence[Video]) -> list[Windows]:
        pieces: list[Excerpt] = []
        owners: list[int] = []  # each piece's video
        for owner, video in enumerate(videos):
            own_pieces = list(self.windowing.cut(video)) if self.windowing else [Excerpt(0.0, video)]
            pieces += own_pieces
            owners += [owner] * len(own_pieces)

        encoded: list[Windows] = [[] for _ in videos]
        for batch in self._encoding_batches([piece.video for piece in pieces]):
            with self.computing():
                results = self.scorer.encode([pieces[index].video for index in batch])
            for index, result in zip(batch, results, strict=True):
                encoded[owners[index]].append(Window(pieces[index].start_seconds, result))
        return [sorted(windows, key=lambda window: window.start_seconds) for windows in encoded]

    def answer(self, videos: Sequence[Windows], words: Sequence[np.ndarray], top: int) -> list[np.ndarray]:
        """For each video and its sentence, up to `top` rows of (start, end, score), best first."""
        queries = [self.scorer.as_query(vectors) for vectors in words]
        windows = [window for own_windows in videos for window in own_windows]
        owners = [owner for owner, own_windows in enumerate(videos) for _ in own_windows]

        found: list[list[np.ndarray]] = [[] for _ in videos]
        for batch in self._batches([window.encoded.duration_seconds for window in windows]):
            batch_videos = [windows[index].encoded for index in batch]
            batch_queries = [queries[owners[index]] for index in batch]
            with self.computing():
                results = self.scorer.predict(batch_videos, batch_queries, top)
            for index, rows in zip(batch, results, strict=True):
                if not rows.size or not np.isfinite(rows).all():
                    raise NotFinite("The model's scores are not finite: its training diverged. Train with a lower lr.")
                start_seconds = windows[index].start_seconds
                found[owners[index]].append(rows + np.array([start_seconds, start_seconds, 0]))
        return [self._merge(parts, top) for parts in found]

    def answer_examples(
        self, examples: Examples, top: int, shuffle_clips: bool = False, quiet: bool = False
    ) -> list[np.ndarray]:
        """As `answer`, where each label's own video is its only candidate. Each video is encoded once."""
        asked_of: dict[str, list[int]] = {video: [] for video in examples.videos}
        for index, query in enumerate(examples.queries):
            asked_of[query.video].append(index)
        videos = [shuffled(video) if shuffle_clips else video for video in examples.videos.values()]

        answers: dict[int, np.ndarray] = {}
        with Progress("Scoring queries", len(examples), bar=not quiet) as progress:
            for batch in self._batches([video.duration_seconds for video in videos]):
                members = [videos[index] for index in batch]
                ids = [video.id for video in members]
                encoded = dict(zip(ids, self.encode(members), strict=True))
                indices = [index for video in ids for index in asked_of[video]]
                windows = [encoded[examples.queries[index].video] for index in indices]
                words = [examples.words(index) for index in indices]
                answers.update(zip(indices, self.answer(windows, words, top), strict=True))
                progress.advance(len(indices))
        return [answers[index] for index in range(len(examples))]

    def best_moments(self, blocks: Iterable[Sequence[Footage]], words: np.ndarray, wanted: Wanted) -> list[Moment]:
        """The best moments of many videos for one sentence. They come in blocks, so that not all need be in memory."""
        if self.scorer.has_score_curve:
            return self._best_by_peaks(chain.from_iterable(blocks), words, wanted)
        most_in_video = min(wanted.top, wanted.per_video)
        hits: list[Moment] = []
        for block in blocks:
            answers = self.answer([footage.windows for footage in block], [words] * len(block), most_in_video)
            for footage, rows in zip(block, answers, strict=True):
                for start, end, score in rows.tolist():
                    if wanted.length_seconds is not None:
                        start, end = resized(start, end, wanted.length_seconds, footage.video.duration_seconds)
                    hits.append(footage.moment(start, end, score))
            hits = sorted(hits, key=lambda moment: -moment.score)[: wanted.top]
        return hits

    def _best_by_peaks(self, videos: Iterable[Footage], words: np.ndarray, wanted: Wanted) -> list[Moment]:
        """The moments that `answer` gives, but boundaries are found only for peaks that can be among the best."""
        query = self.scorer.as_query(words)
        curves = ((footage, self.scorer.score_curve(footage.windows[0].encoded, query)) for footage in videos)
        highest = heapq.nlargest(wanted.top, curves, key=lambda pair: pair[1].peaks.max())
        each_videos_best = []
        for footage, curve in highest:
            found = islice(curve.moments(wanted.length_seconds), wanted.per_video)
            each_videos_best.append(starmap(footage.moment, found))
        return list(islice(heapq.merge(*each_videos_best, key=lambda moment: -moment.score), wanted.top))

    def _merge(self, parts: list[np.ndarray], top: int) -> np.ndarray:
        if self.windowing and len(parts) > 1:
            return self.windowing.merge(np.concatenate(parts), top)
        return parts[0]

    def _encoding_batches(self, videos: Sequence[Video]) -> Iterator[list[int]]:
        """As `_batches`. Videos that training has prepared may be on a GPU, so they never share one with others."""
        for is_prepared in True, False:
            alike = [index for index, video in enumerate(videos) if bool(video.prepared) == is_prepared]
            for batch in self._batches([videos[index].duration_seconds for index in alike]):
                yield [alike[place] for place in batch]

    def _batches(self, durations_seconds: Sequence[float]) -> Iterator[list[int]]:
        """Indices, grouped by duration so that little is padded."""
        gpu_bytes = self.hardware.gpu_memory_bytes if self.hardware else 0
        factor = max(gpu_bytes // GPU_BYTES_PER_BATCH, 1)
        fitting = factor * BATCH_BYTES // max(self.scorer.bytes_per_query(), 1)
        most = min(max(fitting, 1), factor * MAX_BATCH)
        most_seconds = factor * MAX_BATCH_SECONDS
        batch: list[int] = []
        for index in np.argsort(durations_seconds, kind="stable").tolist():
            if len(batch) == most or len(batch) * durations_seconds[index] > most_seconds:
                yield batch
                batch = []
            batch.append(index)
        if batch:
            yield batch


def shuffled(video: Video) -> Video:
    """The same rows in a random order that depends only on the id."""
    return Video.of(video.id, video.duration_seconds, partial(_read_shuffled, video))


def _read_shuffled(video: Video) -> TimedRows:
    assert video.read_timed
    rows = video.read_timed()
    seed = zlib.crc32(video.id.encode(errors="replace"))
    order = np.random.default_rng(seed).permutation(len(rows.vectors))
    return replace(rows, vectors=rows.vectors[order])
