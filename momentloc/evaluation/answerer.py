"""Run a model over many videos and sentences. Evaluation, `locate` and `search` all use this."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from momentloc import moments
from momentloc.evaluation.examples import Examples
from momentloc.hardware import Hardware
from momentloc.models import Encoded, Model, Video
from momentloc.progress import Progress

Windows = list[tuple[float, Encoded]]  # each with its start in seconds; most videos have one

LONG_VIDEO_FACTOR = 1.5  # times the longest training video
WINDOW_OVERLAP = 0.5
MAX_BATCH = 64
MAX_BATCH_SECONDS = 8000
BATCH_BYTES = 2 << 30


@dataclass(frozen=True)
class Answerer:
    model: Model
    hardware: Hardware
    typical_seconds: float  # of the training videos
    longest_seconds: float

    @torch.inference_mode()
    def encode(self, videos: Sequence[Video]) -> list[Windows]:
        pieces = [(owner, *piece) for owner, video in enumerate(videos) for piece in self._cut(video)]
        encoded: list[Windows] = [[] for _ in videos]
        for batch in self._batches([piece.duration_seconds for _, _, piece in pieces]):
            with self.hardware.autocast():
                results = self.model.encode([pieces[index][2] for index in batch])
            for index, result in zip(batch, results, strict=True):
                encoded[pieces[index][0]].append((pieces[index][1], result))
        return [sorted(windows, key=lambda window: window[0]) for windows in encoded]

    @torch.inference_mode()
    def answer(self, videos: Sequence[Windows], words: Sequence[Tensor], top: int) -> list[np.ndarray]:
        """For each video and its sentence, up to `top` rows of (start, end, score), best first."""
        pairs = [(owner, start, window) for owner, windows in enumerate(videos) for start, window in windows]
        found: list[list[np.ndarray]] = [[] for _ in videos]
        for batch in self._batches([window.duration_seconds for _, _, window in pairs]):
            owners, starts, windows = zip(*(pairs[index] for index in batch), strict=True)
            with self.hardware.autocast():
                results = self.model.predict(windows, [words[owner] for owner in owners], top)
            for owner, start, rows in zip(owners, starts, results, strict=True):
                found[owner].append(rows + np.array([start, start, 0]))
        return [parts[0] if len(parts) == 1 else self._merge(np.concatenate(parts), top) for parts in found]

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
                encoded = zip(batch, self.encode([videos[index] for index in batch]), strict=True)
                indices, windows = zip(*((i, w) for video, w in encoded for i in asked[videos[video].id]), strict=True)
                answers.update(
                    zip(indices, self.answer(windows, [examples[i].words for i in indices], top), strict=True)
                )
                progress.advance(len(indices))
        return [answers[index] for index in range(len(examples))]

    def _cut(self, video: Video) -> Iterator[tuple[float, Video]]:
        duration = video.duration_seconds
        if self.model.any_length or duration <= LONG_VIDEO_FACTOR * self.longest_seconds:
            yield 0.0, video
            return
        rows = video.read()
        row_seconds = duration / len(rows)
        length = max(self.typical_seconds / row_seconds, 2)
        for first, end in moments.sliding_windows(len(rows), length, WINDOW_OVERLAP).round().astype(int).tolist():
            yield first * row_seconds, Video(video.id, (end - first) * row_seconds, rows[first:end].detach)

    def _merge(self, rows: np.ndarray, top: int) -> np.ndarray:
        return moments.nms(rows[None, :, :2], rows[None, :, 2], min(self.model.config.nms, 0.99), top)[0]

    def _batches(self, durations: Sequence[float]) -> Iterator[list[int]]:
        """Indices, grouped by duration so that little is padded."""
        most = int(np.clip(BATCH_BYTES // max(self.model.bytes_per_query(), 1), 1, MAX_BATCH))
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
    return replace(video, read=partial(_read_shuffled, video))


def _read_shuffled(video: Video) -> Tensor:
    rows = video.read()
    return rows[np.random.default_rng(zlib.crc32(video.id.encode())).permutation(len(rows))]
