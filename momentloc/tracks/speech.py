"""The speech track: one row for each line that is said, from subtitles or else from Whisper."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from momentloc import settings
from momentloc.downloads import DownloadError
from momentloc.encoders.speech import meaning
from momentloc.errors import first_line
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.facts import Json
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, Name
from momentloc.store.writer import Writer
from momentloc.tracks import speech_index, speech_renewal
from momentloc.tracks.base import Embedded, Todo, Track, TrackSearch, Unusable, Workplace
from momentloc.tracks.speech_search import SpeechSearch
from momentloc.tracks.speech_settings import SpeechSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SpeechTrack(Track):
    """A search imports this module too, so the methods that need PyAV import their code themselves."""

    options: SpeechSettings
    meaning_model: str  # the sentence encoder, with its revision
    is_asked_now: bool

    name = SPEECH
    activity = "Finding the speech in"
    Settings = SpeechSettings

    @classmethod
    def configure(cls, remembered: Json, asked: Mapping[str, Any], is_asked_now: bool) -> Self:
        """Settings that this command gives are tried here, so that the store never remembers one that is refused."""
        from momentloc.encoders.speech import whisper

        given = settings.build(SpeechSettings, {**remembered, **asked})
        model = os.path.abspath(given.speech_model) if os.path.isdir(given.speech_model) else given.speech_model
        options = SpeechSettings(model, given.language.lower())
        if "language" in asked:
            whisper.check_language(options.language)
        if "speech_model" in asked and model != remembered.get("speech_model"):
            whisper.prepare(model, options.language)
        return cls(options, _meaning_model(remembered.get("meaning")), is_asked_now)

    def recipe(self) -> Json:
        return asdict(self.options) | {"meaning": self.meaning_model}

    def before_embedding(self, writer: Writer) -> None:
        from momentloc.tracks import transcripts

        speech_renewal.renew(writer, self.meaning_model)
        transcripts.confirm_old_subtitles(writer, self.options)

    def after_embedding(self, writer: Writer) -> None:
        speech_index.update(writer)

    def pending(self, videos: Sequence[Name], store: Store) -> list[Todo]:
        from momentloc.tracks import transcripts

        return transcripts.pending(videos, store, self.options, self.is_asked_now)

    def embed(self, todos: Iterator[Todo], workplace: Workplace) -> Iterator[Embedded | Unusable]:
        from momentloc.tracks import transcripts

        return (transcripts.embed(todo, self.options, self.meaning_model, workplace) for todo in todos)

    @staticmethod
    def search(store: Store, scorer: LoadedScorer) -> TrackSearch:
        return SpeechSearch(store)


def _meaning_model(remembered: str | None) -> str:
    """A store keeps its encoder, unless that knows only English and today's can be had."""
    if not remembered:
        return meaning.pinned()
    if not meaning.knows_only_english(remembered):
        return remembered
    try:
        return meaning.pinned()
    except DownloadError as error:
        log.warning("Speech is compared by meaning only in English, until the next `index`. %s", first_line(error))
        return remembered
