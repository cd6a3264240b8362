"""The rows of the catalogue's tables, field for column."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

from momentloc import addresses
from momentloc.datasets.base import Query, Span
from momentloc.kinds import PHOTO, RECORDING, VIDEO

# The built-in tracks.
PICTURES = "pictures"
SPEECH = "speech"
TEXT = "text"

# The kinds of label.
ACCEPTED = "accepted"
REJECTED = "rejected"
COLLECTED = "collected"

BY_HAND = -1  # the origin of labels that no file holds
UNKNOWN_CONTENT = "unknown:"  # begins the id of a video that format 1 knew only by name
PARTIAL_CONTENT = "partial:"  # begins the id of what was read of a file that changed meanwhile


@dataclass(frozen=True)
class Folder:
    """Where videos, or imported features, came from."""

    id: int
    path: str  # or an address, such as s3://bucket/videos
    prefix: str = ""  # of its videos' ids, so that several folders can share a store

    @property
    def place(self) -> Path:
        return addresses.parse(self.path)


@dataclass(frozen=True)
class Name:
    """A video under one of its names. Copies have a name each, and one content."""

    id: str
    content: str
    first_name: str  # before any rename; it decides the video's split
    folder: int
    file: str  # relative to the folder; empty for imported features
    stamp: str
    present: bool = True  # false once deleted or renamed; the row stays, so that the content is known if it returns

    @property
    def size_bytes(self) -> int:
        return int(self.stamp.split(":")[0])

    @property
    def modified(self) -> float:
        """Seconds since 1970."""
        return int(self.stamp.split(":")[1]) / 1e9


@dataclass(frozen=True)
class FormerName(Name):
    """The last name of a labelled content, after another content has taken that name."""


@dataclass(frozen=True)
class Rows:
    """Where one track of one content is.

    Every content has a record in the picture track. A photo's has one row and a recording's none, and the mark of
    each is its kind.
    """

    content: str  # the SHA-256 of the video's file, or of its imported rows
    track: str
    shard: str
    first_row: int
    row_count: int
    clips: int  # steps of the video; more than its rows where some were lost or alike
    duration: float
    mark: str  # changes only if the rows come to describe something else; for speech, where the lines came from
    precision: str | None = None
    hdr: bool | None = None  # whether colours were converted
    lost: tuple[Span, ...] = ()
    recorded: float | None = None  # seconds since 1970, where the file says
    skip_alike: bool = False
    is_checked: bool = True  # false if format 2 wrote them, which did not notice a file that grew while it was read

    @property
    def kind(self) -> str:
        """Of the content, if these are its pictures."""
        return self.mark if self.mark in (RECORDING, PHOTO) else VIDEO


@dataclass(frozen=True)
class Said:
    """A line of a transcript. Its passage's vector is its track's row at `position`."""

    id: int | None  # None until it is saved; also its row in the word index
    track: str
    content: str
    position: int
    start: float
    end: float
    text: str
    last: int  # the position at which its passage ends


@dataclass(frozen=True)
class Indexed:
    """Where one content is in the nearest-neighbour index."""

    content: str
    shard: str
    first: int
    count: int
    track: str = PICTURES


@dataclass(frozen=True)
class StoredLabel:
    """A sentence, its moments and a verdict, on a content."""

    id: int | None  # None until it is saved; never reused
    origin: int  # the folder whose label file holds it, or BY_HAND
    position: int  # in that file
    named: str  # the video as that file spells it, or as it was called when the label was made
    video: str  # the name under which its content was last seen
    qid: int | str
    sentence: str
    moments: tuple[Span, ...]
    duration_seconds: float | None
    votes: tuple[Span, ...]
    split: str  # empty if the file has none
    saliency: tuple[tuple[int, ...], ...] = ()
    kind: str = ACCEPTED
    deleted: bool = False  # the row stays, for undoing, and so that its file does not bring it back
    content: str | None = None  # None until its video has been read, and always for a benchmark's or imported ids
    made_by_hand: bool = False  # even if a file has come to hold it since
    withdrawn: bool = False  # its file is gone or empty; the row stays, to find its content if the file returns
    place: float | None = None  # sorts it among the others, as its id does if this is None
    hit: str | None = None  # what a search said about the hit that it was made from, as JSON

    @classmethod
    def of(cls, query: Query, origin: int, position: int) -> "StoredLabel":
        return cls(None, origin, position, named=query.video, **vars(query))

    @property
    def key(self) -> tuple[str, str, str, tuple[Span, ...]]:
        """Two labels with one key say the same thing about the same footage."""
        return self.content or self.video, self.kind, self.sentence, self.moments

    @property
    def track(self) -> str:
        """The track whose hit it judges. A label that was made from no hit describes the pictures."""
        return json.loads(self.hit)["track"] if self.hit else PICTURES

    def query(self) -> Query:
        return Query(**{field.name: getattr(self, field.name) for field in fields(Query)})


@dataclass(frozen=True)
class LabelFile:
    origin: int
    path: str
    sha256: str


@dataclass(frozen=True)
class Sentence:
    """Where one encoder's vectors of a sentence are."""

    text: str  # the encoder's folder
    sentence: str
    file: str
    position: int


@dataclass(frozen=True)
class Checksum:
    name: str
    sha256: str
    stamp: str


@dataclass(frozen=True)
class Failure:
    video: str  # or a subfolder, with a slash at its end
    folder: int
    reason: str

    @property
    def is_folder(self) -> bool:
        return self.video.endswith("/")


@dataclass(frozen=True)
class StoredSearch:
    """A saved search."""

    id: int | None  # None until it is saved; never reused
    name: str
    request: str  # its sentence, conditions and filters, as JSON
    min_confidence: float


@dataclass(frozen=True)
class Arrival:
    """A content that came after a search was saved. It is due to be searched while `checked` is below `changes`."""

    search: int
    content: str
    changes: int  # how many times it has been given rows
    checked: int


@dataclass(frozen=True)
class StoredAlert:
    id: str
    search: int
    content: str
    video: str
    message: str  # the JSON that is delivered
    first_row: str  # of its moment, by which the moment is known again if the file grows
    awaits_line: bool
    awaits_post: bool


@dataclass(frozen=True)
class Entry:
    """A video, a recording or a photo that can be searched."""

    name: Name
    rows: Rows
    mirrors: tuple[Name, ...] = ()  # the same file in copies of its folder

    @property
    def kind(self) -> str:
        return self.rows.kind
