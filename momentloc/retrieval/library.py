"""Sentences about a whole store."""

import uuid
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from momentloc import moments
from momentloc.errors import explained, require
from momentloc.labels import suggestions
from momentloc.labels.editor import Labels
from momentloc.models.zero_shot import ZeroShot
from momentloc.moments import Moment, unit
from momentloc.results import QueryResult
from momentloc.retrieval.filters import Filter
from momentloc.retrieval.locator import AnyPath, EncodedVideo, Locator
from momentloc.scoring.examples import Labelled, stored_video
from momentloc.scoring.loaded_scorer import LoadedScorer, check_top, cleaned
from momentloc.scoring.runner import ScorerRunner
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, PICTURES, REJECTED, SPEECH
from momentloc.tracks import speech_search
from momentloc.tracks.picture_index import Retriever
from momentloc.tracks.picture_search import Scanner

if TYPE_CHECKING:
    from momentloc.media.playback import Media


class _State:
    """All that is worked out from one state of the store."""

    def __init__(self, asker: LoadedScorer, store: Store) -> None:
        self.store, self.retriever, self.speech = store, Retriever(store), speech_search.SpeechSearch(store)
        self.by_sentence = Scanner(self.retriever, asker.runner)
        self.by_picture = Scanner(self.retriever, ScorerRunner(ZeroShot(None)))
        self.version = uuid.uuid4().hex


class Library:
    """A store's videos as a scorer sees them. Get one from `momentloc.open_library` or `Locator.open_store`.

    It takes in what `index` adds or removes while it is open.
    """

    def __init__(self, asker: LoadedScorer, store: Store) -> None:
        self._asker, self._latest = asker, _State(asker, store)
        self._embedded: dict[str, np.ndarray] = {}
        self.path = store.path
        self.labels = Labels(lambda: self._state.store, self._note_change)

    @property
    def locator(self) -> Locator:
        """The same scorer, for videos outside the store."""
        return Locator(self._asker)

    @property
    def version(self) -> str:
        """Differs once the videos or the labels have changed."""
        return self._state.version

    @property
    def durations(self) -> dict[str, float]:
        """Seconds, by video id."""
        return {video: entry.rows.duration for video, entry in self._state.store.videos.items()}

    @property
    def tracks(self) -> list[str]:
        return [PICTURES, SPEECH] if self._state.store.speech else [PICTURES]

    @property
    def can_adapt(self) -> bool:
        return self._state.store.pictures.reads_sentences

    def video(self, video: str) -> EncodedVideo:
        state = self._state
        return EncodedVideo(self._asker, state.by_sentence.encode([state.store.entry(video)])[0], state.store.files)

    def search(
        self,
        sentence: str,
        top: int = 5,
        *,
        per_video: int | None = None,
        where: Filter | None = None,
        track: str | None = None,
        exact: bool = False,
    ) -> list[Moment]:
        """The best moments of all the videos, best first. See `Locator.scores_compare_across_videos`.

        `track` picks "pictures" or "speech". With `exact`, a large library is scanned whole, without its index.
        """
        asker, state, where, per_video = self._asker, self._state, where or Filter(), _per_video(top, per_video)
        require(track in (None, PICTURES, SPEECH), f"The tracks are {PICTURES} and {SPEECH}, not {track}.")
        require(track != SPEECH or state.store.speech, f"{self.path} has no speech. Run `index --speech`.")
        seen, said = [], []
        if track != PICTURES:
            said = state.speech.search(cleaned(sentence), state.retriever.entries(where), top, per_video)
        if track != SPEECH:
            probe = None if exact else lambda: asker.picture_query(sentence)
            for hit in state.by_sentence.search(asker.embed(sentence), probe, top, per_video, where):
                seen.append(
                    asker.with_confidence(hit, stored_video(state.store, state.store.entry(hit.video)), sentence)
                )
        return speech_search.merge(seen, said, top, per_video)

    @explained()
    def search_image(
        self, image: AnyPath | Moment, top: int = 5, *, per_video: int | None = None, where: Filter | None = None
    ) -> list[Moment]:
        """The moments that look most like a picture file, or like a moment of the store. They have no confidence."""
        state = self._state
        if isinstance(image, Moment):
            rows = state.store.timed_rows(state.store.entry(image.video).rows)
            inside = moments.iou(rows.seconds, np.array([image.start, image.end])) > 0
            require(inside.any(), f"{image.video} has no frames from {image.start:g} to {image.end:g} s.")
            query = unit(rows.vectors[inside]).mean(0, keepdims=True)
        else:
            require(state.store.pictures.reads_sentences, "Searching by picture needs a store that `index` made.")
            query = self._asker.files.picture(Path(image))
        return state.by_picture.search(
            query, lambda: unit(query[0]), top, _per_video(top, per_video), where or Filter()
        )

    def suggest(self, count: int = 10) -> list[tuple[str, Moment]]:
        """Sentences with a hit of each, whose labelling would teach `adapt` most."""
        check_top(count, "count")
        labels = self.labels.all(ACCEPTED) + self.labels.all(REJECTED)
        return suggestions.suggest(labels, lambda text, top: self.search(text, top, per_video=2, track=PICTURES), count)

    def transcript(self, video: str) -> list[Moment]:
        """Each line that is said, in order."""
        state = self._state
        return state.speech.transcript(state.store.entry(video))

    def path_of(self, video: str) -> str | None:
        """Where its file was last seen, as in `Moment.path`."""
        store = self._state.store
        return str(file) if (file := store.file(store.entry(video).name)) else None

    @explained()
    def media(self, video: str) -> "Media":
        """The video's file, for a player."""
        store = self._state.store
        file = store.file((entry := store.entry(video)).name)
        require(file, f"There is no video file for {video}: its features were imported.")
        assert file
        require(file.is_file(), f"{file} is not there. Plug in its disk, or run `index` again.")
        return _media(file, file.stat().st_mtime_ns, entry.rows.duration)

    def playable_file(self, video: str) -> Path | None:
        """A file of this video that browsers play, converted once if need be; None if there is no file."""
        store = self._state.store
        file = store.file(store.videos[video].name) if video in store.videos else None
        return self.media(video).whole() if file and file.is_file() else None

    def results(self, split: str | None = None) -> list[QueryResult]:
        """Each query of a split (test unless named), worst first: `video`, `sentence`, `truth`, `prediction`, `iou`."""
        store = self._state.store
        split = split or store.dataset.default_split(store.annotated)
        labelled = Labelled.for_scorer(store, self._asker.run)
        labelled.fresh = self._embedded  # so that one more label costs one sentence
        examples = labelled.split(split)
        results: list[QueryResult] = [
            {
                "video": query.video,
                "sentence": query.sentence,
                "truth": [list(span) for span in query.moments],
                "prediction": rows[0, :2].tolist(),
                "iou": float(moments.best_iou(rows[0, :2], np.array(query.moments))),
                "split": split,
            }
            for query, rows in zip(examples.queries, self._asker.runner.answer_examples(examples, 1), strict=True)
        ]
        return sorted(results, key=lambda result: result["iou"])

    @property
    def _state(self) -> _State:
        if self._latest.store.has_changed():
            self._latest = _State(self._asker, Store(self.path))
        return self._latest

    def _note_change(self) -> None:
        self._latest.version = uuid.uuid4().hex


def _per_video(top: int, per_video: int | None) -> int:
    check_top(top)
    check_top(per_video := top if per_video is None else per_video, "per_video")
    return per_video


@lru_cache(64)
def _media(file: Path, modified_ns: int, duration_seconds: float) -> "Media":
    """Opening a long file takes a while, and a player asks many times."""
    from momentloc.media.playback import Media

    return Media(file, duration_seconds)
