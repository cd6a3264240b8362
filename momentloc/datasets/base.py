"""The records that describe a dataset, its scoring convention and its queries."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

Span = tuple[float, float]
ReadTimecode = Callable[[str, str], float]  # Takes a video's name and a timecode, and returns seconds.
DEFAULT_DEPTH = 10  # The metrics read this many predictions of a query.

VIDEO_SUFFIXES = frozenset(
    ".3g2 .3gp .asf .avi .divx .dv .flv .m2t .m2ts .m2v .m4v .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf "
    ".ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m "
    ".264 .265 .266 .amv .apv .av1 .avc .dav .dif .dvr-ms .f4v .gxf .h261 .h263 .h264 .h265 .h266 .hevc .ismv .ivf "
    ".m1v .m2p .mj2 .mjpeg .mjpg .mk3d .mpe .mpv .nsv .nut .obu .ogm .tod .trp .vc1 .vro .vvc .wtv".split()
)


@dataclass(frozen=True)
class Query:
    """A sentence about one video, with its true moments. Runs fingerprint these fields, so none may be added."""

    qid: int | str
    video: str
    sentence: str
    moments: tuple[Span, ...]  # Every true moment, in seconds.
    duration_seconds: float | None = None  # The video's length, if the annotations give it.
    votes: tuple[Span, ...] = ()  # Each annotator's answer, if the dataset keeps them all.
    split: str = ""
    saliency: tuple[tuple[int, ...], ...] = ()  # For each rated clip, its number and then each annotator's rating.

    def within(self, measured_seconds: float) -> "Query":
        """Cut the moments to the video. An annotated duration wins, so that scores do not depend on a decoder."""
        limit_seconds = self.duration_seconds or measured_seconds
        clipped = [(max(start, 0.0), min(end, limit_seconds)) for start, end in self.moments]
        return replace(self, moments=tuple((start, end) for start, end in clipped if start < end))


@dataclass(frozen=True)
class Convention:
    """How a dataset's metrics are computed."""

    thresholds: tuple[float, ...]  # The IoUs at which recall is reported.
    inclusive: bool = False  # Whether an IoU equal to the threshold is a hit.
    average_precision: bool = False
    discounted: bool = False  # Whether to add a recall that is discounted by how far each end is off.
    # Where annotators voted among fixed spans, every answer counts as the nearest of them, and all are ranked.
    choices: tuple[Span, ...] = ()

    @property
    def depth(self) -> int:
        """How many predictions of a query the metrics read."""
        return len(self.choices) or DEFAULT_DEPTH

    def __str__(self) -> str:
        return f"a hit has IoU {'at least' if self.inclusive else 'above'} the threshold"


def without_video_suffix(name: str) -> str:
    """Remove a known video extension. Any other is kept, because ids may hold dots."""
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in VIDEO_SUFFIXES else name


@dataclass(frozen=True)
class Dataset:
    """Where a dataset's annotations are, how they are read and scored, and how its videos are sampled."""

    name: str
    read: Callable[..., Iterator[Query]]  # Takes a path and, with `named_by_path`, also a `ReadTimecode`.
    split_files: Mapping[str, tuple[str, ...]]  # The names that each split's file may have, the preferred one first.
    convention: Convention
    backbone: str  # The default for `extract`.
    clips: Mapping[str, Any]  # Frame rate and clip settings, keyed by backbone or by "image" and "video".
    url: str = ""  # The folder that the annotations are downloaded from.
    checksums: Mapping[str, str] = field(default_factory=dict)  # The SHA-256 of each file under `url`.
    # Gives the same key to a video's name in the annotations and to the name of its file.
    video_key: Callable[[str], str] = without_video_suffix
    first_seconds: float = 0  # Only this much of each video is annotated. 0 means all of it.
    # If set, lengths are annotated in whole chunks, and the published features are padded to `first_seconds`.
    chunk_seconds: float = 0
    named_by_path: bool = False  # Whether a video's id is its path in the user's folder.
    default_splits: tuple[str, ...] = ("test", "test_ood", "test_iid", "val")  # The first that exists is scored.
    durations_cure: str = "Give annotations that hold them."  # The advice when the videos' durations are missing.

    def default_split(self, names: Collection[str]) -> str:
        """Choose which of the named splits to score when the user names none."""
        return next((name for name in self.default_splits if name in names), "test")


def github(repository: str, commit: str, folder: str) -> str:
    """Return the URL of a folder of raw files on GitHub, pinned to a commit."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}/"


def videox(folder: str) -> str:
    """Return the URL of a folder of annotations in the repository of 2D-TAN's authors."""
    return github("microsoft/VideoX", "1744b2159c3d11694f94dab4fcde8660c685e79a", f"2D-TAN/data/{folder}")
