"""Check that a scan and the search index both find a moment that was planted, and time the scan."""

import tempfile
from pathlib import Path

import numpy as np

from momentloc.diagnosis.measurement import Measurement, calls_per_second, relative_difference
from momentloc.errors import require
from momentloc.models.scorer import Video
from momentloc.models.zero_shot import ZeroShot
from momentloc.moments import Moment, TimedRows, unit
from momentloc.scoring.runner import Footage, ScorerRunner, Wanted
from momentloc.store import nearest

VIDEOS = 60
VIDEO_SECONDS = 60  # each second has a row
FEATURE_DIM = 768
INDEXED_DIM = 48  # The index is given only so many channels, because it is slow to build.
PLANTED_VIDEO = 7
PLANTED_SECONDS = (20, 30)
TOLERANCE = 0.1


def check() -> Measurement:
    rng = np.random.default_rng(0)
    query = rng.standard_normal(FEATURE_DIM, np.float32)
    rows = rng.standard_normal((VIDEOS, VIDEO_SECONDS, FEATURE_DIM), np.float32)
    rows[PLANTED_VIDEO, slice(*PLANTED_SECONDS)] += 2 * query
    _check_index(unit(rows[..., :INDEXED_DIM]), query[:INDEXED_DIM])

    runner = ScorerRunner(ZeroShot(background=None))
    videos = [_video(str(number), own_rows) for number, own_rows in enumerate(rows)]
    library = [Footage(video, None, windows) for video, windows in zip(videos, runner.encode(videos), strict=True)]

    def scan() -> Moment:
        return runner.best_moments([library], query[None], Wanted(top=5, per_video=1))[0]

    best = scan()
    require(best.video == str(PLANTED_VIDEO), "The scan missed the moment that was planted.")
    return Measurement(
        work="zero-shot, scanning rows that are in memory; the search index is also tried",
        device="cpu",
        precision="fp32",
        speed=VIDEOS * VIDEO_SECONDS / 3600 * calls_per_second(scan),
        unit="hours of video a second",
        difference=relative_difference((best.start, best.end), PLANTED_SECONDS),
        tolerance=TOLERANCE,
        reference="the moment that was planted",
    )


def _video(name: str, rows: np.ndarray) -> Video:
    return Video.of(name, VIDEO_SECONDS, lambda: TimedRows.regular(rows, step_seconds=1))


def _check_index(rows: np.ndarray, query: np.ndarray) -> None:
    """`rows` is `[videos, seconds, D]`."""
    vectors = rows.reshape(-1, len(query))
    with tempfile.TemporaryDirectory() as folder:
        shard = nearest.write(Path(folder), vectors, steps=np.arange(len(vectors)) % VIDEO_SECONDS)
        _, positions = nearest.OpenPart(Path(folder) / shard).search(query, 1, allowed=np.ones(len(vectors), bool))
    found_videos = (positions // VIDEO_SECONDS).tolist()
    require(found_videos == [PLANTED_VIDEO], "The search index missed the moment that was planted.")
