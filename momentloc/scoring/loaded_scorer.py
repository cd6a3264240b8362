"""A scorer with the embedder that feeds it, so that it can be given sentences and files."""

import copy
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from momentloc.datasets import parsing
from momentloc.encoders import phrase_bank
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.text import tower
from momentloc.encoders.text.base import embed_one
from momentloc.errors import MomentlocError, require
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import ZeroShot
from momentloc.moments import Moment
from momentloc.progress import abridged
from momentloc.runs import adapted
from momentloc.runs.run import Run
from momentloc.scoring.confidence import Yardstick
from momentloc.scoring.examples import Vocabulary
from momentloc.scoring.gauge import Gauge
from momentloc.scoring.judge import Judge, covers_most
from momentloc.scoring.runner import Footage, ScorerRunner

if TYPE_CHECKING:
    from momentloc.encoders.file_embedder import FileEmbedder

log = logging.getLogger(__name__)
ZERO_SHOT = "zero-shot"
REMEMBERED_SENTENCES = 64

WordsOf = Callable[[str], np.ndarray]  # from a sentence to its `[words, word_dim]` vectors


class LoadedScorer:
    """A zero-shot search runs no network, so torch is imported only for a trained model or a raw file."""

    def __init__(self, embedder: Embedder, run: Run | None, device: str, precision: str) -> None:
        """With no run, the scorer is zero-shot."""
        self.embedder = embedder
        self.run = run
        self._device = device
        self._precision = precision
        self.runner = self._load_runner()
        self.words_of: WordsOf = lru_cache(REMEMBERED_SENTENCES)(self._embed)
        self._image_text_words_of: WordsOf = lru_cache(REMEMBERED_SENTENCES)(self._embed_for_pictures)

    def _load_runner(self) -> ScorerRunner:
        if not self.run:
            return ScorerRunner(self._zero_shot)
        if self.run.is_adapted:
            scorer = adapted.load_scorer(self.run)
            # A run that learnt nothing is today's zero-shot, whichever release wrote it.
            return ScorerRunner(scorer if self.run.training_queries else self._zero_shot)

        from momentloc.hardware import Hardware

        precision = "auto" if self._precision == "int8" else self._precision  # int8 is for the backbone alone
        return ScorerRunner.of_run(self.run, Hardware.choose(self._device, precision))

    def with_stored_words(self, vocabulary: Vocabulary, sentences: Collection[str]) -> "LoadedScorer":
        """The same scorer for only these sentences, which it reads from the store and so need not embed one by one.

        `vocabulary` must be that of the scorer's own text encoder.
        """
        scorer = copy.copy(self)
        vocabulary.prepare(sentences)
        scorer.words_of = vocabulary.words
        if self.has_confidence:
            for_pictures = _image_text_vocabulary(vocabulary)
            for_pictures.prepare(sentences)
            scorer._image_text_words_of = for_pictures.words
        return scorer

    @property
    def name(self) -> str:
        return self.run.model if self.run else ZERO_SHOT

    @cached_property
    def file_embedder(self) -> "FileEmbedder":
        from momentloc.encoders.file_embedder import FileEmbedder

        return FileEmbedder(self.embedder, self._device, self._precision)

    def encode(self, videos: Sequence[Video], files: Sequence[Path | None]) -> list[Footage]:
        encoded = self.runner.encode(videos)
        return [Footage(video, file, windows) for video, file, windows in zip(videos, files, encoded, strict=True)]

    @property
    def has_confidence(self) -> bool:
        return self.embedder.recipe.pictures.reads_sentences

    def yardstick(self, frames: np.ndarray) -> Yardstick:
        """For the footage that `[rows, D]` frames stand for."""
        return Yardstick.measure(self._bank, frames)

    def judged(
        self,
        hits: Sequence[Moment],
        sentence: str,
        yardstick: Callable[[], Yardstick],
        video_of: Callable[[str], Video],
        doubt: float = 0,
    ) -> list[Moment]:
        """Give each of a search's hits, best first, its `confidence` and `throughout`. For `doubt`, see `Scale`."""
        if hits and self.has_confidence:
            return self._judge.judged(hits, self._image_text_words_of(sentence), yardstick(), video_of, doubt)
        return [replace(hit, throughout=covers_most(hit, video_of(hit.video).duration_seconds)) for hit in hits]

    def gauge(self, sentence: str, yardstick: Yardstick, video_of: Callable[[str], Video]) -> Gauge:
        return Gauge(self._judge, self._image_text_words_of(sentence), yardstick, video_of)

    def zero_shot_query(self, sentence: str) -> np.ndarray:
        """`[D]`: the vector that zero-shot compares with frames."""
        return self._zero_shot.as_query(self._image_text_words_of(sentence)).vector

    @cached_property
    def _bank(self) -> phrase_bank.PhraseBank:
        return phrase_bank.load(self.embedder)

    @cached_property
    def _zero_shot(self) -> ZeroShot:
        return ZeroShot(self._bank.background)

    @cached_property
    def _judge(self) -> Judge:
        scorer = self.runner.scorer
        if isinstance(scorer, ZeroShot):
            return Judge(self._bank, scorer, chose_the_hits=True)
        return Judge(self._bank, self._zero_shot, chose_the_hits=False)

    def _embed(self, sentence: str) -> np.ndarray:
        """`[words, word_dim]`, as the scorer's own text encoder reads the sentence."""
        sentence = cleaned(sentence)
        tokens = self.embedder.encoder.tokens(sentence)
        recipe = self.embedder.recipe.words
        require(
            any(is_known and letter_count(token) for token, is_known in tokens),
            f"No word of '{sentence[:60]}' is known to {recipe.name if recipe else 'the model'}. Use other words.",
        )
        if unknown := [token for token, is_known in tokens if not is_known]:
            log.warning("Unknown words carry no meaning: %s", abridged(unknown))
        if sum(letter_count(token) for token, _ in tokens) < letter_count(sentence):
            log.warning("The sentence is too long for the text encoder: only its first %d tokens count", len(tokens))
        return embed_one(self.embedder.encoder, sentence)

    def _embed_for_pictures(self, sentence: str) -> np.ndarray:
        """A trained run may read sentences with another encoder than the image-text model's."""
        if self.embedder.encoder is self.embedder.text_tower:
            return self.words_of(sentence)
        return embed_one(self.embedder.text_tower, cleaned(sentence))


def _image_text_vocabulary(own: Vocabulary) -> Vocabulary:
    """The same store's sentences as its image-text model reads them."""
    words = own.embedder.recipe.words
    if words is None or words.tokenizer == tower.TOKENIZER:
        return own
    store = own.store
    text = next((text for text in store.texts if text.recipe.tokenizer == tower.TOKENIZER), None)
    return Vocabulary(store, store.embedder(text), text)


def cleaned(sentence: str) -> str:
    require(isinstance(sentence, str), f"A sentence must be text, not {type(sentence).__name__}.")
    try:
        return parsing.sentence(sentence.encode(errors="replace").decode())
    except ValueError as error:
        raise MomentlocError(f"Cannot search: {error}. Describe the moment in a few words.") from error


def letter_count(text: str) -> int:
    """Letters and digits, which tokenizers keep, unlike spaces and their own marks."""
    return len([letter for letter in text if letter.isalnum()])
