"""Run a scorer over many videos and sentences. Validation, `evaluate`, `locate` and `search` all use this."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from momentloc import moments
from momentloc.errors import MomentlocError
from momentloc.models.scorer import Encoded, Scorer, Video
from momentloc.moments import TimedRows
from momentloc.progress import Progress
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples

if TYPE_CHECKING:
    from momentloc.hardware import Hardware
    from momentloc.models.base import Model

LONG_VIDEO_FACTOR = 1.5  # times the longest training video
WINDOW_OVERLAP = 0.5
MAX_BATCH = 64
MAX_BATCH_SECONDS = 8000
BATCH_BYTES = 2 << 30


class Window(NamedTuple):
    start_seconds: float
    encoded: Encoded


Windows = list[Window]  # of one video; most have one


class NotFinite(MomentlocError):
    """The scorer's numbers have overflowed."""


@dataclass(frozen=True)
class Windowing:
    """How a long video is shown to a model that was trained on short ones."""

    typical_seconds: float  # of the training videos
    longest_seconds: float
    nms: float

    def cut(self, video: Video) -> Iterator[tuple[float, Video]]:
        if video.duration_seconds <= LONG_VIDEO_FACTOR * self.longest_seconds:
            yield 0.0, video
            return
        rows = video.read()
        row_seconds = video.duration_seconds / len(rows)
        length = max(self.typical_seconds / row_seconds, 2)
        for first, end in moments.sliding_windows(len(rows), length, WINDOW_OVERLAP).round().astype(int).tolist():
            yield first * row_seconds, Video(video.id, (end - first) * row_seconds, rows[first:end].detach)

    def merge(self, rows: np.ndarray, top: int) -> np.ndarray:
        return moments.nms(rows[None, :, :2], rows[None, :, 2], min(self.nms, 0.99), top)[0]


@dataclass(frozen=True)
class ScorerRunner:
    scorer: Scorer
    hardware: "Hardware | None" = None  # None for a scorer that runs no network
    windowing: Windowing | None = None

    @classmethod
    def of_model(
        cls, model: "Model", hardware: "Hardware", typical_seconds: float, longest_seconds: float
    ) -> "ScorerRunner":
        windowing = None if model.any_length else Windowing(typical_seconds, longest_seconds, model.config.nms)
        return cls(model.to(hardware.device).eval(), hardware, windowing)

    @classmethod
    def of_run(cls, run: Run, hardware: "Hardware") -> "ScorerRunner":
        from momentloc.runs import weights

        return cls.of_model(weights.load_best(run), hardware, run.typical_seconds, run.longest_seconds)

    @property
    def precision(self) -> str:
        return self.hardware.precision if self.hardware else "fp32"

    def computing(self) -> AbstractContextManager[None]:
        return self.hardware.answering() if self.hardware else nullcontext()

    def encode(self, videos: Sequence[Video]) -> list[Windows]:
        owners, starts, pieces = [], [], []
        for owner, video in enumerate(videos):
            for start, piece in self.windowing.cut(video) if self.windowing else [(0.0, video)]:
                owners.append(owner)
                starts.append(start)
                pieces.append(piece)
        encoded: list[Windows] = [[] for _ in videos]
        for batch in self._batches([piece.duration_seconds for piece in pieces]):
            with self.computing():
                results = self.scorer.encode([pieces[index] for index in batch])
            for index, result in zip(batch, results, strict=True):
                encoded[owners[index]].append(Window(starts[index], result))
        return [sorted(windows, key=lambda window: window.start_seconds) for windows in encoded]

    def answer(self, videos: Sequence[Windows], words: Sequence[np.ndarray], top: int) -> list[np.ndarray]:
        """For each video and its sentence, up to `top` rows of (start, end, score), best first."""
        queries = [self.scorer.as_query(vectors) for vectors in words]
        owners = [owner for owner, windows in enumerate(videos) for _ in windows]
        windows = [window for windows in videos for window in windows]
        found: list[list[np.ndarray]] = [[] for _ in videos]
        for batch in self._batches([window.encoded.duration_seconds for window in windows]):
            with self.computing():
                results = self.scorer.predict(
                    [windows[n].encoded for n in batch], [queries[owners[n]] for n in batch], top
                )
            for index, rows in zip(batch, results, strict=True):
                if not rows.size or not np.isfinite(rows).all():
                    raise NotFinite("The model's scores are not finite: its training diverged. Train with a lower lr.")
                start = windows[index].start_seconds
                found[owners[index]].append(rows + np.array([start, start, 0]))
        return [self._merge(parts, top) for parts in found]

    def answer_examples(
        self, examples: Examples, top: int, shuffle_clips: bool = False, quiet: bool = False
    ) -> list[np.ndarray]:
        asked: dict[str, list[int]] = {video: [] for video in examples.videos}
        for index, query in enumerate(examples.queries):
            asked[query.video].append(index)
        videos = [shuffled(video) if shuffle_clips else video for video in examples.videos.values()]
        answers: dict[int, np.ndarray] = {}
        with Progress("Scoring queries", len(examples), bar=not quiet) as progress:
            for batch in self._batches([video.duration_seconds for video in videos]):
                ids = [videos[index].id for index in batch]
                encoded = dict(zip(ids, self.encode([videos[index] for index in batch]), strict=True))
                indices = [index for video in ids for index in asked[video]]
                windows = [encoded[examples.queries[index].video] for index in indices]
                found = self.answer(windows, [examples.words(index) for index in indices], top)
                answers.update(zip(indices, found, strict=True))
                progress.advance(len(indices))
        return [answers[index] for index in range(len(examples))]

    def _merge(self, parts: list[np.ndarray], top: int) -> np.ndarray:
        return self.windowing.merge(np.concatenate(parts), top) if self.windowing and len(parts) > 1 else parts[0]

    def _batches(self, durations: Sequence[float]) -> Iterator[list[int]]:
        """Indices, grouped by duration so that little is padded."""
        most = int(np.clip(BATCH_BYTES // max(self.scorer.bytes_per_query(), 1), 1, MAX_BATCH))
        batch: list[int] = []
        for index in np.argsort(durations, kind="stable").tolist():
            if len(batch) == most or (batch and len(batch) * durations[index] > MAX_BATCH_SECONDS):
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
    order = np.random.default_rng(zlib.crc32(video.id.encode(errors="replace"))).permutation(len(rows.vectors))
    return replace(rows, vectors=rows.vectors[order])
