"""Charades-STA (Gao et al., 2017)."""

import re
from collections.abc import Iterator
from pathlib import Path

from momentloc.datasets import parsing, tables
from momentloc.datasets.base import Convention, Dataset, Query, videox, without_video_suffix

LENGTH_COLUMNS = tables.Columns(required=("id", "length"), headings={"id": ("id",), "length": ("length",)})


def read(path: Path) -> Iterator[Query]:
    durations = _durations(path.parent)
    for qid, (place, line) in enumerate(parsing.lines(path)):
        with parsing.at(path, place):
            parts = re.fullmatch(r"(\S+)\s+(\S+)\s+(\S+?)\s*##(.*)", line)
            if not parts:
                raise ValueError(f"expected 'VIDEO START END##sentence', not '{line[:60]}'")
            video, start, end, text = parts.groups()
            moment = parsing.span((start, end))
            yield Query(
                qid=qid,
                video=video,
                sentence=parsing.sentence(text),
                moments=(moment,),
                duration_seconds=durations.get(video_key(video)),
            )


def _durations(folder: Path) -> dict[str, float]:
    """Read the videos' lengths from the original Charades tables, because the STA files lack them."""
    durations = {}
    for path in sorted(folder.glob("*")):
        if re.fullmatch(r"charades_v1_(train|test)\.csv", path.name.lower()):
            for place, row in tables.read(path, LENGTH_COLUMNS):
                with parsing.at(path, place):
                    durations[video_key(row["id"])] = parsing.duration(row["length"])
    return durations


def video_key(name: str) -> str:
    return without_video_suffix(name).upper()


DATASET = Dataset(
    name="charades",
    read=read,
    split_files={"train": ("charades_sta_train.txt",), "test": ("charades_sta_test.txt",)},
    convention=Convention((0.5, 0.7)),
    backbone="vgg16",
    clips={
        "image": {"fps": 24, "clip_frames": 4},
        "video": {"fps": 24},
        "c3d": {"fps": 24, "overlap": "3/4"},
    },
    url=videox("Charades-STA"),
    checksums={
        "charades_sta_train.txt": "47ec9b6b488fca753373d9cc29b07a959f7237a922cb29463cd088cd6198e805",
        "charades_sta_test.txt": "fab341679c20b0917173dcffffde367a71113fe63f3a645558cef2ebfbfefb55",
        "Charades_v1_train.csv": "59273c6dc2139ec7eb95b980fd26bc8529774b1ede0602f6ca90b546ed12f0fc",
        "Charades_v1_test.csv": "8b8b207b55fb95b949018027f69d83bd46cd844d15834f8f592ee8e7446173eb",
    },
    video_key=video_key,
    durations_cure="Add the Charades_v1_*.csv files.",
)
