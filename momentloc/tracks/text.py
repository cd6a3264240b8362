"""The text track: one row for each line that is shown on screen. The row's vector is the line's place."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from momentloc.encoders import ocr
from momentloc.errors import require
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.facts import Json
from momentloc.store.reader import Store
from momentloc.store.records import PARTIAL_CONTENT, PICTURES, TEXT, Name
from momentloc.tracks.base import Embedded, Todo, Track, TrackSearch, Unusable, Workplace
from momentloc.tracks.text_search import TextSearch

log = logging.getLogger(__name__)


class TextTrack(Track):
    """A search imports this module too, so `embed` imports RapidOCR itself."""

    name = TEXT
    activity = "Reading the text in"
    videos_per_task = 32
    shard_seconds = 10

    @classmethod
    def configure(cls, remembered: Json, asked: Mapping[str, Any], is_asked_now: bool) -> Self:
        require(ocr.is_installed() or not is_asked_now, ocr.MISSING)
        return cls()

    def recipe(self) -> Json:
        return {"detector": ocr.DETECTOR, "recogniser": ocr.RECOGNISER}

    def pending(self, videos: Sequence[Name], store: Store) -> list[Todo]:
        """Those that have pictures and have not been read. A todo's `detail` is its length in seconds."""
        done = store.marks(TEXT)
        pictures = store.rows(PICTURES)
        todos = [
            Todo(name, path, detail=pictures[name.content].duration)
            for name in videos
            if name.content in pictures and name.content not in done and not name.content.startswith(PARTIAL_CONTENT)
            if (path := store.file(name))
        ]
        if todos and not ocr.is_installed():  # What an earlier command asked for must not make this one fail.
            log.warning("New text on screen is not read. %s To stop trying, give --no-text", ocr.MISSING)
            return []
        return todos

    def embed(self, todos: Iterator[Todo], workplace: Workplace) -> Iterator[Embedded | Unusable]:
        from momentloc.tracks import text_worker

        return (text_worker.embed(todo, workplace) for todo in todos)

    @staticmethod
    def search(store: Store, scorer: LoadedScorer) -> TrackSearch:
        return TextSearch(store)
