"""Reads a user's own annotations from a delimited table, a spreadsheet or JSON."""

import logging
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from momentloc import files, outputs
from momentloc.datasets import parsing, tables
from momentloc.datasets.base import Convention, Dataset, Query, ReadTimecode
from momentloc.errors import MomentlocError, require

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
EXPORT_HEADER = "\ufeffvideo,start,end,sentence,split".encode()  # It begins with a byte order mark.
SUFFIXES = (".csv", ".jsonl", ".tsv", ".xlsx", ".ods", ".json")  # Of a file named annotations, the preferred one first.
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
ROUNDING_SECONDS = 1  # Lengths this close count as equal, because people write them in whole seconds.

Record = tuple[str, dict[str, Any]]  # Its place in the file, and its values by column.


def read(path: Path, read_timecode: ReadTimecode | None = None) -> Iterator[Query]:
    for _, query in read_with_places(path, read_timecode):
        yield query


def read_with_places(path: Path, read_timecode: ReadTimecode | None) -> list[tuple[str, Query]]:
    """Return pairs of a place in the file, such as "line 3", and the query that is there."""
    places = []
    queries = []
    for position, (place, record) in enumerate(_records(path, COLUMNS)):
        with parsing.at(path, place):
            query = _query(position, record, read_timecode)
            places.append(place)
            queries.append(query)
            if bool(query.split) != bool(queries[0].split):
                raise ValueError("some rows have a split and some have none")
    return list(zip(places, _with_video_durations(path, queries), strict=True))


def read_questions(path: Path) -> Iterator[Query]:
    """Read queries that are to be answered. They need no moments, and any that the file has are ignored."""
    columns = replace(COLUMNS, required=("video", "sentence"))
    seen_qids = set()
    for position, (place, record) in enumerate(_records(path, columns)):
        with parsing.at(path, place):
            question = {key: record[key] for key in ("qid", "video", "sentence") if key in record}
            query = _query(position, question | {"relevant_windows": []}, read_timecode=None)
            yield query
            if query.qid in seen_qids:
                raise ValueError(f"qid {query.qid} appears twice")
            seen_qids.add(query.qid)
    require(seen_qids, f"{path} holds no queries. Check the file.")


def _records(path: Path, columns: tables.Columns) -> Iterator[Record]:
    if path.suffix.lower() not in JSON_SUFFIXES:
        yield from tables.read(path, columns)
        return
    for place, record in _json_records(path):
        names = columns.of(list(record))
        yield place, {name: value for name, value in zip(names, record.values(), strict=True) if name}


def _json_records(path: Path) -> Iterator[Record]:
    """Read an object on each line, an array of objects, or ActivityNet's single object keyed by video."""
    lines = [line for _, line in parsing.lines(path)]
    has_object_per_line = len(lines) > 1 and lines[0].startswith("{") and lines[1].startswith("{")
    if not lines or has_object_per_line:
        yield from parsing.json_lines(path)
        return
    document = files.read_json(path)
    if isinstance(document, dict) and all(isinstance(entry, dict) for entry in document.values()):
        yield from _records_by_video(path, document)
        return
    records = document if isinstance(document, list) else [document]
    for number, record in enumerate(records, 1):
        place = f"record {number}"
        with parsing.at(path, place):
            yield place, parsing.lower_keys(record)


def _records_by_video(path: Path, document: dict[str, Any]) -> Iterator[Record]:
    for video, entry in document.items():
        place = f"video {video}"
        with parsing.at(path, place):
            entry = parsing.lower_keys(entry)
            shared = {"video": video, "duration": entry.get("duration"), "split": entry.get("split")}
            for pair, text in parsing.timed_sentences(entry):
                yield place, shared | {"relevant_windows": [pair], "sentence": text}


def _query(position: int, record: dict[str, Any], read_timecode: ReadTimecode | None) -> Query:
    record = _filled_values(record)
    windows = record["relevant_windows"] if "relevant_windows" in record else [[record["start"], record["end"]]]
    split = unicodedata.normalize("NFKC", str(record.get("split", ""))).lower().strip(" .")
    video = video_key(parsing.name(record["video"]))
    # A duration in timecode comes from an editor's log, where it is the moment's length and not the video's.
    if parsing.TIMECODE.fullmatch(str(record.get("duration"))):
        del record["duration"]

    def seconds(value: object) -> float:
        text = str(value).strip()
        if not parsing.TIMECODE.fullmatch(text):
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


def _filled_values(record: dict[str, Any]) -> dict[str, Any]:
    """Drop the empty values, and remove the apostrophe that our exports put before some text."""
    filled = {}
    for key, value in record.items():
        if value not in ("", None):
            filled[key] = outputs.from_text(value) if isinstance(value, str) else value
    return filled


def _with_video_durations(path: Path, queries: Sequence[Query]) -> list[Query]:
    """Keep the durations only if they are the videos' lengths. In an editor's log they are the moments' lengths."""
    timed = [query for query in queries if query.duration_seconds]
    inconsistent = _shorter_than_their_video(timed)
    # A moment that starts with its video may last as long as the video, so it cannot show which is meant.
    starting_later = [query for query in timed if query.moments and query.moments[0][0] > ROUNDING_SECONDS]
    evidence = inconsistent + starting_later
    as_long_as_moment = [query for query in evidence if _lasts_its_duration(query)]
    if len(as_long_as_moment) > len(evidence) / 2:
        log.info("The durations in %s are those of the moments, not of the videos; ignoring them", path)
        return [replace(query, duration_seconds=None) for query in queries]
    if inconsistent:
        raise MomentlocError(
            f"{path} gives '{inconsistent[0].video}' several durations, and they are not its moments' lengths. "
            "Correct or remove the duration column."
        )
    return list(queries)


def _shorter_than_their_video(queries: Sequence[Query]) -> list[Query]:
    """Return the queries whose duration is less than another query gives for the same video."""
    longest: dict[str, float] = {}
    for query in queries:
        longest[query.video] = max(longest.get(query.video, 0), query.duration_seconds or 0)
    return [query for query in queries if longest[query.video] - (query.duration_seconds or 0) > ROUNDING_SECONDS]


def _lasts_its_duration(query: Query) -> bool:
    moment_seconds = sum(end - start for start, end in query.moments)
    return abs(moment_seconds - (query.duration_seconds or 0)) < ROUNDING_SECONDS


def is_export(path: Path) -> bool:
    """Whether a file begins as our own exports of labels do."""
    if not files.is_file(path):
        return False
    with path.open("rb") as file:
        first_line = file.readline(len(EXPORT_HEADER + b"\r\n"))
    return first_line.rstrip(b"\r\n") == EXPORT_HEADER


def video_key(name: str) -> str:
    """Spell a relative path the same way, whichever platform it was typed on."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


DATASET = Dataset(
    name="custom",
    read=read,
    split_files={"": tuple(f"annotations{suffix}" for suffix in SUFFIXES)},
    convention=Convention((0.3, 0.5, 0.7), inclusive=True),
    backbone="vgg16",
    clips={"image": {"fps": 2, "clip_frames": 1}, "video": {"fps": 24}},
    video_key=video_key,
    named_by_path=True,
    durations_cure="Add a duration column.",
)
