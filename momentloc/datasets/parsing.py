"""Rows, times and sentences of annotation files, with errors that name the place."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from momentloc import files
from momentloc.datasets.base import Query, Span
from momentloc.errors import MomentlocError

MAX_QUERY_CHARACTERS = 2000
MAX_TITLE_ROWS = 20
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f]")  # would turn the word beside it into an unknown one
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")


@contextmanager
def at(path: Path, place: str) -> Iterator[None]:
    """Report whatever is wrong with one record as an error about that record."""
    try:
        yield
    except KeyError as error:
        raise MomentlocError(f"{path}, {place}: {error} is missing. Add it or remove the record.") from error
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise MomentlocError(f"{path}, {place}: {error}. Correct or remove the record.") from error


def seconds(value: object) -> float:
    """A time written as seconds, mm:ss or hh:mm:ss, with a decimal point or comma."""
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, rest = clock.groups("0")
        return int(hours) * 3600 + int(minutes) * 60 + float(rest.replace(",", "."))
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"'{text}' could be {text.replace(',', '')} or {text.replace(',', '.')} seconds")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"'{text[:40]}' is not a time in seconds, mm:ss or hh:mm:ss")
    return number


def duration(value: object) -> float:
    if (number := seconds(value)) <= 0:
        raise ValueError(f"a video cannot last {value} seconds")
    return number


def span(pair: Any) -> Span:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise ValueError(f"expected [start, end], not {str(pair)[:40]}")
    return seconds(pair[0]), seconds(pair[1])


def identifier(value: object) -> int | str:
    """A query id, the same whether a file writes 7, 7.0 or "7"."""
    text = name(value)
    return int(text.removesuffix(".0")) if re.fullmatch(r"(0|[1-9]\d*)(\.0)?", text) else text


def name(value: object) -> str:
    if value is None or not str(value).strip():
        raise ValueError("an id is empty")
    return str(value).strip()


def sentence(value: object) -> str:
    if isinstance(value, str) and len(value) > MAX_QUERY_CHARACTERS:
        raise ValueError(f"the sentence has {len(value):,} characters; the limit is {MAX_QUERY_CHARACTERS:,}")
    if not isinstance(value, str) or not (words := _CONTROL.sub(" ", value).split()):
        raise ValueError("the sentence is empty or is not text")
    return " ".join(words)


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place in the file."""
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        if line.strip():
            yield f"line {number}", line.strip()


def json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, line in lines(path):
        with at(path, place):
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"expected one JSON object on each line ({error.msg})") from error
            yield place, lower_keys(record)


def lower_keys(record: object) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise ValueError(f"expected a JSON object, not {str(record)[:40]}")
    return {key.strip().lower(): value for key, value in record.items()}


def table(
    path: Path, columns: Mapping[str, tuple[str, ...]], required: tuple[str, ...]
) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows under the first line that names the `required` columns, whatever separates them.

    `columns` maps each key of the rows to the headings it may go by.
    """
    text = files.read_text(path)
    keys = {heading: key for key, headings in columns.items() for heading in headings}
    for skipped, line in enumerate(text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS]):
        for separator in ",;\t|":
            header = [keys.get(_heading(cell), "") for cell in line.split(separator)]
            if set(required) <= set(header):
                yield from _rows(path, text.split("\n", skipped)[-1], skipped, separator, keys)
                return
    raise MomentlocError(f"{path} has no header row with the columns {', '.join(required)}. Add one.")


def _heading(cell: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", cell.lower()))


def _rows(
    path: Path, text: str, skipped: int, separator: str, keys: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    headings = [_heading(cell) for cell in next(reader)]
    header = [keys.get(heading, "") for heading in headings]
    if twice := [key for key in header if key and header.count(key) > 1]:
        raise MomentlocError(f"{path} has two columns for '{twice[0]}'. Remove or rename one.")
    try:
        for cells in reader:
            place = f"line {skipped + reader.line_num}"
            if not "".join(cells).strip() or [_heading(cell) for cell in cells] == headings:
                continue
            with at(path, place):
                if "".join(cells[len(header) :]).strip():
                    raise ValueError(f"more cells than headings; quote any text that holds {separator!r}")
                # An unclosed quote swallows the rows that follow it.
                if any(row.count(separator) >= len(header) - 1 for cell in cells for row in cell.split("\n")[1:]):
                    raise ValueError("a quote on or above this line is never closed")
            yield place, {key: cell.strip() for key, cell in zip(header, cells, strict=False) if key}
    except csv.Error as error:
        raise MomentlocError(f"{path}, line {skipped + reader.line_num}: {error}. Check its quotes.") from error


def queries_by_video(path: Path, length_key: str, rate_key: str = "") -> Iterator[Query]:
    """Read `{video: {timestamps, sentences, length}}`. With `rate_key`, times count frames."""
    document = files.read_json(path)
    if not isinstance(document, dict):
        raise MomentlocError(f"{path} should hold one JSON object keyed by video. Check --dataset.")
    qid = 0
    for video, entry in document.items():
        with at(path, f"video {video}"):
            entry = lower_keys(entry)
            rate = duration(entry[rate_key]) if rate_key else 1
            length = duration(entry[length_key]) / rate
            if len(entry["timestamps"]) != len(entry["sentences"]):
                raise ValueError("timestamps and sentences differ in number")
            for pair, text in zip(entry["timestamps"], entry["sentences"], strict=True):
                start, end = span(pair)
                yield Query(qid, name(video), sentence(text), ((start / rate, end / rate),), length)
                qid += 1
