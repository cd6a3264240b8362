"""Your own annotations, as CSV or JSON Lines."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from momentloc.datasets import parsing, splits
from momentloc.datasets.base import Convention, Dataset, Query, without_video_suffix
from momentloc.errors import require

COLUMNS = {
    "video": ("video", "vid", "video_id", "file", "filename"),
    "start": ("start", "start_time", "start_s", "start_seconds"),
    "end": ("end", "end_time", "end_s", "end_seconds"),
    "sentence": ("sentence", "query", "caption"),
    "split": ("split",),
    "duration": ("duration",),
    "qid": ("qid",),
}
SPLIT_NAMES = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}


def read(path: Path) -> Iterator[Query]:
    queries = []
    for position, (place, record) in enumerate(_records(path)):
        with parsing.at(path, place):
            queries.append(_query(position, record))
            if bool(queries[-1].split) != bool(queries[0].split):
                raise ValueError("some rows have a split and some have none")
    if queries and not queries[0].split:
        split_of = splits.by_video({_stem(query.video) for query in queries})
        queries = [replace(query, split=split_of[_stem(query.video)]) for query in queries]
    yield from queries


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    suffix = path.suffix.lower()
    require(suffix not in (".xlsx", ".xls", ".ods"), f"{path} is a spreadsheet. Save it as CSV (UTF-8).")
    if suffix in (".jsonl", ".ndjson", ".json"):
        keys = {heading: key for key, headings in COLUMNS.items() for heading in headings}
        for place, record in parsing.json_lines(path):
            yield place, {keys.get(key, key): value for key, value in record.items()}
    else:
        yield from parsing.table(path, COLUMNS, ("video", "start", "end", "sentence"))


def _query(position: int, record: dict[str, Any]) -> Query:
    record = {key: value for key, value in record.items() if value not in ("", None)}
    windows = record["relevant_windows"] if "relevant_windows" in record else [[record["start"], record["end"]]]
    split = unicodedata.normalize("NFKC", str(record.get("split", ""))).lower().strip(" .")
    return Query(
        qid=parsing.identifier(record.get("qid", position)),
        video=video_key(parsing.name(record["video"])),
        sentence=parsing.sentence(record["sentence"]),
        moments=tuple(parsing.span(pair) for pair in windows),
        duration_seconds=parsing.duration(record["duration"]) if "duration" in record else None,
        split=SPLIT_NAMES.get(split, split),
    )


def video_key(name: str) -> str:
    """A relative path, however the platform that typed it spells one."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _stem(video: str) -> str:
    return without_video_suffix(video).lower()


DATASET = Dataset(
    name="custom",
    read=read,
    split_files={"": ("annotations.csv", "annotations.jsonl")},
    convention=Convention((0.3, 0.5, 0.7), inclusive=True),
    backbone="vgg16",
    clips={"image": {"fps": 2, "clip_frames": 1}, "video": {"fps": 24}},
    video_key=video_key,
)
