"""What the public functions return, and `--json` prints. Scores are percentages. Keys are only ever added."""

from typing import Any, NotRequired, TypedDict

Metrics = dict[str, float]
Intervals = dict[str, list[float]]


class Heading(TypedDict):
    dataset: str
    split: str
    convention: str
    queries: int


class Scores(Heading):
    """Of a file of predictions."""

    metrics: Metrics
    interval: Intervals
    prior: NotRequired[Metrics]


class ScorerScores(Scores):
    """Of a run, or of zero-shot."""

    shuffled: Metrics
    model: str
    epoch: int
    precision: str
    annotated_queries: int


Baselines = TypedDict(
    "Baselines",
    {
        "dataset": str, "split": str, "convention": str, "queries": int,
        "ceiling": Metrics, "prior": NotRequired[Metrics], "whole-video": Metrics,
    },
)  # fmt: skip


class Comparison(TypedDict):
    queries: int
    first: Metrics
    second: Metrics
    difference: Metrics
    interval: Intervals
    p: dict[str, float]


class VideoSummary(TypedDict):
    clips: int
    duration: float


class StoreSummary(TypedDict):
    path: str
    dataset: str
    recipe: dict[str, Any]
    videos: dict[str, VideoSummary]
    queries: dict[str, int]
    annotated_queries: dict[str, int]
    unknown_word_share: float
    missing: list[str]
    failed: dict[str, str]
    salvaged: dict[str, list[list[float]]]  # the seconds that were lost
    hdr: list[str]
    folders: list[str]
    damaged: NotRequired[dict[str, str]]


class Epoch(TypedDict):
    epoch: int
    loss: float
    val: Metrics
    seconds: float
    precision: NotRequired[str]


class ImportedCheckpoint(TypedDict):
    name: str
    sha256: str


class RunSummary(TypedDict):
    """A run's `run.json`."""

    format: int
    model: str
    config: dict[str, Any]
    training: dict[str, Any]
    dataset: str
    recipe: dict[str, Any]
    store_id: str
    data_fingerprint: str
    typical_seconds: float
    longest_seconds: float
    prior: list[list[float]]
    precision: str
    history: list[Epoch]
    best_epoch: int
    features_fingerprint: str | None
    training_queries: int | None
    prior_val: Metrics | None
    imported_from: ImportedCheckpoint | None
    diverged: bool


class Word(TypedDict):
    token: str
    known: bool
    weight: float | None


class Explanation(TypedDict):
    words: list[Word]
    map: list[list[float]]
    map_seconds: list[float]
    cell_seconds: float


class QueryResult(TypedDict):
    video: str
    sentence: str
    truth: list[list[float]]
    prediction: list[float]
    iou: float
