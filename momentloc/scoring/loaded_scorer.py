"""An embedder and a scorer together: from a sentence and encoded videos to moments."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from momentloc.datasets import parsing
from momentloc.encoders.background import mean_vector
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.text.base import embed_one
from momentloc.errors import MomentlocError, require
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import Curve, ZeroShot
from momentloc.moments import Moment
from momentloc.progress import abridged
from momentloc.runs import adapted
from momentloc.runs.run import Run
from momentloc.scoring import confidence
from momentloc.scoring.runner import ScorerRunner, Windows

if TYPE_CHECKING:
    from momentloc.encoders.file_embedder import FileEmbedder
    from momentloc.hardware import Hardware

log = logging.getLogger(__name__)
ZERO_SHOT = "zero-shot"
MAX_TOP = 1000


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


class LoadedScorer:
    def __init__(self, embedder: Embedder, run: Run | None, device: str, precision: str) -> None:
        """With no run, the scorer is zero-shot."""
        self.embedder, self.run, self._device, self._precision = embedder, run, device, precision
        if run and not run.is_adapted:
            self.runner = ScorerRunner.of_run(run, self.hardware)
        else:
            self.runner = ScorerRunner(adapted.load_scorer(run) if run else self._zero_shot)
        self.embed = lru_cache(64)(self._embed)

    @property
    def name(self) -> str:
        return self.run.model if self.run else ZERO_SHOT

    @cached_property
    def hardware(self) -> "Hardware":
        from momentloc.hardware import Hardware  # a zero-shot search runs no network, and so imports no torch

        return Hardware.choose(self._device, "auto" if self._precision == "int8" else self._precision)

    @cached_property
    def files(self) -> "FileEmbedder":
        from momentloc.encoders.file_embedder import FileEmbedder

        return FileEmbedder(self.embedder, self._device, self._precision)

    def encode(self, videos: Sequence[Video], files: Sequence[Path | None]) -> list[Footage]:
        return [Footage(*parts) for parts in zip(videos, files, self.runner.encode(videos), strict=True)]

    def with_confidence(self, moment: Moment, video: Video, sentence: str) -> Moment:
        """It comes from the image-text model, whichever scorer chose the moment."""
        if not (calibration := confidence.calibration(self.embedder)):
            return moment
        score = moment.score
        if self.run:
            curve = Curve(self._zero_shot.encode([video])[0], self.picture_query(sentence))
            score = curve.score_of(moment.start, moment.end)
        return replace(moment, confidence=calibration.confidence(score) if np.isfinite(score) else 0.0)

    def picture_query(self, sentence: str) -> np.ndarray:
        """The vector that zero-shot compares with frames."""
        is_same = self.embedder.encoder is self.embedder.text_tower
        return self._zero_shot.as_query(self.embed(sentence) if is_same else self._embed_for_pictures(sentence))

    @cached_property
    def _zero_shot(self) -> ZeroShot:
        return ZeroShot(mean_vector(self.embedder))

    @cached_property
    def _embed_for_pictures(self) -> Callable[[str], np.ndarray]:
        return lru_cache(64)(lambda sentence: embed_one(self.embedder.text_tower, cleaned(sentence)))

    def _embed(self, sentence: str) -> np.ndarray:
        sentence, words = cleaned(sentence), self.embedder.recipe.words
        tokens = self.embedder.encoder.tokens(sentence)
        require(
            any(known and letters(token) for token, known in tokens),
            f"No word of '{sentence[:60]}' is known to {words.name if words else 'the model'}. Use other words.",
        )
        if unknown := [token for token, known in tokens if not known]:
            log.warning("Unknown words carry no meaning: %s", abridged(unknown))
        if sum(letters(token) for token, _ in tokens) < letters(sentence):
            log.warning("The sentence is too long for the text encoder: only its first %d tokens count", len(tokens))
        return embed_one(self.embedder.encoder, sentence)


def best_moments(runner: ScorerRunner, videos: Sequence[Footage], query: np.ndarray, top: int) -> list[Moment]:
    """Up to `top` of each video."""
    answers = runner.answer([footage.windows for footage in videos], [query] * len(videos), top)
    return [footage.moment(*row) for footage, rows in zip(videos, answers, strict=True) for row in rows.tolist()]


def check_top(top: int, name: str = "top") -> None:
    require(1 <= top <= MAX_TOP, f"{name} must be from 1 to {MAX_TOP}, not {top}.")


def cleaned(sentence: str) -> str:
    try:
        return parsing.sentence(sentence.encode(errors="replace").decode())
    except ValueError as error:
        raise MomentlocError(f"Cannot search: {error}. Describe the moment in a few words.") from error


def letters(text: str) -> int:
    return sum(map(str.isalnum, text))
