"""A trained run answering sentences about any video."""

import logging
import os
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from momentloc import files, moments
from momentloc.datasets import parsing
from momentloc.errors import MomentlocError, require
from momentloc.evaluation.answerer import Windows
from momentloc.evaluation.examples import Examples, default_split, stored_video
from momentloc.extractors import words
from momentloc.extractors.video import writing
from momentloc.hardware import Hardware
from momentloc.models import Video
from momentloc.moments import Moment
from momentloc.pipeline.single import CachedExtractor
from momentloc.progress import some
from momentloc.store.reader import Store
from momentloc.store.shards import ENCODER
from momentloc.training.run import Run

log = logging.getLogger(__name__)
MAX_TOP = 1000
SEARCH_BLOCK = 1024  # videos
LIBRARY_CACHE_BYTES = 2 << 30
MAP_SIDE = 128


class Locator:
    """A loaded run. Get one from `momentloc.load_run`."""

    def __init__(self, run: Run, hardware: Hardware) -> None:
        self._run, self._answerer = run, run.answerer(hardware)
        self._extractor = CachedExtractor(run, hardware)
        self._embed = lru_cache(64)(self._embed_anew)

    @property
    def model(self) -> str:
        return self._run.model

    @property
    def scores_compare_across_videos(self) -> bool:
        return self._answerer.model.comparable_scores

    def encode(self, video: str | os.PathLike[str]) -> "EncodedVideo":
        """Do all the work on a video file that does not depend on the sentence."""
        path = Path(video)
        rows, duration = self._extractor.features(path)
        [windows] = self._answerer.encode([Video(path.stem, duration, lambda: torch.from_numpy(rows))])
        return EncodedVideo(path.stem, duration, path, self, windows)

    def locate(self, video: str | os.PathLike[str], sentence: str, top: int = 5) -> list[Moment]:
        """The best moments of a video file, best first."""
        self._run.require_backbone()
        require(Path(video).is_file(), f"No such video: {video}. Check the path.")
        self._embed(sentence)  # refuse a bad sentence before the slow part
        return self.encode(video).locate(sentence, top)

    def open_store(self, store: str | os.PathLike[str] | None = None) -> "Library":
        """The videos of a store: the run's own, unless another is named."""
        return Library(self, self._run.open_store(Path(store) if store else None, with_queries=False))

    @cached_property
    def _encoder(self) -> words.Encoder:
        return words.open_saved(self._run.path / ENCODER)

    def _embed_anew(self, sentence: str) -> torch.Tensor:
        try:
            sentence = parsing.sentence(sentence.encode(errors="replace").decode())
        except ValueError as error:
            raise MomentlocError(f"Cannot search: {error}. Describe the moment in a few words.") from error
        tokens = self._encoder.tokens(sentence)
        require(
            any(known and any(map(str.isalnum, token)) for token, known in tokens),
            f"No word of '{sentence[:60]}' is known to {self._run.recipe.words}. Use other words.",
        )
        if unknown := [token for token, known in tokens if not known]:
            log.warning("Unknown words carry no meaning: %s", some(unknown))
        vectors, [rows] = self._encoder.embed([sentence])
        return torch.from_numpy(vectors[rows])

    def _ask(self, videos: list["EncodedVideo"], sentence: str, top: int) -> list[Moment]:
        require(1 <= top <= MAX_TOP, f"top must be from 1 to {MAX_TOP}, not {top}.")
        answers = self._answerer.answer(
            [video._windows for video in videos], [self._embed(sentence)] * len(videos), top
        )
        return [
            Moment(video.id, start, min(end, video.duration_seconds), score)
            for video, rows in zip(videos, answers, strict=True)
            for start, end, score in rows.tolist()
        ]


@dataclass(frozen=True, eq=False)
class EncodedVideo:
    """A video ready for many sentences. Get one from `Locator.encode` or `Library.video`."""

    id: str
    duration_seconds: float
    _file: Path | None = field(repr=False)
    _locator: Locator = field(repr=False)
    _windows: Windows = field(repr=False)

    def locate(self, sentence: str, top: int = 5) -> list[Moment]:
        """The best moments, best first."""
        return self._locator._ask([self], sentence, top)

    def cut(self, moment: Moment, target: str | os.PathLike[str]) -> None:
        """Save a moment as an MP4 file."""
        require(self._file, f"The store has no video file for {self.id}.")
        assert self._file
        writing.transcode(self._file, Path(target), moment.start, moment.end)

    @torch.inference_mode()
    def explain(self, sentence: str) -> dict[str, Any]:
        """Why the best moment won.

        `words`: each token, whether it is `known`, and its `weight` (None unless the model attends).
        `map`: rows of (start, end, score) for the candidates, the best in each cell of `cell_seconds`.
        """
        answerer, vectors = self._locator._answerer, self._locator._embed(sentence)
        best = answerer.answer([[window] for window in self._windows], [vectors] * len(self._windows), 1)
        offset, window = self._windows[int(np.argmax([rows[0, 2] for rows in best]))]
        with answerer.hardware.autocast():
            spans, scores = (tensor[0].double().cpu().numpy() for tensor in answerer.model.score([window], [vectors]))
            attention = answerer.model.word_attention(window, vectors)
        rows = np.column_stack([spans + offset, scores])[np.argsort(-scores)][: np.isfinite(scores).sum()]
        finest = np.diff(np.unique(answerer.model.candidates(window.duration_seconds)[:, 0]))
        cell = max(
            float(np.median(finest)) if len(finest) else window.duration_seconds, window.duration_seconds / MAP_SIDE
        )
        first_in_cell = np.unique(((rows[:, :2] - offset) / cell).round(), axis=0, return_index=True)[1]
        tokens = self._locator._encoder.tokens(parsing.sentence(sentence))
        weights = [None] * len(tokens) if attention is None else attention.tolist()
        return {
            "words": [{"token": t, "known": k, "weight": w} for (t, k), w in zip(tokens, weights, strict=False)],
            "map": rows[first_in_cell].round(5).tolist(),
            "map_seconds": [offset, offset + window.duration_seconds],
            "cell_seconds": cell,
        }


class Library:
    """A store's videos as a run sees them. Get one from `Locator.open_store`."""

    def __init__(self, locator: Locator, store: Store) -> None:
        self._locator, self._store = locator, store
        self._encoded: dict[str, EncodedVideo] = {}
        self._encoded_bytes = 0

    @property
    def durations(self) -> dict[str, float]:
        """Seconds, by video id."""
        return {video: entry.duration for video, entry in sorted(self._store.manifest.videos.items())}

    def video(self, video: str) -> EncodedVideo:
        require(video in self._store.manifest.videos, f"The store has no video '{video[:80]}'.")
        return self._encode([video])[0]

    def search(self, sentence: str, top: int = 5) -> list[Moment]:
        """The best moments of all the videos, best first. See `Locator.scores_compare_across_videos`."""
        self._locator._embed(sentence)
        ids = list(self.durations)
        found: list[Moment] = []
        for first in range(0, len(ids), SEARCH_BLOCK):
            videos = self._encode(ids[first : first + SEARCH_BLOCK])
            found = sorted(found + self._locator._ask(videos, sentence, top), key=lambda moment: -moment.score)[:top]
        return found

    def playable_file(self, video: str) -> Path | None:
        """A file of this video that browsers play, converted once if need be; None if there is no file."""
        source = self._file(video)
        if source is None or writing.plays_in_browsers(source):
            return source
        copy = files.cache_folder() / "playable" / f"{files.fingerprint([str(source), files.stamp(source)])}.mp4"
        if not copy.exists():
            writing.transcode(source, copy)
        return copy.absolute()

    def results(self, split: str | None = None) -> list[dict[str, Any]]:
        """Each query of a split (test unless named), worst first: `video`, `sentence`, `truth`, `prediction`, `iou`."""
        store = self._locator._run.open_store(self._store.path)
        examples = Examples.of_split(store, split or default_split(store.manifest.annotated))
        results: list[dict[str, Any]] = [
            {
                "video": query.video,
                "sentence": query.sentence,
                "truth": [list(span) for span in query.moments],
                "prediction": rows[0, :2].tolist(),
                "iou": float(moments.best_iou(rows[0, :2], np.array(query.moments))),
            }
            for query, rows in zip(examples.queries, self._locator._answerer.answer_examples(examples, 1), strict=True)
        ]
        return sorted(results, key=lambda result: result["iou"])

    def _file(self, video: str) -> Path | None:
        entry = self._store.manifest.videos.get(video)
        path = Path(self._store.manifest.source) / entry.file if entry and entry.file else None
        return path if path and path.is_file() else None

    def _encode(self, ids: list[str]) -> list[EncodedVideo]:
        new = [stored_video(self._store, video) for video in ids if video not in self._encoded]
        fresh = {}
        for video, windows in zip(new, self._locator._answerer.encode(new), strict=True):
            fresh[video.id] = EncodedVideo(
                video.id, video.duration_seconds, self._file(video.id), self._locator, windows
            )
            if self._encoded_bytes < LIBRARY_CACHE_BYTES:
                self._encoded[video.id] = fresh[video.id]
                self._encoded_bytes += sum(x.nbytes for _, window in windows for x in window.tensors.values())
        return [fresh.get(video) or self._encoded[video] for video in ids]
