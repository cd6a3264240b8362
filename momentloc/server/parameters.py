"""Readers for the parameters in a request's query string. A bad value ends the request with status 400."""

import math
from collections.abc import Callable
from typing import TypeVar

from flask import abort, request

Value = TypeVar("Value")

COUNT_LIMIT = 2**62  # Counts and ids stay below this, so that they fit a 64-bit integer.
QUOTED_CHARACTERS = 40  # An error message repeats this much of a bad value.


def optional(name: str, parse: Callable[[str], Value]) -> Value | None:
    """Parse a parameter, or return None if it is absent or empty."""
    text = request.args.get(name)
    if not text:
        return None
    try:
        return parse(text)
    except (ValueError, OverflowError):
        abort(400, f"Cannot read {name}: '{text[:QUOTED_CHARACTERS]}'.")


def required(name: str, parse: Callable[[str], Value]) -> Value:
    """Parse a parameter that must be given."""
    value = optional(name, parse)
    if value is None:
        abort(400, f"Give {name}.")
    return value


def as_seconds(value: str | float) -> float:
    """Convert to a finite number, 0 or more, or raise ValueError."""
    seconds = float(value)
    if not 0 <= seconds < math.inf:
        raise ValueError
    return seconds


def as_switch(value: str) -> bool:
    """Convert "1" or "0", or raise ValueError."""
    if value not in ("0", "1"):
        raise ValueError
    return value == "1"


def as_count(value: str | float) -> int:
    """Convert to a whole number, 0 or more, or raise ValueError."""
    count = int(value)
    if not 0 <= count < COUNT_LIMIT:
        raise ValueError
    return count
