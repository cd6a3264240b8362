"""Your own annotations: a table, a spreadsheet or JSON."""

import logging
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from momentloc import files, outputs
from momentloc.datasets import parsing, tables
from momentloc.datasets.base import Convention, Dataset, Query, ReadTimecode
from momentloc.errors import require

log = logging.getLogger(__name__)
COLUMNS = tables.Columns(
    required=("video", "start", "end", "sentence"),
    headings={
        "video": ("video", "vid", "video_id", "file", "filename"),
        "start": ("start", "start_time", "start_s", "start_seconds"),
        "end": ("end", "end_time", "end_s", "end_seconds"),
        "sentence": ("sentence", "query", "caption"),
        "split": ("split",),
        "duration": ("duration",),
        "qid": ("qid",),
        "relevant_windows": ("relevant_windows",),
    },
    loose_headings={
        "video": tuple("clip clip_name clipname file_name video_name video_file video_path source_file path".split()),
        "start": tuple("in in_point source_in mark_in clip_in time_in tc_in begin from starttime".split()),
        "end": tuple("out out_point source_out mark_out clip_out time_out tc_out stop finish to endtime".split()),
        "sentence": ("label", "description", "text", "annotation"),
        "duration": ("video_duration", "video_length"),
    },
)
SPLIT_NAMES = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}
EXPORT_HEADER = "\ufeffvideo,start,end,sentence,split".encode()  # with its byte order mark
ROUNDING_SECONDS = 1  # people write lengths in whole seconds

Record = tuple[str, dict[str, Any]]  # its place in the file, and its values by column


def read(path: Path, read_timecode: ReadTimecode | None = None) -> Iterator[Query]:
    for _, query in read_with_places(path, read_timecode):
        yield query


def read_with_places(path: Path, read_timecode: ReadTimecode | None) -> list[tuple[str, Query]]:
    """Each query after its place in the file, such as "line 3"."""
    places = []
    queries = []
    for position, (place, record) in enumerate(_records(path)):
        with parsing.at(path, place):
            places.append(place)
            queries.append(_query(position, record, read_timecode))
            if bool(queries[-1].split) != bool(queries[0].split):
                raise ValueError("some rows have a split and some have none")
    return list(zip(places, _with_video_durations(path, queries), strict=True))


def read_questions(path: Path) -> Iterator[Query]:
    """Queries that need no answers."""
    seen = set()
    for position, (place, record) in enumerate(_records(path, replace(COLUMNS, required=("video", "sentence")))):
        with parsing.at(path, place):
            asked = {key: record[key] for key in ("qid", "video", "sentence") if key in record}
            yield (query := _query(position, asked | {"relevant_windows": []}, None))
            if query.qid in seen:
                raise ValueError(f"qid {query.qid} appears twice")
            seen.add(query.qid)
    require(seen, f"{path} holds no queries. Check the file.")


def _records(path: Path, wanted: tables.Columns = COLUMNS) -> Iterator[Record]:
    if path.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        yield from tables.read(path, wanted)
        return
    for place, record in _json_records(path):
        columns = COLUMNS.of(list(record))
        yield place, {column: value for column, value in zip(columns, record.values(), strict=True) if column}


def _json_records(path: Path) -> Iterator[Record]:
    """An object on each line, an array of objects, or ActivityNet's one object keyed by video."""
    lines = [line for _, line in parsing.lines(path)]
    if not lines or (len(lines) > 1 and lines[0].startswith("{") and lines[1].startswith("{")):
        yield from parsing.json_lines(path)
        return
    document = files.read_json(path)
    if isinstance(document, dict) and all(isinstance(entry, dict) for entry in document.values()):
        yield from _by_video(path, document)
        return
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        with parsing.at(path, f"record {number}"):
            yield f"record {number}", parsing.lower_keys(record)


def _by_video(path: Path, document: dict[str, Any]) -> Iterator[Record]:
    for video, entry in document.items():
        with parsing.at(path, place := f"video {video}"):
            entry = parsing.lower_keys(entry)
            shared = {"video": video, "duration": entry.get("duration"), "split": entry.get("split")}
            for pair, text in parsing.timed_sentences(entry):
                yield place, shared | {"relevant_windows": [pair], "sentence": text}


def _query(position: int, record: dict[str, Any], read_timecode: ReadTimecode | None) -> Query:
    record = {key: value for key, value in record.items() if value not in ("", None)}
    record |= {key: outputs.from_text(value) for key, value in record.items() if isinstance(value, str)}
    windows = record["relevant_windows"] if "relevant_windows" in record else [[record["start"], record["end"]]]
    split = unicodedata.normalize("NFKC", str(record.get("split", ""))).lower().strip(" .")
    video = video_key(parsing.name(record["video"]))
    if parsing.TIMECODE.fullmatch(str(record.get("duration"))):  # an editor's log, where it is the moment's
        del record["duration"]

    def seconds(value: object) -> float:
        if not parsing.TIMECODE.fullmatch(text := str(value).strip()):
            return parsing.seconds(value)
        if not read_timecode:
            raise ValueError(f"'{text}' is timecode, which needs the video's frame rate; write seconds")
        return read_timecode(video, text)

    return Query(
        qid=parsing.identifier(record.get("qid", position)),
        video=video,
        sentence=parsing.sentence(record["sentence"]),
        moments=tuple(parsing.span(pair, seconds) for pair in windows),
        duration_seconds=parsing.duration(record["duration"]) if "duration" in record else None,
        split=SPLIT_NAMES.get(split, split),
    )


def _with_video_durations(path: Path, queries: Sequence[Query]) -> list[Query]:
    """A `duration` column holds the video's length in datasets, and the moment's in editors' logs."""
    timed = [query for query in queries if query.duration_seconds]
    longest: dict[str, float] = {}
    for query in timed:
        longest[query.video] = max(longest.get(query.video, 0), query.duration_seconds or 0)
    uneven = [query for query in timed if longest[query.video] - (query.duration_seconds or 0) > ROUNDING_SECONDS]
    # For a moment that starts with its video, the two meanings can give the same number.
    telling = uneven + [query for query in timed if query.moments and query.moments[0][0] > ROUNDING_SECONDS]
    if telling and 2 * sum(map(_lasts_its_duration, telling)) > len(telling):
        log.info("The durations in %s are those of the moments, not of the videos; ignoring them", path)
        return [replace(query, duration_seconds=None) for query in queries]
    require(
        not uneven,
        f"{path} gives '{uneven and uneven[0].video}' several durations, and they are not its moments' lengths. "
        "Correct or remove the duration column.",
    )
    return list(queries)


def _lasts_its_duration(query: Query) -> bool:
    return abs(sum(end - start for start, end in query.moments) - (query.duration_seconds or 0)) < ROUNDING_SECONDS


def is_export(path: Path) -> bool:
    """Whether a file begins as our own exports of labels do."""
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        return file.readline(len(EXPORT_HEADER) + 2).rstrip(b"\r\n") == EXPORT_HEADER


def video_key(name: str) -> str:
    """A relative path, however the platform that typed it spells one."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


DATASET = Dataset(
    name="custom",
    read=read,
    split_files={"": tuple(f"annotations.{kind}" for kind in ("csv", "jsonl", "tsv", "xlsx", "ods", "json"))},
    convention=Convention((0.3, 0.5, 0.7), inclusive=True),
    backbone="vgg16",
    clips={"image": {"fps": 2, "clip_frames": 1}, "video": {"fps": 24}},
    video_key=video_key,
    named_by_path=True,
    durations_cure="Add a duration column.",
)
