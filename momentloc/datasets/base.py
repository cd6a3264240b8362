"""What a dataset declares, and what its reader returns."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

Span = tuple[float, float]
ReadTimecode = Callable[[str, str], float]  # from a video's name and a timecode to seconds

VIDEO_SUFFIXES = frozenset(
    ".3g2 .3gp .asf .avi .divx .dv .flv .m2t .m2ts .m2v .m4v .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf "
    ".ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m "
    ".264 .265 .266 .amv .apv .av1 .avc .dav .dif .dvr-ms .f4v .gxf .h261 .h263 .h264 .h265 .h266 .hevc .ismv .ivf "
    ".m1v .m2p .mj2 .mjpeg .mjpg .mk3d .mpe .mpv .nsv .nut .obu .ogm .tod .trp .vc1 .vro .vvc .wtv".split()
)


@dataclass(frozen=True)
class Query:
    qid: int | str
    video: str
    sentence: str
    moments: tuple[Span, ...]  # every true moment, in seconds
    duration_seconds: float | None = None  # of the video, where the annotations give it
    votes: tuple[Span, ...] = ()  # each annotator's answer, where a dataset keeps them all
    split: str = ""
    saliency: tuple[tuple[int, ...], ...] = ()  # for each rated clip, its number and each annotator's rating

    def within(self, measured_seconds: float) -> "Query":
        """Keep what lies in the video. An annotated duration wins, so scores do not depend on a decoder."""
        limit = self.duration_seconds or measured_seconds
        inside = [(max(start, 0.0), min(end, limit)) for start, end in self.moments]
        return replace(self, moments=tuple((start, end) for start, end in inside if start < end))


@dataclass(frozen=True)
class Convention:
    """How a dataset's tables are computed."""

    thresholds: tuple[float, ...]
    inclusive: bool = False  # IoU "at least m" rather than "above m"
    average_precision: bool = False
    discounted: bool = False  # also recall that is discounted by how far each end is off
    # Where annotators voted among fixed spans, every answer counts as the nearest of them, and all are ranked.
    choices: tuple[Span, ...] = ()

    @property
    def depth(self) -> int:
        """How many predictions of a query the metrics read."""
        return len(self.choices) or 10

    def __str__(self) -> str:
        return f"a hit has IoU {'at least' if self.inclusive else 'above'} the threshold"


def without_video_suffix(name: str) -> str:
    """Ids may hold dots, so only a known extension is cut."""
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in VIDEO_SUFFIXES else name


@dataclass(frozen=True)
class Dataset:
    name: str
    read: Callable[..., Iterator[Query]]  # takes a path; with `named_by_path`, also how to read timecode
    split_files: Mapping[str, tuple[str, ...]]  # the names each split's file goes by, ours first
    convention: Convention
    backbone: str
    clips: Mapping[str, Any]  # frame rate and clip settings, by backbone or by "image" and "video"
    url: str = ""
    checksums: Mapping[str, str] = field(default_factory=dict)  # SHA-256 of each file under `url`
    # Gives an annotation's video and the file of that video the same key.
    video_key: Callable[[str], str] = without_video_suffix
    first_seconds: float = 0  # only this much of each video is annotated; 0 for all of it
    chunk_seconds: float = 0  # lengths are annotated in whole chunks, and published features padded to `first_seconds`
    named_by_path: bool = False  # a video's id is its path in the user's folder, not a name that the dataset gave it
    default_splits: tuple[str, ...] = ("test", "test_ood", "test_iid", "val")  # to score: the first that is there
    durations_cure: str = "Give annotations that hold them."

    def default_split(self, names: Collection[str]) -> str:
        return next((name for name in self.default_splits if name in names), "test")


def github(repository: str, commit: str, folder: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}/"


def videox(folder: str) -> str:
    return github("microsoft/VideoX", "1744b2159c3d11694f94dab4fcde8660c685e79a", f"2D-TAN/data/{folder}")
