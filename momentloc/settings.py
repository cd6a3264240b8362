"""Turns `--config` and `--set` into frozen dataclasses, and refuses unknown keys and bad values."""

import dataclasses
import difflib
import math
import tomllib
import typing
from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, TypeVar

from momentloc import files
from momentloc.errors import MomentlocError, require

Config = TypeVar("Config")
Value = TypeVar("Value")
SECTIONS = ("extract", "index", "serve", "train")  # The tables that a config file may have, one for each command.


def read(config: Path | None, assignments: Iterable[str], section: str) -> dict[str, Any]:
    """Merge the file's top-level keys, its `[section]` table and each `key=value`. A later one wins."""
    values: dict[str, Any] = {}
    if config:
        try:
            document = tomllib.loads(files.read_text(config))
        except tomllib.TOMLDecodeError as error:
            raise MomentlocError(f"{config} is not valid TOML: {error}. Correct it.") from error
        values = {key: value for key, value in document.items() if key not in SECTIONS}
        require(isinstance(document.get(section, {}), dict), f"{config}: write {section} as [{section}].")
        values |= document.get(section, {})
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        require(equals, f"--set {assignment} has no value. Write it as key=value.")
        values[key.strip()] = value.strip()
    return values


def unknown(kind: str, name: str, known: Iterable[str]) -> MomentlocError:
    """Return the error for an unknown name. It suggests the nearest known name, or else lists them all."""
    known = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known) or 'none'}."
    return MomentlocError(f"Unknown {kind} '{name}'. {hint}")


def choose(kind: str, name: str, table: Mapping[str, Value]) -> Value:
    """Look up a name in any case. `kind` says what it names, for the error message."""
    if name.lower() not in table:
        raise unknown(kind, name, table)
    return table[name.lower()]


def check_keys(values: Mapping[str, Any], *configs: Any) -> None:
    """Refuse a key that is a field of none of the dataclasses."""
    known = {field.name for config in configs for field in dataclasses.fields(config)}
    for key in values:
        if key not in known:
            raise unknown("setting", key, known)


def build(config: type[Config], values: Mapping[str, Any]) -> Config:
    """Make `config` from those of `values` that are its fields."""
    hints = typing.get_type_hints(config)
    fields = {key: _convert(key, value, hints[key]) for key, value in values.items() if key in hints}
    return config(**fields)


def require_positive(config: object, *names: str, or_zero: bool = False) -> None:
    for name in names:
        value = getattr(config, name)
        bound = "0 or more" if or_zero else "above 0"
        require(value > 0 or (or_zero and value == 0), f"Setting {name} must be {bound}, not {value}.")


def require_share(config: object, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        require(0 <= value < 1, f"Setting {name} must be at least 0 and below 1, not {float(value)}.")


def _convert(key: str, value: Any, hint: Any) -> Any:
    """Convert a value from TOML or from the command line to the type of its field."""
    if typing.get_origin(hint) is Literal:
        return choose(key, str(value), {option: option for option in typing.get_args(hint)})
    if typing.get_origin(hint) is tuple:
        items = value if isinstance(value, list | tuple) else str(value).strip("[]()").split(",")
        item_hint = typing.get_args(hint)[0]
        return tuple(_convert(key, item, item_hint) for item in items)
    if hint is bool:
        return choose(key, str(value), {"true": True, "false": False})
    try:
        number = hint(str(value))  # Going through text makes 0.8 exactly 4/5, and refuses 1.5 as an integer.
        if hint is float and not math.isfinite(number):
            raise ValueError
        return number
    except (ValueError, ZeroDivisionError):
        wanted = {int: "a whole number", float: "a number", Fraction: "a number or a fraction"}[hint]
        raise MomentlocError(f"Setting {key} needs {wanted}, not '{value}'.") from None
