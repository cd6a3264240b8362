"""What the routes share: the library, and reading a request's values."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from flask import abort, current_app, request

from momentloc import Library
from momentloc.results import Adaptation, QueryResult

Value = TypeVar("Value")


@dataclass
class Adapting:
    running: bool = False
    progress: str = ""
    verdict: Adaptation | None = None
    error: str = ""


@dataclass
class Session:
    library: Library  # adapting replaces it
    answering: threading.Lock = field(default_factory=threading.Lock)  # a scorer takes one question at a time
    results: tuple[str, list[QueryResult]] = ("", [])  # with the library's version
    adapting: Adapting = field(default_factory=Adapting)


def session() -> Session:
    return current_app.extensions["session"]


def body() -> dict[str, Any]:
    return given if isinstance(given := request.get_json(), dict) else abort(400, "Expected a JSON object.")


def optional(name: str, kind: Callable[[Any], Value], values: Mapping[str, Any] | None = None) -> Value | None:
    """From the address, unless `values` are given."""
    text = (request.args if values is None else values).get(name)
    try:
        return None if text in (None, "") else kind(text)
    except (ValueError, TypeError, OverflowError):
        abort(400, f"Cannot read {name}: '{str(text)[:40]}'.")


def required(name: str, kind: Callable[[Any], Value], values: Mapping[str, Any] | None = None) -> Value:
    value = optional(name, kind, values)
    return abort(400, f"Give {name}.") if value is None else value


def seconds(text: Any) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise ValueError
    return value


def count(text: Any) -> int:
    if not 0 <= (value := int(text)) < 2**62:
        raise ValueError
    return value
