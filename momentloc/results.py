"""What the public functions return, and `--json` prints. Scores are percentages. Keys are only ever added."""

from typing import Any, Literal, NotRequired, TypedDict

LIKELY = 0.5  # the confidence from which a hit is a match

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


class AtThreshold(TypedDict):
    """Of the hits that have the least confidence or more."""

    found: int  # labelled moments
    false_alarms: int
    precision: float | None  # None if no hit passed
    recall: float
    false_alarms_per_hour: float  # for one sentence


class OccurrenceScores(TypedDict):
    moments: int  # that are labelled
    average_precision: float
    at_threshold: AtThreshold | None  # None where there is no confidence


class SentenceScores(OccurrenceScores):
    sentence: str


class FindAllScores(OccurrenceScores):
    """Of searching many videos for each sentence. Average precision is the sentences' mean; the rest pool the hits."""

    videos: int  # that were searched
    hours: float
    seen_in_training: int | None  # of those videos; None if unknown
    min_confidence: float | None
    sentences: list[SentenceScores]  # those with the most moments first


class ScorerScores(Scores):
    """Of a run, or of zero-shot."""

    shuffled: Metrics
    model: str
    epoch: int
    precision: str
    annotated_queries: int
    whole_video: Metrics
    query_set: str  # a fingerprint
    seen_in_training: int | None  # queries on videos that trained the run or chose its epoch; None if unknown
    unseen: NotRequired[Metrics]  # without those
    find_all: NotRequired[FindAllScores]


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
    runs: list[int]  # on each side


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
    speech: dict[str, str]  # where each video's lines came from: subtitles, stream or whisper
    recordings: list[str]  # which of `videos` are recordings
    photos: list[str]
    text: dict[str, int]  # how many lines are shown in each video or photo that has been read for them
    without_speech: list[str]  # the recordings in which no speech was found
    folders: list[str]
    excluded: list[str]  # the patterns of --exclude
    set_aside: dict[str, int]  # how many labels, by the name that other footage has taken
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
    command: str | None
    version: str | None
    verdict: str | None


class ListedRun(TypedDict):
    path: str
    name: str  # its model, and what differs from the others
    seed: int
    epochs: int
    best_epoch: int
    finished: bool
    val: Metrics


class SweepSummary(TypedDict):
    path: str
    runs: list[str]  # finished and scored
    failed: dict[str, str]


class Cell(TypedDict):
    mean: float
    spread: float | None  # the standard deviation over seeds


class TableRow(TypedDict):
    name: str
    seeds: int  # 0 for a baseline or a published row
    marks: list[str]  # each begins one of the table's notes
    cells: dict[str, dict[str, Cell]]  # by query set, then by metric


class Table(TypedDict):
    columns: dict[str, list[str]]  # the metrics of each query set
    rows: list[TableRow]
    notes: list[str]


class RunList(TypedDict):
    runs: list[ListedRun]


class Hit(TypedDict):
    """The fields of a `Moment`."""

    video: str
    start: float
    end: float
    score: float
    path: str | None
    confidence: float | None
    track: str
    line: str | None
    throughout: bool
    kind: str
    clip: NotRequired[str]  # the file that it was cut to
    store: NotRequired[str]  # in a search of several


class Hits(TypedDict):
    moments: list[Hit]  # best first
    match: bool | None  # whether any is likely to be right; None where there is no confidence
    model: str


class Alert(Hit):
    """A new moment that matches a saved search."""

    id: str  # the same each time that it is delivered
    search: str  # its name
    sentence: str
    raised: str  # when, as ISO 8601 in UTC


class SavedSearchSummary(TypedDict):
    name: str
    sentence: str
    min_confidence: float
    said: list[str]
    shown: list[str]
    without: list[str]
    track: str | None
    folder: str | None
    kind: str | None


class SavedSearches(TypedDict):
    searches: list[SavedSearchSummary]


class Demo(TypedDict):
    scores: dict[str, ScorerScores]  # by the run's folder
    video: str  # one that no model was trained on, to try
    sentence: str  # about a moment of that video


class Word(TypedDict):
    token: str
    known: bool
    weight: float | None


class Explanation(TypedDict):
    words: list[Word]
    map: list[list[float]]
    map_seconds: list[float]
    cell_seconds: float
    best: list[float]
    curve: list[float]


class QueryResult(TypedDict):
    video: str
    sentence: str
    truth: list[list[float]]
    prediction: list[float]
    iou: float
    split: str
    seen_in_training: bool | None  # whether its video trained the run or chose its epoch; None if unknown


class AdaptedPart(TypedDict):
    """One thing that `adapt` tried to learn. docs/adapting.md says what each one's scores measure."""

    kept: bool
    labels: int  # how many it was judged on
    before: float
    after: float
    interval: list[float]  # of the gain


class Adaptation(TypedDict):
    """What `adapt` found. The scores are mIoU, each label answered by a scorer that had not seen its video."""

    adapted: bool  # false if zero-shot was kept
    run: str
    labels: int
    rejected: int
    videos: int
    before: float | None
    after: float | None
    interval: list[float] | None  # of the gain
    finding: AdaptedPart | None  # each of these three is None if it had too few labels
    threshold: AdaptedPart | None
    boundaries: AdaptedPart | None
    summary: str


class FoundDevice(TypedDict):
    device: str  # as `--device` takes it
    name: str
    memory_gb: float


class StageCheck(TypedDict):
    """A stage that did not run to its end has only the first two keys."""

    status: Literal["ok", "failed", "skipped"]
    reason: str  # empty if it is ok
    work: NotRequired[str]  # what was timed
    device: NotRequired[str]
    precision: NotRequired[str | None]
    speed: NotRequired[float]
    unit: NotRequired[str]
    difference: NotRequired[float]  # the length of the error, as a share of that of the right answer
    tolerance: NotRequired[float]
    reference: NotRequired[str]  # what gave the right answer


class Diagnosis(TypedDict):
    ok: bool  # no stage failed
    versions: dict[str, str | None]  # None for what is not installed
    devices: list[FoundDevice]
    cores: int
    threads: int  # of torch
    decoders: dict[str, str | None]  # by codec
    models: dict[str, bool]  # whether each is in the cache
    stages: dict[str, StageCheck]
    advice: list[str]  # what limits the speed, and what to change
