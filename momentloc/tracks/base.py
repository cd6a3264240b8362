"""The interface of a track. To add one, subclass `Track` and `TrackSearch`, and register the track."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from momentloc.media.lines import Line
from momentloc.moments import Moment
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.facts import Json
from momentloc.store.reader import Store
from momentloc.store.records import Entry, Name
from momentloc.store.shards import Features
from momentloc.store.writer import Writer

EVEN_BET = 0.5
WRONG_TRACK_ODDS = 2.0


@dataclass(frozen=True)
class Todo:
    """A video that lacks a track's rows."""

    name: Name
    path: Path
    needs_worker: bool = True  # false for work so light that starting Dask would take longer
    detail: Any = None  # whatever the track's `pending` found out and its `embed` needs


@dataclass(frozen=True)
class Embedded:
    video: str
    features: Features
    lines: Sequence[Line] = ()  # one for each row, if the rows stand for text
    warning: str = ""  # about the worker's set-up; the user is shown only the first of a command


@dataclass(frozen=True)
class Unusable:
    video: str
    reason: str


@dataclass(frozen=True)
class Workplace:
    """What `Track.embed` may ask of the process that runs it."""

    job: str  # the same for all the tasks of one command, so that a model can stay loaded between them
    threads: int
    start_torch: Callable[[], str]  # gives torch those threads, and returns this worker's own device
    report: Callable[[dict[str, float]], None]  # takes the share that is done of each video in hand
    advise: Callable[[str], None] = lambda advice: None  # tells the user how to go faster, once for each job
    scratch: Path | None = None  # for copies of remote videos; by default, the system's temporary folder


@dataclass(frozen=True, eq=False)
class Selection:
    """The videos that a filter lets through. Searches with one filter share the object, so it can key a cache."""

    entries: list[Entry]


@dataclass(frozen=True)
class SearchRequest:
    """One search."""

    sentence: str
    videos: Selection
    top: int
    per_video: int
    exact: bool = False  # whether to scan every video, even where there is an index
    example: np.ndarray | None = None  # [1, feature_dim]: in place of the sentence, the row of a picture
    length_seconds: float | None = None  # of each moment, where the track is free to choose it
    # Where speech and pictures compete: from -1 if the sentence reads like a sight, to 1 if like a topic of talk.
    topicality: float = 0

    @property
    def doubt_of_pictures(self) -> float:
        """In log-odds. Any topic resembles some picture, and any sight is mentioned by some line."""
        return WRONG_TRACK_ODDS * max(self.topicality, 0)

    @property
    def doubt_of_speech(self) -> float:
        return WRONG_TRACK_ODDS * max(-self.topicality, 0)


class TrackSearch(ABC):
    """One track's stages of a search, over one state of a store. Each stage takes the result of the one before."""

    @abstractmethod
    def candidates(self, request: SearchRequest) -> Sequence[Any]:
        """Choose, as cheaply as possible, the videos or the places that are worth scoring."""

    @abstractmethod
    def score(self, request: SearchRequest, candidates: Sequence[Any]) -> list[Moment]:
        """The best moments among the candidates, best first, within the request's `top` and `per_video`."""

    def with_confidence(self, request: SearchRequest, hits: list[Moment]) -> list[Moment]:
        """Give each hit the chance that it is what was asked for, if anything measures that."""
        return hits

    def topicality(self, request: SearchRequest) -> float:
        """See `SearchRequest`. 0 unless the track can tell."""
        return 0

    def standing(self, hit: Moment) -> float:
        """What is compared when the hits of several tracks are merged."""
        return EVEN_BET if hit.confidence is None else hit.confidence


@dataclass(frozen=True)
class NoSettings:
    pass


class Track(ABC):
    """An instance holds the options of one command. It is sent to the workers, so it must be small and picklable."""

    name: ClassVar[str]
    activity: ClassVar[str] = "Embedding"  # for the log, as in "Embedding 3 videos"
    Settings: ClassVar[type] = NoSettings  # a dataclass of the `--set` keys that it takes

    # The track that reads a file first learns its content. A video without these rows is not in the store.
    defines_videos: ClassVar[bool] = False

    # A task is saved as one shard. It starts no more videos after this many, this long, or this much data.
    videos_per_task: ClassVar[int] = 1
    shard_seconds: float = 60
    shard_bytes: ClassVar[int] = 256 << 20

    @classmethod
    def configure(cls, remembered: Json, asked: Mapping[str, Any], is_asked_now: bool) -> Self:
        """The track as a command wants it: the `recipe` that the store remembers, with the settings now asked for.

        `is_asked_now` is false if the command does not mention the track, which is only being kept up to date.
        """
        return cls()

    @abstractmethod
    def recipe(self) -> Json:
        """Everything that decides the rows. The store remembers it once `pending` has accepted it."""

    def pending(self, videos: Sequence[Name], store: Store) -> list[Todo]:
        """Which of the videos need embedding. By default, those that have no rows of this track."""
        done = store.marks(self.name)
        return [Todo(name, store.file(name) or Path()) for name in videos if name.content not in done]

    @abstractmethod
    def embed(self, todos: Iterator[Todo], workplace: Workplace) -> Iterator[Embedded | Unusable]:
        """Give one result for each video, in any order. Take a video from `todos` only when ready to start on it."""

    @staticmethod
    @abstractmethod
    def search(store: Store, scorer: LoadedScorer) -> TrackSearch:
        """Its stages of a search."""

    def before_embedding(self, writer: Writer) -> None:  # noqa: B027
        """Put into the store whatever `embed` will need from it."""

    def for_workers(self, are_on_this_machine: bool) -> Self:
        """The track as it is sent to Dask. This is called only if there is work for the workers."""
        return self

    def after_embedding(self, writer: Writer) -> None:  # noqa: B027
        """Bring up to date whatever is derived from the rows."""
