"""Readers for the values in a request's JSON body. A bad value ends the request with status 400.

Each reader checks the value's JSON type first, because Python would iterate over "12" as a list, or count true as 1.
"""

import json
import math
from contextlib import suppress
from typing import NoReturn

from flask import abort, request

from momentloc.server.parameters import QUOTED_CHARACTERS, as_count, as_seconds


def text(name: str, default: str | None = None) -> str:
    """Read a string, which is required unless there is a `default`."""
    value = _value(name)
    if value in (None, ""):
        if default is None:
            abort(400, f"Give {name}.")
        return default
    if not isinstance(value, str):
        _refuse(name, value, "a string")
    return value


def seconds(name: str) -> float:
    """Read a required time, given as a number or as a string."""
    value = _value(name)
    if value in (None, ""):
        abort(400, f"Give {name}.")
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return as_seconds(value)
    _refuse(name, value, "a number of seconds, 0 or more")


def optional_number(name: str) -> float | None:
    """Read a finite number, given as a number or as a string, or return None if it is absent or empty."""
    value = _value(name)
    if value in (None, ""):
        return None
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(float(value)):
                return float(value)
    _refuse(name, value, "a number")


def switch(name: str) -> bool:
    """Read true or false. It is false if it is absent."""
    value = _value(name)
    if value is not None and not isinstance(value, bool):
        _refuse(name, value, "true or false")
    return bool(value)


def optional_id(name: str) -> int | None:
    """Read a label's id, or return None if it is absent or empty."""
    value = _value(name)
    if value in (None, ""):
        return None
    try:
        return _as_id(value)
    except ValueError:
        _refuse(name, value, "a label's id")


def ids(name: str) -> list[int]:
    """Read a list of label ids, which is empty if it is absent."""
    value = _value(name)
    if value is None:
        return []
    if isinstance(value, list):
        with suppress(ValueError):
            return [_as_id(item) for item in value]
    _refuse(name, value, "a list of label ids")


def _as_id(value: object) -> int:
    """Read 12, "12" and 12.0 as the same id. The page sends a string, because it keeps the id in its address."""
    if isinstance(value, str) and value.isascii() and value.isdigit():
        return as_count(value)
    if isinstance(value, float) and value.is_integer():
        return as_count(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return as_count(value)
    raise ValueError


def _value(name: str) -> object:
    body = request.get_json()
    if not isinstance(body, dict):
        abort(400, "Expected a JSON object.")
    return body.get(name)


def _refuse(name: str, value: object, expected: str) -> NoReturn:
    quoted = json.dumps(value)[:QUOTED_CHARACTERS]
    abort(400, f"Cannot read {name}: expected {expected}, not {quoted}.")
