"""The two public ways of asking: a `Library` searches a store, and a `Locator` searches any video file.

Each can give the other, so they share this module.
"""

import os
import sys
import threading
import uuid
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from momentloc import addresses, files, moments, recipes
from momentloc.errors import MomentlocError, explained, require
from momentloc.kinds import VIDEO
from momentloc.labels import suggestions
from momentloc.labels.editor import Labels
from momentloc.models.scorer import Video
from momentloc.moments import Moment, unit
from momentloc.results import LIKELY, QueryResult
from momentloc.retrieval import conditions, explanation, filters, label_results
from momentloc.retrieval.combined import CombinedSearch
from momentloc.retrieval.conditions import Phrases
from momentloc.retrieval.encoded_video import EncodedVideo
from momentloc.retrieval.filters import Filter
from momentloc.retrieval.hit_kinds import with_kinds
from momentloc.retrieval.search import FIRST_LOOK, Search, check_confidence, check_count, check_length
from momentloc.runs import lookup
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, PICTURES, REJECTED, SPEECH
from momentloc.tracks import speech_search
from momentloc.tracks.base import SearchRequest

if TYPE_CHECKING:
    from momentloc.media.playback import Media

AnyPath = str | os.PathLike[str]
SUGGESTED_PER_VIDEO = 2


class Library:
    """A store's videos as a scorer sees them. It takes in what `index` adds or removes while it is open.

    Get one from `momentloc.open_library` or `Locator.open_store`.

    Attributes:
        path: The store's folder.
        labels: Lists and edits the store's labels.
    """

    def __init__(self, scorer: LoadedScorer, store: Store) -> None:
        self.path = store.path
        self.labels = Labels(lambda: self._search.store, self._note_change)
        self._scorer = scorer
        self._latest_search = Search(store, scorer)
        self._reopening = threading.Lock()
        self._label_words: dict[str, np.ndarray] = {}  # so that one more label costs `results` only one sentence

    @property
    def locator(self) -> "Locator":
        """The same scorer, for videos outside the store."""
        return Locator(self._scorer)

    @property
    def version(self) -> str:
        """Differs once the videos or the labels have changed."""
        return self._search.version

    @property
    def durations(self) -> dict[str, float]:
        """Each video's length in seconds, by its id."""
        return {video: entry.rows.duration for video, entry in self._search.store.videos.items()}

    @property
    def kinds(self) -> dict[str, str]:
        """Whether each is a "video", a "recording" or a "photo", by its id."""
        return {video: entry.kind for video, entry in self._search.store.videos.items()}

    @property
    def tracks(self) -> list[str]:
        """The names of the tracks that can be searched."""
        return list(self._search.tracks)

    @property
    def can_adapt(self) -> bool:
        """Whether `adapt` works on this store."""
        return self._search.store.pictures.reads_sentences

    def videos(self, where: Filter | None = None) -> list[str]:
        """The videos' ids.

        Args:
            where: Which videos to list. By default, all.
        """
        return [entry.name.id for entry in filters.passing(where or Filter(), self._search.store)]

    def search(
        self,
        sentence: str = "",
        top: int = 5,
        *,
        per_video: int | None = None,
        where: Filter | None = None,
        track: str | None = None,
        exact: bool = False,
        seconds: float | None = None,
        said: Phrases = (),
        shown: Phrases = (),
        without: Phrases = (),
    ) -> list[Moment]:
        """The best moments of all the videos, best first. See also `Locator.scores_compare_across_videos`.

        Args:
            sentence: What to find. It may be left out if `said` or `shown` is given.
            top: How many moments to return, from 1 to 1,000.
            per_video: How many of them may come from one video. By default, any number.
            where: Which videos to look in. By default, all.
            track: The only track in which to look for the sentence: "pictures", "speech" or "text". By default, all.
            exact: Whether to scan a large library whole, without its index.
            seconds: How long each moment in pictures is to be. By default, the scorer chooses.
            said: Words, or a topic, that must be spoken at the same time. With several, all must be.
            shown: Words that must be on screen at the same time.
            without: Sentences that describe what must not be seen.
        """
        search = self._search
        per_video = _checked_per_video(top, per_video)
        check_length(seconds)
        videos = search.select(where or Filter())
        request = SearchRequest(sentence, videos, top, per_video, exact, length_seconds=seconds)
        if combined := conditions.of_search(sentence, said, shown, without, search.tracks, track):
            return CombinedSearch(search, request, combined).best()
        return search.run(request, track)

    def find_all(
        self,
        sentence: str = "",
        min_confidence: float = LIKELY,
        *,
        per_video: int | None = None,
        where: Filter | None = None,
        track: str | None = None,
        exact: bool = False,
        seconds: float | None = None,
        said: Phrases = (),
        shown: Phrases = (),
        without: Phrases = (),
    ) -> list[Moment]:
        """Every moment that is likely enough to be right, best first. There may be none.

        Args:
            sentence: What to find. It may be left out if `said` or `shown` is given.
            min_confidence: The least confidence of a moment, above 0 and at most 1.
            per_video: How many of them may come from one video. By default, any number.
            where: Which videos to look in. By default, all.
            track: The only track in which to look for the sentence: "pictures", "speech" or "text". By default, all.
            exact: Whether to scan a large library whole, without its index.
            seconds: How long each moment in pictures is to be. By default, the scorer chooses.
            said: Words, or a topic, that must be spoken at the same time. With several, all must be.
            shown: Words that must be on screen at the same time.
            without: Sentences that describe what must not be seen.
        """
        search = self._search
        per_video = sys.maxsize if per_video is None else _checked_per_video(FIRST_LOOK, per_video)
        check_length(seconds)
        videos = search.select(where or Filter())
        request = SearchRequest(sentence, videos, FIRST_LOOK, per_video, exact, length_seconds=seconds)
        if combined := conditions.of_search(sentence, said, shown, without, search.tracks, track):
            check_confidence(min_confidence)
            return CombinedSearch(search, request, combined).every(min_confidence)
        return search.find_all(request, min_confidence, track)

    @explained()
    def search_image(
        self,
        image: AnyPath | Moment,
        top: int = 5,
        *,
        per_video: int | None = None,
        where: Filter | None = None,
        seconds: float | None = None,
    ) -> list[Moment]:
        """The moments that look most like a picture. They have no confidence.

        Args:
            image: A picture file, or a moment of one of the store's videos.
            top: How many moments to return, from 1 to 1,000.
            per_video: How many of them may come from one video. By default, any number.
            where: Which videos to look in. By default, all.
            seconds: How long each moment is to be. By default, the scorer chooses.
        """
        search = self._search
        per_video = _checked_per_video(top, per_video)
        check_length(seconds)
        if isinstance(image, Moment):
            example = _mean_row(search.store, image)
        else:
            require(search.store.pictures.reads_sentences, "Searching by picture needs a store that `index` made.")
            example = self._scorer.file_embedder.picture(Path(image))
        videos = search.select(where or Filter())
        return search.run(SearchRequest("", videos, top, per_video, example=example, length_seconds=seconds), PICTURES)

    def suggest(self, count: int = 10) -> list[tuple[str, Moment]]:
        """Sentences, each with a hit whose labelling would teach `adapt` most.

        Args:
            count: How many to return at most.
        """
        check_count(count, "count")
        labels = self.labels.all(ACCEPTED) + self.labels.all(REJECTED)

        def search(sentence: str, top: int) -> list[Moment]:
            return self.search(sentence, top, per_video=SUGGESTED_PER_VIDEO, where=Filter(kind=VIDEO), track=PICTURES)

        return suggestions.suggest(labels, search, count)

    def results(self, split: str | None = None) -> list[QueryResult]:
        """How each label is answered, worst first: its `video`, `sentence`, `truth`, `prediction`, `iou` and `split`.

        `seen_in_training` says whether the scorer learnt from the label's video, and is None if that is unknown.

        Args:
            split: Which labels. By default, the test split, or all of them if it is empty.
        """
        return label_results.answer(self._scorer, self._search.store, split, self._label_words)

    def video(self, video: str) -> EncodedVideo:
        """One video, ready for many sentences.

        Args:
            video: Its id.
        """
        search = self._search
        return EncodedVideo(self._scorer, search.pictures.footage(search.store.entry(video)), search.store)

    def transcript(self, video: str) -> list[Moment]:
        """Each line that is said, in order.

        Args:
            video: Its id.
        """
        store = self._search.store
        entry = store.entry(video)
        lines = store.lines(SPEECH).read(entry.name.content)
        return with_kinds([speech_search.as_moment(store, entry, [line], score=0) for line in lines], store)

    def kind_of(self, video: str) -> str:
        """Whether it is a "video", a "recording" or a "photo".

        Args:
            video: Its id.
        """
        return self._search.store.entry(video).kind

    def path_of(self, video: str) -> str | None:
        """Where a video's file was last seen, as in `Moment.path`.

        Args:
            video: Its id.
        """
        store = self._search.store
        file = store.file(store.entry(video).name)
        return str(file) if file else None

    @explained()
    def media(self, video: str) -> "Media":
        """A video's file, as a player needs it.

        Args:
            video: Its id.
        """
        store = self._search.store
        entry = store.entry(video)
        file = store.file(entry.name)
        if not file:
            raise MomentlocError(f"There is no video file for {video}: its features were imported.")
        require(files.is_file(file), f"{file} is not there. Plug in its disk, or run `index` or `relocate`.")
        return _media(file, files.stamp(file), entry.rows.duration)

    def playable_file(self, video: str) -> Path | None:
        """A file of a video that browsers play, converted once if need be. None if the video has no file.

        For a remote video that needs no converting, this is its address, which `open("rb")` reads in ranges.

        Args:
            video: Its id.
        """
        try:
            path = self.path_of(video)
        except MomentlocError:
            return None
        return self.media(video).whole() if path and files.is_file(addresses.parse(path)) else None

    def refresh(self) -> None:
        """Take in the store's changes, as every other method does first.

        Call it now and then on a library that is idle for long, so that the store can delete files that only it holds.
        """
        search = self._latest_search
        if search.store.has_changed():
            with self._reopening:
                if self._latest_search is search:  # or else another thread has just done it
                    self._latest_search = Search(search.store.reopened(), self._scorer)

    @property
    def _search(self) -> Search:
        self.refresh()
        return self._latest_search

    def _note_change(self) -> None:
        self._latest_search.version = uuid.uuid4().hex


class Locator:
    """A scorer, ready for any video. Get one from `momentloc.load_run`, `load_zero_shot` or `Library.locator`."""

    def __init__(self, scorer: LoadedScorer) -> None:
        self._scorer = scorer

    @property
    def model(self) -> str:
        """A run's model, or "zero-shot"."""
        return self._scorer.name

    @property
    def run(self) -> Path | None:
        """The run's folder, or None for zero-shot."""
        return self._scorer.run.path if self._scorer.run else None

    @property
    def scores_compare_across_videos(self) -> bool:
        """If not, the order of a search over many videos is rough."""
        return self._scorer.runner.scorer.comparable_scores

    @property
    def has_confidence(self) -> bool:
        """Whether its hits for a sentence have a confidence, which `Library.find_all` needs."""
        return self._scorer.has_confidence

    def unknown_words(self, sentence: str) -> list[str]:
        """The words that the text encoder lacks, can only spell out, or does not reach.

        Args:
            sentence: The text to check.
        """
        return explanation.unknown_words(self._scorer, sentence)

    def unread_words(self, sentence: str) -> list[str]:
        """The last words of a sentence that is too long for the text encoder. They end `unknown_words` too.

        Args:
            sentence: The text to check.
        """
        return explanation.unread_words(self._scorer, sentence)

    @explained()
    def encode(self, video: AnyPath) -> EncodedVideo:
        """Do all the work on a video that does not depend on the sentence.

        Args:
            video: Its file.
        """
        path = Path(video)
        rows, duration_seconds = self._scorer.file_embedder.video(path)
        [footage] = self._scorer.encode([Video.of(path.stem, duration_seconds, lambda: rows)], [path.absolute()])
        return EncodedVideo(self._scorer, footage)

    @explained()
    def locate(self, video: AnyPath, sentence: str, top: int = 5, *, seconds: float | None = None) -> list[Moment]:
        """The best moments of one video, best first.

        Args:
            video: Its file.
            sentence: What to find.
            top: How many moments to return, from 1 to 1,000.
            seconds: How long each moment is to be. By default, the scorer chooses.
        """
        # Encoding is slow, so whatever can be refused is refused first.
        check_count(top)
        check_length(seconds)
        self._scorer.file_embedder.check_video(Path(video))
        self._scorer.words_of(sentence)
        return self.encode(video).locate(sentence, top, seconds=seconds)

    @explained()
    def open_store(self, store: AnyPath | None = None) -> Library:
        """Search a store with this scorer.

        Args:
            store: Its folder. By default, the run's own store, or else the latest under ./work.
        """
        path = Path(store) if store else None
        if self._scorer.run:
            return Library(self._scorer, lookup.store_for(self._scorer.run, path))
        opened = Store.open(path)
        differences = recipes.differences(self._scorer.embedder.recipe.pictures, opened.pictures)
        cure = "Use `open_library`, which takes the store's."
        recipes.require_no(differences, f"{opened.path} has another recipe", cure)
        return Library(self._scorer, opened)


def _checked_per_video(top: int, per_video: int | None) -> int:
    check_count(top)
    if per_video is None:
        return top
    check_count(per_video, "per_video")
    return per_video


def _mean_row(store: Store, moment: Moment) -> np.ndarray:
    """`[1, feature_dim]`."""
    rows = store.timed_rows(store.entry(moment.video).rows)
    inside = moments.iou(rows.seconds, np.array([moment.start, moment.end])) > 0
    require(inside.any(), f"{moment.video} has no frames from {moment.start:g} to {moment.end:g} s.")
    return unit(rows.vectors[inside]).mean(0, keepdims=True)


@lru_cache(64)
def _media(file: Path, stamp: str, duration_seconds: float) -> "Media":
    """Opening a long file takes a while, and a player asks many times. `stamp` only keys the cache."""
    from momentloc.media.playback import Media  # imports PyAV

    return Media(file, duration_seconds)
