"""What the routes share: the library, and reading the values in a request's address."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from flask import abort, current_app, request

from momentloc import Library, open_library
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
    device: str = "auto"
    precision: str = "auto"
    trained: Library | None = None  # with the trained run that was served first, to which Undo returns
    answering: threading.Lock = field(default_factory=threading.Lock)  # a scorer takes one question at a time
    results: tuple[str, list[QueryResult]] = ("", [])  # with the library's version
    adapting: Adapting = field(default_factory=Adapting)

    def open_with(self, run: str | None) -> Library:
        """The same store on the same hardware, with another scorer."""
        return open_library(self.library.path, run, device=self.device, precision=self.precision)


def session() -> Session:
    return current_app.extensions["session"]


def optional(name: str, kind: Callable[[str], Value]) -> Value | None:
    text = request.args.get(name)
    try:
        return kind(text) if text else None
    except (ValueError, OverflowError):
        abort(400, f"Cannot read {name}: '{str(text)[:40]}'.")


def required(name: str, kind: Callable[[str], Value]) -> Value:
    value = optional(name, kind)
    return abort(400, f"Give {name}.") if value is None else value


def seconds(text: str | float) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise ValueError
    return value


def count(text: str | float) -> int:
    if not 0 <= (value := int(text)) < 2**62:
        raise ValueError
    return value
