"""DiDeMo (Hendricks et al., 2017): several annotators each choose a run of 5 s chunks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from momentloc import files, moments
from momentloc.datasets import parsing
from momentloc.datasets.base import Convention, Dataset, Query, github
from momentloc.errors import require

CHUNKS = 6  # Only this many chunks of each video are annotated.
CHUNK_SECONDS = 5.0
CHOICES = tuple((start, end) for start, end in moments.chunk_runs(CHUNKS, CHUNK_SECONDS).tolist())


def read(path: Path) -> Iterator[Query]:
    document = files.read_json(path)
    require(isinstance(document, list), f"{path} should hold a JSON list of descriptions. Check --dataset.")
    for number, record in enumerate(document, 1):
        with parsing.at(path, f"record {number}"):
            record = parsing.lower_keys(record)
            chunks = [parsing.span(pair) for pair in record["times"]]
            if not chunks or not all(0 <= first <= last < CHUNKS for first, last in chunks):
                raise ValueError(f"times must be pairs of chunks from 0 to {CHUNKS - 1}")
            votes = tuple((first * CHUNK_SECONDS, (last + 1) * CHUNK_SECONDS) for first, last in chunks)
            # The true moment is the vote that overlaps the others most.
            spans = np.array(votes)
            agreement = moments.iou(spans[:, None], spans).sum(1)
            yield Query(
                qid=parsing.identifier(record["annotation_id"]),
                video=parsing.name(record["video"]),
                sentence=parsing.sentence(record["description"]),
                moments=(votes[agreement.argmax()],),
                duration_seconds=parsing.duration(record["num_segments"]) * CHUNK_SECONDS,
                votes=votes,
            )


def video_key(name: str) -> str:
    """Cut at the first dot. A name may end in any extension or a bare dot, and either may be followed by `.mp4`."""
    return name.split(".")[0]


DATASET = Dataset(
    name="didemo",
    read=read,
    split_files={"train": ("train_data.json",), "val": ("val_data.json",), "test": ("test_data.json",)},
    convention=Convention((0.5, 0.7, 0.9), choices=CHOICES),
    backbone="vgg16",
    clips={"image": {"fps": 30, "clip_frames": 10}, "video": {"fps": 30}},
    url=github("LisaAnne/LocalizingMoments", "b6a555c8134581305d0ed4716fbc192860e0b88c", "data"),
    checksums={
        "train_data.json": "",  # This checksum is not known, but the commit in the URL pins the file.
        "val_data.json": "b0364cc256553332feb19d46bcc4cd2b09774949fe6c0b25e7ed0ff3c6aefebb",
        "test_data.json": "1891c04ec48b3d364c739594b2b6413806b74bd9027c092d896e7ebb930ff1cd",
    },
    video_key=video_key,
    chunk_seconds=CHUNK_SECONDS,
    first_seconds=CHUNKS * CHUNK_SECONDS,
)
