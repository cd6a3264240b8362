"""Parses the times, ids and sentences of annotation files.

The parsers raise ValueError. Call them inside `at`, which adds the file and the place to the message.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from momentloc import files
from momentloc.datasets.base import Query, Span
from momentloc.errors import MomentlocError

MAX_QUERY_CHARACTERS = 2000
# Terminal colours and control characters would turn the word beside them into an unknown one.
# A lone surrogate, which is half of an emoji or a byte that was not UTF-8, makes tokenizers fail.
_NOT_TEXT = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f\ud800-\udfff]")
TIMECODE = re.compile(r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)[:;](\d{2,3})")  # hh:mm:ss:frames
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")  # [hh:]mm:ss[.fraction]
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}")  # The comma of 1,500 may mark thousands or decimals.
_WHOLE_NUMBER = re.compile(r"(0|[1-9]\d*)(\.0)?")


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
    """Parse a time written as seconds, mm:ss or hh:mm:ss, with a decimal point or comma."""
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, rest = clock.groups("0")
        return int(hours) * 3600 + int(minutes) * 60 + float(rest.replace(",", "."))
    if _AMBIGUOUS_COMMA.fullmatch(text):
        raise ValueError(f"'{text}' could be {text.replace(',', '')} or {text.replace(',', '.')} seconds")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"'{text[:40]}' is not a time in seconds, mm:ss or hh:mm:ss")
    return number


def duration(value: object) -> float:
    number = seconds(value)
    if number <= 0:
        raise ValueError(f"a video cannot last {value} seconds")
    return number


def span(pair: Any, read: Callable[[object], float] = seconds) -> Span:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise ValueError(f"expected [start, end], not {str(pair)[:40]}")
    start, end = pair
    return read(start), read(end)


def identifier(value: object) -> int | str:
    """Parse a query id, so that it is the same whether a file writes 7, 7.0 or "7"."""
    text = name(value)
    return int(text.removesuffix(".0")) if _WHOLE_NUMBER.fullmatch(text) else text


def name(value: object) -> str:
    if value is None or not str(value).strip():
        raise ValueError("an id is empty")
    return str(value).strip()


def sentence(value: object) -> str:
    if isinstance(value, str) and len(value) > MAX_QUERY_CHARACTERS:
        raise ValueError(f"the sentence has {len(value):,} characters; the limit is {MAX_QUERY_CHARACTERS:,}")
    text = plain_text(value) if isinstance(value, str) else ""
    if not text:
        raise ValueError("the sentence is empty or is not text")
    return text


def plain_text(text: str) -> str:
    """Return the words with one space between them. Whatever is not text counts as a space."""
    return " ".join(_NOT_TEXT.sub(" ", text).split())


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the place, such as "line 3", and the text of each line that is not blank."""
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        if line.strip():
            yield f"line {number}", line.strip()


def json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the place and the object of each line of a JSON Lines file, with its keys in lower case."""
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


def timed_sentences(entry: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Pair the timestamps of one video's entry with its sentences."""
    if len(entry["timestamps"]) != len(entry["sentences"]):
        raise ValueError("timestamps and sentences differ in number")
    return zip(entry["timestamps"], entry["sentences"], strict=True)


def queries_by_video(path: Path, length_key: str, rate_key: str = "") -> Iterator[Query]:
    """Read `{video: {timestamps, sentences, length}}`. With `rate_key`, the times are counted in frames."""
    document = files.read_json(path)
    if not isinstance(document, dict):
        raise MomentlocError(f"{path} should hold one JSON object keyed by video. Check --dataset.")
    qid = 0
    for video, entry in document.items():
        with at(path, f"video {video}"):
            entry = lower_keys(entry)
            units_per_second = duration(entry[rate_key]) if rate_key else 1
            duration_seconds = duration(entry[length_key]) / units_per_second
            for pair, text in timed_sentences(entry):
                start, end = span(pair)
                moment = (start / units_per_second, end / units_per_second)
                yield Query(qid, name(video), sentence(text), (moment,), duration_seconds)
                qid += 1
