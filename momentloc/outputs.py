"""Writes the files that the user names as outputs. An output may be a link or a pipe, but never an input."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from momentloc import addresses, files
from momentloc.errors import MomentlocError, first_line, require

# Matches a cell that a spreadsheet would not keep as text: a formula, a number or a date.
NOT_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|[\d\s.,:/%eE+-]*\d[\d\s.,:/%+-]*$")


def check(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a folder, or any of `inputs`. Call this before the work, so that a bad name wastes none of it."""
    require(not os.path.isdir(path), f"{path} is a folder. Name a file to write.")
    if os.path.isfile(path):
        for source in inputs:
            with suppress(OSError):
                require(addresses.is_remote(source) or not path.samefile(source), refusal(path))


def refusal(path: Path) -> str:
    """Return the message for an output that would replace an input."""
    return f"{path} is an input, and would be lost. Name another file to write."


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a scratch file whose bytes reach `path` once the block has finished."""
    check(path, [])
    if not _must_be_written_in_place(path):
        target = Path(os.path.realpath(path))
        with files.atomic(target) as scratch:
            yield scratch
            with suppress(OSError):
                shutil.copymode(target, scratch)
        return
    try:
        with tempfile.NamedTemporaryFile() as finished:
            yield Path(finished.name)
            # Standard output may be a file that the shell opened, with other output in it.
            mode = "ab" if _is_descriptor(path) else "wb"
            with path.open(mode) as sink:
                shutil.copyfileobj(finished, sink)
    except OSError as error:
        raise MomentlocError(f"Cannot write {path}: {first_line(error)}. Name another file.") from error


def write_text(path: Path, text: str) -> None:
    with writing(path) as scratch:
        scratch.write_bytes(text.encode(errors="replace"))


def _is_descriptor(path: Path) -> bool:
    return os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def _must_be_written_in_place(path: Path) -> bool:
    """Whether renaming a file onto `path` would replace a pipe or a device, or break a hard link."""
    if not os.path.exists(path):
        return False
    return _is_descriptor(path) or not path.is_file() or path.stat().st_nlink > 1


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula, a number (007) or a date (1-2)."""
    return f"'{cell}" if NOT_TEXT.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and NOT_TEXT.match(cell[1:]) else cell
