"""The values of a request's JSON body. Each must have its own type: Python would read "12" as a list, or true as 1."""

import json
from contextlib import suppress
from typing import NoReturn

from flask import abort, request

from momentloc.server import session


def text(name: str, default: str | None = None) -> str:
    """With no `default`, it must be given."""
    value = _value(name)
    if value in (None, ""):
        return abort(400, f"Give {name}.") if default is None else default
    if not isinstance(value, str):
        _refuse(name, value, "a string")
    return value


def seconds(name: str) -> float:
    value = _value(name)
    if value in (None, ""):
        abort(400, f"Give {name}.")
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return session.seconds(value)
    _refuse(name, value, "a number of seconds, 0 or more")


def optional_id(name: str) -> int | None:
    value = _value(name)
    if value in (None, ""):
        return None
    try:
        return _id(value)
    except ValueError:
        _refuse(name, value, "a label's id")


def ids(name: str) -> list[int]:
    value = _value(name)
    if value is None:
        return []
    if isinstance(value, list):
        with suppress(ValueError):
            return [_id(each) for each in value]
    _refuse(name, value, "a list of label ids")


def _id(value: object) -> int:
    """12, "12" and 12.0 are one id. The page sends digits, which it keeps in its address."""
    if isinstance(value, str) and value.isascii() and value.isdigit():
        return session.count(value)
    if isinstance(value, float) and value.is_integer():
        return session.count(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return session.count(value)
    raise ValueError


def _value(name: str) -> object:
    given = request.get_json()
    if not isinstance(given, dict):
        abort(400, "Expected a JSON object.")
    return given.get(name)


def _refuse(name: str, value: object, expected: str) -> NoReturn:
    abort(400, f"Cannot read {name}: expected {expected}, not {json.dumps(value)[:40]}.")
